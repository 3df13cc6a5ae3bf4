// Index arithmetic.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "byoblas/types.hpp"

namespace byoblas::conformance {

[[nodiscard]] int64_t Count(const Shape& shape);
[[nodiscard]] Shape DenseStrides(const Shape& shape);

// Where each element lies, in row-major order. Empty strides mean dense ones.
[[nodiscard]] std::vector<int64_t> Offsets(const Shape& shape, const Shape& strides);

// NumPy's broadcast of two shapes that are known to fit.
[[nodiscard]] Shape Broadcast(const Shape& a, const Shape& b);

// For each element of `to`, the index of the element of `from` that is broadcast to it.
[[nodiscard]] std::vector<int64_t> BroadcastOffsets(const Shape& from, const Shape& to);

// "[2,3]".
[[nodiscard]] std::string ToString(const Shape& shape);

}  // namespace byoblas::conformance
