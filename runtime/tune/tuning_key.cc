#include "runtime/tune/tuning_key.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/step/features.h"
#include "runtime/step/summary.h"

namespace byoblas::runtime {
namespace {

std::vector<std::string> FusedInto(const Product& product) {
  const Features features = FeaturesOf(product.epilogue);
  std::vector<std::string> fused;
  if (const std::optional<Quantization>& how = product.b.quantization) {
    fused.push_back(Concat(Summarize(*how), " ", how->block[0], "x", how->block[1]));
  }
  if (features.Has(Feature::kScale)) fused.emplace_back("scale");
  if (features.Has(Feature::kBias)) fused.emplace_back("bias");
  if (features.Has(Feature::kActivation)) fused.emplace_back(NameOf(product.epilogue.activation));
  if (product.up) fused.emplace_back("gate");
  if (features.Has(Feature::kResidual)) fused.emplace_back("residual");
  return fused;
}

}  // namespace

TuningProblem ProblemOf(const MatmulStep& step, const Options& options, const Slots& slots) {
  TuningProblem problem{.batch = step.batch(),
                        .k = step.k(),
                        .norm = step.norm ? NameOf(step.norm->kind) : "",
                        .fast_math = options.fast_math,
                        .kernels = options.kernels,
                        .m = step.m()};
  for (const Product& product : step.products)
    problem.products.push_back({product.n(), FusedInto(product)});
  ForEachView(step, [&](Role /*role*/, const View& view) {
    const char* lifetime = IsConstant(slots, view) ? "constant" : view.stable ? "stable" : "";
    problem.operands.push_back(
        {std::string(TraitsOf(view.type).name), view.strides, view.alignment(), lifetime});
  });
  return problem;
}

int64_t BucketOf(int64_t m) {
  if (m <= 16) return m;
  const auto octave = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(m - 1)));
  return RoundUp(m, std::max<int64_t>(16, octave / 4));
}

Choices::const_iterator FindChoice(const Choices& choices, const TuningKey& key) {
  const int64_t m = key.problem.m;
  const auto distance_to = [&](Choices::const_iterator entry) {
    if (entry == choices.end()) return INT64_MAX;
    TuningKey other = entry->first;
    const int64_t other_m = std::exchange(other.problem.m, m);
    return other == key && BucketOf(other_m) == BucketOf(m) ? std::abs(other_m - m) : INT64_MAX;
  };
  const auto above = choices.lower_bound(key);
  const auto below = above != choices.begin() ? std::prev(above) : choices.end();
  const auto nearest = distance_to(below) < distance_to(above) ? below : above;
  return distance_to(nearest) != INT64_MAX ? nearest : choices.end();
}

}  // namespace byoblas::runtime
