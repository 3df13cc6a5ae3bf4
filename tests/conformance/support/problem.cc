#include "tests/conformance/support/problem.h"

#include <algorithm>
#include <cmath>

namespace byoblas::conformance {

Case MakeCase(const Problem& problem) {
  const auto has = [&](const char* part) {
    return problem.pattern.find(part) != std::string::npos;
  };
  const Type out_type = problem.out_type.value_or(problem.type);
  const auto k = static_cast<double>(std::max<int64_t>(problem.a.back(), 1));
  Case c(problem.seed, problem.fast_math);
  std::vector<Edge> inputs = {
      c.Add(problem.type, problem.a,
            {.layout = problem.a_layout, .declared = Shape(problem.a.size(), kAnySize)}),
      c.Add(problem.b_type.value_or(problem.type), problem.b,
            {.layout = problem.b_layout, .role = problem.b_role, .scale = 1.5 / std::sqrt(k)})};
  if (has("_bias")) {
    const Shape per_column = {problem.b.end()[has("_transposed") ? -2 : -1]};
    inputs.push_back(c.Add(problem.bias_type.value_or(out_type), problem.bias.value_or(per_column),
                           {.layout = problem.bias_layout}));
  }
  if (has("_multiply")) {
    for (const Shape& shape : problem.scales) {
      inputs.push_back(c.Add(kF32, shape, {.layout = problem.bias_layout}));
    }
  }
  Attributes attributes = {.dtype = out_type};
  if (has("_dequantize")) {
    attributes.dq_scale = 0.25;
    attributes.out_dtype = problem.type == kI8 ? kI32 : kF32;
  }
  c.Output(c.Apply("cublas." + problem.pattern, inputs, attributes), problem.out_layout);
  return c;
}

Case CancellingDeepSum() {
  constexpr int64_t kDepth = 16384;
  std::vector<double> weights(kDepth, 16);
  std::fill(weights.begin() + kDepth / 2, weights.end(), -16);
  Case c;
  const Edge x = c.Add(kF16, {16, kDepth}, {.values = {16}});
  const Edge w = c.Add(kF16, {64, kDepth}, {.values = weights});
  c.Output(c.Apply("cublas.matmul_transposed", {x, w}));
  return c;
}

}  // namespace byoblas::conformance
