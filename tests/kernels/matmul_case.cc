#include "tests/kernels/matmul_case.h"

#include <bit>

#include "runtime/base/error.h"
#include "runtime/step/views.h"

namespace byoblas::test {
namespace {

using runtime::Concat;
using runtime::DType;
using runtime::NormKind;
using runtime::View;

DType TypeOf(const MatmulCase& matmul) { return matmul.bf16 ? DType::kBF16 : DType::kF16; }

runtime::Product MakeProduct(const MatmulCase& matmul, int n, HostTensors& tensors) {
  const int batch = matmul.batch;
  const int k = matmul.k;
  const DType type = TypeOf(matmul);
  const DType out_type = matmul.f32_epilogue ? DType::kF32 : type;
  const runtime::Dims out_shape = {batch, matmul.m, n};
  const auto weights = [&] {
    // Sums of about 1 land where the activations differ from each other.
    const Values values = {.scale = 4.0 / (1 << std::bit_width(static_cast<unsigned>(k)) / 2)};
    const int count = matmul.shares_weights ? 1 : batch;
    runtime::Weight weight;
    if (matmul.quantized) {
      weight = matmul.quantized->MakeWeight(type, {count, n, k}, tensors).Transposed();
    } else if (matmul.k_major) {
      weight.data = tensors.AddInput(type, {count, n, k}, values, matmul.misaligned).Transposed();
    } else {
      weight.data = tensors.AddInput(type, {count, k, n}, values, matmul.misaligned);
    }
    ForEachView(weight, [&](runtime::Role /*role*/, View& view) {
      view.shape[0] = batch;
      view.stable = matmul.stable;
    });
    return weight;
  };
  const auto term = [&](bool present, const runtime::Dims& shape) -> std::optional<View> {
    if (!present) return std::nullopt;
    return tensors.AddInput(out_type, shape).BroadcastTo(out_shape);
  };
  runtime::Product product = {
      .b = weights(),
      .epilogue = {.alpha = matmul.gated ? 1 : 0.75,
                   .bias = term(matmul.bias, {matmul.shares_weights ? 1 : batch, 1, n}),
                   .activation = matmul.activation,
                   .residual = term(matmul.residual, out_shape)},
      .out = tensors.AddOutput(out_type, out_shape)};
  if (matmul.gated) product.up = runtime::Up{.b = weights(), .bias = term(matmul.bias, {1, 1, n})};
  if (matmul.scales > 0) product.epilogue.scales.push_back(*term(true, {1, 1, n}));
  if (matmul.scales > 1) product.epilogue.scales.push_back(*term(true, {batch, matmul.m, 1}));
  return product;
}

}  // namespace

runtime::MatmulStep MatmulCase::MakeStep(HostTensors& tensors) const {
  const auto norm_parameter = [&] {
    View view = tensors.AddInput(TypeOf(*this), {k});
    view.stable = stable;
    return view;
  };
  // A mean that is far from zero tells a layer norm from an RMS norm.
  runtime::MatmulStep step = {
      .a = tensors.AddInput(TypeOf(*this), {batch, m, k}, {.centre = norm ? 0.5 : 0}, misaligned)};
  if (norm) {
    step.norm = {.kind = *norm, .epsilon = 0.03};
    if (bias || residual) step.norm->weight = norm_parameter();
    step.norm->zero_centred = residual;
    if (bias && norm == NormKind::kLayer) step.norm->bias = norm_parameter();
  }
  step.products = {MakeProduct(*this, n, tensors)};
  for (const int columns : siblings) step.products.push_back(MakeProduct(*this, columns, tensors));
  return step;
}

std::string MatmulCase::Describe() const {
  const auto word = [](bool present, const char* text) { return present ? text : ""; };
  std::string columns = Concat(n);
  for (const int sibling : siblings) columns += Concat("+", sibling);
  return Concat(batch, " of ", m, "x", columns, "x", k, bf16 ? " bf16" : " f16",
                k_major ? " [n,k] " : " [k,n] ", activation, word(gated, " gated"),
                word(norm.has_value(), " "), norm ? NameOf(*norm) : "", " scales=", scales,
                word(f32_epilogue, " f32_epilogue"), word(misaligned, " misaligned"),
                word(shares_weights, " shares_weights"), word(stable, " stable"),
                word(settles, " settles"), word(bias, " bias"), word(residual, " residual"),
                quantized ? " " + quantized->Describe() : "");
}

MatmulCase WithRandomEpilogue(MatmulCase matmul, std::mt19937& random) {
  matmul.stable = random() % 2 == 0;
  matmul.settles = random() % 4 == 0;
  matmul.bias = random() % 3 != 0;
  matmul.residual = random() % 2 == 0;
  matmul.activation = static_cast<runtime::Activation>(random() % 7);
  return matmul;
}

}  // namespace byoblas::test
