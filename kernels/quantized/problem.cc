#include "kernels/quantized/problem.h"

#include <algorithm>

#include "kernels/common/coding_of.h"
#include "kernels/common/limits.h"

namespace byoblas::kernels::quantized {
namespace {

using runtime::MatmulStep;
using runtime::Role;
using runtime::View;
using runtime::Weight;

// A block counts the bytes of its codes in 32 bits.
constexpr int64_t kMaxPitch = 1 << 22;

int64_t PitchOf(const Weight& weight) { return weight.data.strides[2] * SizeOf(weight.data.type); }

bool TakesNorm(const MatmulStep& step, const runtime::Norm& norm) {
  bool takes = step.m() <= kHalfRows;
  ForEachView(norm, [&](Role /*role*/, const View& view) {
    takes &= view.type == step.a.type && IsDense(view, 0) && view.alignment() == kVectorBytes;
  });
  return takes;
}

}  // namespace

std::optional<Problem> ProblemOf(const MatmulStep& step, runtime::Ordering ordering) {
  if (step.batch() > 1 || step.m() > kMaxM || step.products.size() > kMaxProducts ||
      !IsDense(step.a, 2) || !RowsStartAt(step.a, 2, kVectorBytes / kElementBytes) ||
      (step.norm && !TakesNorm(step, *step.norm))) {
    return std::nullopt;
  }
  const std::optional<Coding> coding = CodingOf(step);
  const int64_t pitch = PitchOf(step.products.front().b);
  if (!coding || pitch > kMaxPitch) return std::nullopt;

  Problem problem = {.m = static_cast<int>(step.m()),
                     .k = static_cast<int>(step.k()),
                     .type = step.a.type,
                     .coding = *coding,
                     .pitch = static_cast<int>(pitch),
                     .aligned_tables = true,
                     .gated = step.products.front().up.has_value(),
                     .normalizes = step.norm.has_value(),
                     .norm_parameters = !step.norm          ? 0
                                        : step.norm->bias   ? 2
                                        : step.norm->weight ? 1
                                                            : 0,
                     .reads_early = true};
  for (size_t i = 0; i < step.products.size(); ++i) {
    if (step.products[i].up && step.products.size() > 1) return std::nullopt;
    problem.n.at(i) = static_cast<int>(step.products[i].n());
  }
  for (const Weight* weight : WeightsOf(step)) {
    if (PitchOf(*weight) != pitch) return std::nullopt;
    problem.reads_early &= ordering.MayReadEarly(*weight);
    ForEachView(*weight, [&](Role /*role*/, const View& view) {
      problem.aligned_tables &= view.alignment() == kVectorBytes;
    });
  }
  problem.chained = ordering.settled || ordering.must_settle || problem.reads_early;
  return problem;
}

}  // namespace byoblas::kernels::quantized
