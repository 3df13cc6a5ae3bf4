// Members are bound by position here, so that a new one does not compile until it has been given a
// Feature, which no provider has declared yet. That is what keeps it from being ignored.
#include "runtime/step/features.h"

namespace byoblas::runtime {
namespace {

StepKind KindOf(const MatmulStep& /*step*/) { return StepKind::kMatmul; }
StepKind KindOf(const NormStep& /*step*/) { return StepKind::kNorm; }
StepKind KindOf(const ElementwiseStep& /*step*/) { return StepKind::kElementwise; }
StepKind KindOf(const DequantizeStep& /*step*/) { return StepKind::kDequantize; }
StepKind KindOf(const LaunchStep& /*step*/) { return StepKind::kLaunch; }
StepKind KindOf(const CollectiveStep& /*step*/) { return StepKind::kCollective; }

// Whoever runs norms at all understands these members.
Features FeaturesOf(const Norm& norm) {
  [[maybe_unused]] const auto& [kind, epsilon, weight, bias, zero_centred] = norm;
  return {};
}

Features FeaturesOf(const Weight& weight) {
  const auto& [data, quantization] = weight;
  if (!quantization) return {};
  [[maybe_unused]] const auto& [format, type, packed_axis, packed_size, block, zero_point, scales,
                                zeros] = *quantization;
  return {Feature::kQuantization};
}

Features FeaturesOf(const Up& up) {
  const auto& [b, bias] = up;
  Features features = FeaturesOf(b) | Features{Feature::kGate};
  features.Add(Feature::kBias, bias.has_value());
  return features;
}

}  // namespace

StepKind KindOf(const Step& step) {
  return std::visit([](const auto& alternative) { return KindOf(alternative); }, step);
}

Features FeaturesOf(const Epilogue& epilogue) {
  const auto& [alpha, scales, joint_scales, bias, activation, residual, staging] = epilogue;
  Features features;
  features.Add(Feature::kScale, alpha != 1 || !scales.empty());
  features.Add(Feature::kBias, bias.has_value());
  features.Add(Feature::kActivation, activation != Activation::kNone);
  features.Add(Feature::kResidual, residual.has_value());
  return features;
}

Features FeaturesOf(const MatmulStep& step) {
  const auto& [a, norm, products] = step;
  Features features = norm ? FeaturesOf(*norm) | Features{Feature::kNorm} : Features();
  features.Add(Feature::kSeveralProducts, products.size() > 1);
  for (const auto& [b, up, epilogue, out] : products) {
    features =
        features | FeaturesOf(b) | FeaturesOf(epilogue) | (up ? FeaturesOf(*up) : Features());
  }
  return features;
}

Features FeaturesOf(const Step& step) {
  if (const auto* matmul = std::get_if<MatmulStep>(&step)) return FeaturesOf(*matmul);
  const auto* norm = std::get_if<NormStep>(&step);
  return norm != nullptr ? FeaturesOf(norm->norm) : Features();
}

}  // namespace byoblas::runtime
