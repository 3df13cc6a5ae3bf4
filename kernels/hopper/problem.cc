#include "kernels/hopper/problem.h"

#include <algorithm>

#include "kernels/common/coding_of.h"
#include "kernels/common/epilogue_of.h"
#include "kernels/common/limits.h"

namespace byoblas::kernels::hopper {
namespace {

using runtime::MatmulStep;
using runtime::Product;
using runtime::View;

constexpr int64_t kMaxTmaStride = int64_t{1} << 38;
constexpr int kVectorElements = 16 / kElementBytes;

// Whether a tensor map can describe it, if need be after a copy.
bool IsFactor(const View& view, size_t inner) {
  const size_t outer = 3 - inner;
  return IsDense(view, inner) &&
         (view.shape[outer] == 1 || view.strides[outer] >= view.shape[inner]) &&
         view.strides[0] >= 0 && std::ranges::max(view.strides) < kMaxTmaStride &&
         std::ranges::max(view.shape) <= kMaxSize;
}

Loop LoopFor(const Coding& coding, runtime::DType values) {
  const bool is_coarse = coding.run_shift >= 2;
  const bool in_pairs = coding.scale_type == values;
  switch (coding.codes) {
    case Codes::kInteger4:
      return !in_pairs ? Loop::kInteger4 : is_coarse ? Loop::kCoarsePairs4 : Loop::kPairs4;
    case Codes::kInteger8:
      return in_pairs && is_coarse ? Loop::kCoarsePairs8 : Loop::kInteger8;
    case Codes::kE2M1:
      return Loop::kE2M1;
    case Codes::kE4M3:
      return is_coarse ? Loop::kCoarseE4M3 : Loop::kE4M3;
    case Codes::kE5M2:
      return Loop::kE5M2;
  }
  __builtin_unreachable();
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
  if (FeaturesOf(step).Has(runtime::Feature::kQuantization)) {
    const std::optional<Coding> coding = CodingOf(step);
    if (!coding) return std::nullopt;
    problem.weight_bits = BitsOf(coding->codes);
    problem.loop = LoopFor(*coding, step.a.type);
  }
  for (size_t i = 0; i < step.products.size(); ++i) {
    const Product& product = step.products[i];
    if (product.up && step.products.size() > 1) return std::nullopt;
    problem.n.at(i) = static_cast<int>(product.n());
    problem.activates |= product.epilogue.activation != runtime::Activation::kNone;
    problem.whole_quads &= HasWholeQuads(product);
    problem.reads_early &=
        ordering.MayReadEarly(product.b) && (!product.up || ordering.MayReadEarly(product.up->b));
  }
  for (const View& stored : StoredWeightsOf(step, problem.k_major)) {
    // One feed serves all the weights, and steps through the batch of each or of none.
    if (stored.type != step.a.type || !IsFactor(stored, 2) ||
        (stored.strides[0] == 0) != (first.b.data.strides[0] == 0)) {
      return std::nullopt;
    }
    problem.copies_weights |= !RowsStartAt(stored, 2, kVectorElements);
  }
  problem.chained = ordering.settled || ordering.must_settle || problem.reads_early;
  problem.reads_early &= !problem.copies_weights;
  return problem;
}

std::vector<View> StoredWeightsOf(const MatmulStep& step, bool k_major) {
  std::vector<View> weights;
  for (const runtime::Weight* weight : WeightsOf(step)) {
    View& stored = weights.emplace_back(k_major ? weight->data.Transposed() : weight->data);
    if (!weight->quantization) continue;
    for (const size_t axis : {0, 1})
      stored.strides[axis] = stored.strides[axis] * SizeOf(stored.type) / kElementBytes;
    stored.shape[2] = stored.shape[2] * SizeOf(stored.type) / kElementBytes;
    stored.type = step.a.type;
  }
  return weights;
}

}  // namespace byoblas::kernels::hopper
