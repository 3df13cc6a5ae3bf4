// The views of a step, and the role of each.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <variant>
#include <vector>

#include "runtime/step/step.h"

namespace byoblas::runtime {

enum class Role : uint8_t {
  kFactor,         // The a of a matmul.
  kWeight,         // A b that is not quantised.
  kQuantized,      // The codes, scales or zeros of one that is.
  kNormParameter,  // A norm's weight or bias.
  kEpilogueTerm,   // A scale or a bias.
  kResidual,
  kInput,  // Of a step that is no matmul.
  kOutput,
};

[[nodiscard]] constexpr bool HasShapeOfOutput(Role role) {
  return role == Role::kEpilogueTerm || role == Role::kResidual || role == Role::kOutput;
}

[[nodiscard]] constexpr bool IsOfWeight(Role role) {
  return role == Role::kWeight || role == Role::kQuantized;
}

template <typename Given, typename Wanted>
concept MaybeConst = std::same_as<std::remove_const_t<Given>, Wanted>;

// Each of these calls `visit(role, view)` for every view of its argument. They bind all members by
// position, so that a new member does not compile until it has been thought of here.

void ForEachView(MaybeConst<Norm> auto& norm, const auto& visit) {
  auto& [kind, epsilon, weight, bias, zero_centred] = norm;
  if (weight) visit(Role::kNormParameter, *weight);
  if (bias) visit(Role::kNormParameter, *bias);
}

void ForEachView(MaybeConst<Weight> auto& weight, const auto& visit) {
  auto& [data, quantization] = weight;
  if (!quantization) return visit(Role::kWeight, data);
  auto& [format, type, packed_axis, packed_size, block, zero_point, scales, zeros] = *quantization;
  visit(Role::kQuantized, data);
  visit(Role::kQuantized, scales);
  if (zeros) visit(Role::kQuantized, *zeros);
}

void ForEachView(MaybeConst<Up> auto& up, const auto& visit) {
  auto& [b, bias] = up;
  ForEachView(b, visit);
  if (bias) visit(Role::kEpilogueTerm, *bias);
}

void ForEachView(MaybeConst<Product> auto& product, const auto& visit) {
  auto& [b, up, epilogue, out] = product;
  auto& [alpha, scales, joint_scales, bias, activation, residual, staging] = epilogue;
  ForEachView(b, visit);
  for (auto& scale : scales) visit(Role::kEpilogueTerm, scale);
  if (bias) visit(Role::kEpilogueTerm, *bias);
  if (up) ForEachView(*up, visit);
  if (residual) visit(Role::kResidual, *residual);
  visit(Role::kOutput, out);
}

void ForEachView(MaybeConst<MatmulStep> auto& step, const auto& visit) {
  auto& [a, norm, products] = step;
  visit(Role::kFactor, a);
  if (norm) ForEachView(*norm, visit);
  for (auto& product : products) ForEachView(product, visit);
}

void ForEachView(MaybeConst<NormStep> auto& step, const auto& visit) {
  auto& [norm, x, out] = step;
  visit(Role::kInput, x);
  ForEachView(norm, visit);
  visit(Role::kOutput, out);
}

void ForEachView(MaybeConst<ElementwiseStep> auto& step, const auto& visit) {
  auto& [inputs, program, out] = step;
  for (auto& input : inputs) visit(Role::kInput, input);
  visit(Role::kOutput, out);
}

void ForEachView(MaybeConst<DequantizeStep> auto& step, const auto& visit) {
  auto& [weight, out] = step;
  ForEachView(weight, visit);
  visit(Role::kOutput, out);
}

void ForEachView(MaybeConst<LaunchStep> auto& step, const auto& visit) {
  auto& [kernel, inputs, out] = step;
  for (auto& input : inputs) visit(Role::kInput, input);
  visit(Role::kOutput, out);
}

void ForEachView(MaybeConst<CollectiveStep> auto& step, const auto& visit) {
  auto& [kind, world_size, in, out] = step;
  visit(Role::kInput, in);
  visit(Role::kOutput, out);
}

void ForEachView(MaybeConst<Step> auto& step, const auto& visit) {
  std::visit([&](auto& alternative) { ForEachView(alternative, visit); }, step);
}

[[nodiscard]] std::vector<const View*> InputsOf(const Step& step);
[[nodiscard]] std::vector<const View*> OutputsOf(const Step& step);
// Both of those, in the order of ForEachView.
[[nodiscard]] std::vector<const View*> OperandsOf(const Step& step);

}  // namespace byoblas::runtime
