// The codes of byoblas.dequantize, read with none of the library's code.
#pragma once

#include <string_view>

#include "tests/conformance/support/reference.h"

namespace byoblas::conformance {

[[nodiscard]] int BitsOfFormat(std::string_view format);

// The value of each code in `words`, in the shape of the node's result.
[[nodiscard]] Array UnpackCodes(const Array& words, const Attributes& attributes);

// For each element of `values`, the index of its scale.
[[nodiscard]] std::vector<int64_t> BlockOffsets(Shape scales, const Shape& values,
                                                const Shape& block);

}  // namespace byoblas::conformance
