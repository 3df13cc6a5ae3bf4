#include "kernels/hopper/problem.h"

#include <algorithm>

#include "kernels/common/limits.h"

namespace byoblas::kernels::hopper {
namespace {

using runtime::DType;
using runtime::MatmulStep;
using runtime::Product;
using runtime::Role;
using runtime::View;

// A thread of the epilogue steps over up to 128 rows at once, by a 32-bit count of bytes.
constexpr int64_t kMaxOutputPitch = 1 << 23;
constexpr int64_t kMaxTmaStride = int64_t{1} << 38;
constexpr int kVectorElements = 16 / kElementBytes;

// Whether every row along the axis `inner` starts at a multiple of this many elements in memory.
bool RowsStartAt(const View& view, size_t inner, int elements) {
  return view.alignment() >= elements * SizeOf(view.type) && view.strides[0] % elements == 0 &&
         view.strides[3 - inner] % elements == 0;
}

// Whether a tensor map can describe it, if need be after a copy.
bool IsFactor(const View& view, size_t inner) {
  const size_t outer = 3 - inner;
  return IsDense(view, inner) &&
         (view.shape[outer] == 1 || view.strides[outer] >= view.shape[inner]) &&
         view.strides[0] >= 0 && std::ranges::max(view.strides) < kMaxTmaStride &&
         std::ranges::max(view.shape) <= kMaxSize;
}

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

int64_t Problem::copied_segments() const {
  const auto segments = [&](int64_t rows, int64_t columns) {
    return batch * rows * ((columns + kSegmentElements - 1) / kSegmentElements);
  };
  const int64_t weights = k_major ? segments(weight_columns(), k) : segments(k, weight_columns());
  return (copies_input ? segments(m, k) : 0) + (copies_weights ? weights : 0);
}

std::optional<Problem> ProblemOf(const MatmulStep& step, runtime::Ordering ordering) {
  if (step.products.size() > kMaxProducts || !IsFactor(step.a, 2)) return std::nullopt;
  const Product& first = step.products.front();
  Problem problem = {.batch = static_cast<int>(step.batch()),
                     .m = static_cast<int>(step.m()),
                     .k = static_cast<int>(step.k()),
                     .k_major = IsDense(first.b.data, 1),
                     .copies_input = !RowsStartAt(step.a, 2, kVectorElements),
                     .gated = first.up.has_value(),
                     .reads_early = true};
  const size_t inner = problem.k_major ? 1 : 2;
  bool fits = true;
  for (size_t i = 0; i < step.products.size(); ++i) {
    const Product& product = step.products[i];
    fits = fits && FitsEpilogue(product, step.a.type) && (!product.up || step.products.size() == 1);
    ForEachView(product, [&](Role role, const View& view) {
      if (role != Role::kWeight) return;
      // One feed serves all the weights, and steps through the batch of each or of none.
      fits = fits && view.type == step.a.type && IsFactor(view, inner) &&
             (view.strides[0] == 0) == (first.b.data.strides[0] == 0);
      problem.copies_weights |= !RowsStartAt(view, inner, kVectorElements);
      problem.reads_early &= ordering.MayReadEarly(view);
    });
    problem.n.at(i) = static_cast<int>(product.n());
    problem.activates |= product.epilogue.activation != runtime::Activation::kNone;
    problem.whole_quads &= HasWholeQuads(product);
  }
  problem.chained = ordering.settled || ordering.must_settle || problem.reads_early;
  problem.reads_early &= !problem.copies_weights;
  return fits ? std::optional(problem) : std::nullopt;
}

std::vector<View> WeightsOf(const MatmulStep& step, bool k_major) {
  std::vector<View> weights;
  ForEachView(step, [&](Role role, const View& view) {
    if (role == Role::kWeight) weights.push_back(k_major ? view.Transposed() : view);
  });
  return weights;
}

bool HasWholeQuads(const Product& product) {
  bool whole = true;
  ForEachView(product, [&](Role role, const View& view) {
    whole = whole && (!HasShapeOfOutput(role) || HasWholeQuads(view));
  });
  return whole;
}

}  // namespace byoblas::kernels::hopper
