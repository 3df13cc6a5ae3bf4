#pragma once

#include <cstddef>
#include <cstdint>

#include "tests/conformance/support/case.h"

namespace byoblas::conformance {

// Enough for the tensors of any random case.
inline constexpr size_t kRandomCaseBytes = size_t{128} << 20;

// A valid graph with finite values, whose outputs the reference pins down closely.
[[nodiscard]] Case RandomCase(uint64_t seed);

}  // namespace byoblas::conformance
