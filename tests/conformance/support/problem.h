// Cases that many tests start from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/conformance/support/case.h"

namespace byoblas::conformance {

// One `cublas.` pattern on random values. Its nodes are a, b, any bias or scales, and the kernel.
struct Problem {
  std::string pattern = "matmul";
  Type type = kF32;
  Shape a;
  Shape b;
  std::optional<Type> b_type;     // By default, `type`.
  std::optional<Type> out_type;   // By default, `type`.
  std::optional<Type> bias_type;  // By default, the output's.
  std::optional<Shape> bias;      // By default, one element for each column.
  std::vector<Shape> scales = {{1}, {1}};
  Layout a_layout;
  Layout b_layout;
  Layout bias_layout;  // The scales' too.
  Layout out_layout;
  Role b_role = Role::kInput;
  uint64_t seed = 0;
  bool fast_math = false;
};

[[nodiscard]] Case MakeCase(const Problem& problem);

// Partial sums of 2^21 that cancel exactly, over a k so deep that it invites splitting.
[[nodiscard]] Case CancellingDeepSum();

}  // namespace byoblas::conformance
