#include "kernels/common/epilogue_of.h"

#include <algorithm>

#include "kernels/common/limits.h"

namespace byoblas::kernels {
namespace {

using runtime::Call;
using runtime::DType;
using runtime::Product;
using runtime::Role;
using runtime::View;

// A thread of the epilogue steps over up to 128 rows at once, by a 32-bit count of bytes.
constexpr int64_t kMaxOutputPitch = 1 << 23;

bool HasWholeQuads(const View& view) {
  return view.shape[2] % kQuad == 0 && RowsStartAt(view, 2, kQuad);
}

bool FitsEpilogue(const Product& product, DType factors) {
  bool fits = product.epilogue.scales.empty() && !AlwaysRounds(product.epilogue.staging);
  ForEachView(product, [&](Role role, const View& view) {
    if (!HasShapeOfOutput(role)) return;
    const bool f32_out = role == Role::kOutput && view.type == DType::kF32 && HasWholeQuads(view);
    const bool is_one_row = view.strides[0] == 0 && view.strides[1] == 0;
    fits = fits && (view.type == factors || f32_out) && IsDense(view, 2) && view.strides[1] >= 0 &&
           view.strides[1] < kMaxOutputPitch && (role != Role::kEpilogueTerm || is_one_row);
  });
  return fits;
}

}  // namespace

bool FitsEpilogues(const runtime::MatmulStep& step) {
  return std::ranges::all_of(
      step.products, [&](const Product& product) { return FitsEpilogue(product, step.a.type); });
}

bool HasWholeQuads(const Product& product) {
  bool whole = true;
  ForEachView(product, [&](Role role, const View& view) {
    whole = whole && (!HasShapeOfOutput(role) || HasWholeQuads(view));
  });
  return whole;
}

Matrix MatrixOf(const View& view) {
  return {.batch_stride = view.strides[0] * SizeOf(view.type),
          .pitch = view.strides[1] * SizeOf(view.type)};
}

Epilogue EpilogueOf(const Product& product) {
  Epilogue epilogue = {.n = static_cast<int>(product.n()),
                       .alpha = static_cast<float>(product.epilogue.alpha),
                       .activation = product.epilogue.activation,
                       .whole_quads = HasWholeQuads(product),
                       .f32_out = product.out.type == DType::kF32,
                       .out = MatrixOf(product.out)};
  if (product.epilogue.residual) epilogue.residual = MatrixOf(*product.epilogue.residual);
  return epilogue;
}

void FillAddresses(const Call& call, const Product& product, Epilogue& epilogue) {
  epilogue.bias = call.Address(product.epilogue.bias);
  if (product.up) epilogue.up_bias = call.Address(product.up->bias);
  epilogue.residual.data = call.Address(product.epilogue.residual);
  epilogue.out.data = call.Address(product.out);
}

runtime::Offer DeclineEpilogue(const runtime::MatmulStep& step) {
  const Product& product = step.products.front();
  // Only a lone product can lose its epilogue, and for a float weight cuBLASLt is the better way
  // out.
  if (step.products.size() > 1 || product.up || !product.b.quantization) return {};
  // The f32 sums that would be left must fit.
  if (product.n() % kQuad != 0 || product.n() >= kMaxOutputPitch) return {};
  return runtime::Offer::Decline(runtime::Remedy::kSplitEpilogue,
                                 "our kernels for quantised weights do not take this epilogue");
}

}  // namespace byoblas::kernels
