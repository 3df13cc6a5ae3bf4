// The operators of docs/graph-format.md in f64 interval arithmetic.
//
// Each element is the range of all values that the page allows for it. Rounding is monotonic, so
// rounding both ends carries a range across a discontinuity: where a sum lies on a tie, either
// neighbour passes, and everywhere else only one value does. No test chooses a tolerance.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/conformance/support/element.h"
#include "tests/conformance/support/shape.h"

namespace byoblas::conformance {

// Both ends are NaN where the value must be.
struct Interval {
  double low = 0;
  double high = 0;

  [[nodiscard]] double middle() const { return (low + high) / 2; }
  [[nodiscard]] double radius() const { return low == high ? 0 : (high - low) / 2; }
  [[nodiscard]] bool Contains(double value) const;
};

// Dense and row-major.
struct Array {
  Type type = kF32;
  Shape shape;
  std::vector<Interval> elements;
};

// A kernel node's attributes. What is left unset is left out of the JSON.
struct Attributes {
  std::optional<Type> dtype;
  std::optional<Type> out_dtype;
  bool transpose_a = false;
  bool transpose_b = false;
  std::optional<double> epsilon;
  std::optional<double> dq_scale;
  std::optional<double> factor;
  std::optional<double> addend;
  std::optional<Shape> new_shape;
  std::optional<int> axis;
  std::optional<int64_t> begin;
  std::optional<int64_t> end;
  std::optional<Shape> sizes;
  std::optional<size_t> num_outputs;
  std::optional<std::string> format;
  std::optional<Shape> block;
  std::optional<int64_t> size;
  std::optional<double> zero_point;
  bool declares_shape = false;
};

// What widens the ranges beyond plain IEEE arithmetic.
struct Allowances {
  bool fast_math = false;
  bool gpu = false;  // Short fp8 sums, a hardware tanh, and TF32 under `fast_math`.
};

// The results of the operator with this full name, as the next operator may see them.
[[nodiscard]] std::vector<Array> Evaluate(std::string_view name,
                                          const std::vector<const Array*>& inputs,
                                          const Attributes& attributes, Allowances allowances);

// What may be found in memory after a value in `range` has been stored as `type`.
[[nodiscard]] Interval Stored(Type type, Interval range);

}  // namespace byoblas::conformance
