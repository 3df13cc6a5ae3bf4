#pragma once

#include <cstdint>

#include "runtime/base/view.h"

namespace byoblas::runtime {

// Both err only towards true, and only for layouts that no slicing or transposing produces.
[[nodiscard]] bool MayOverlapItself(const View& view);
// `distance` is the address of b's slot minus that of a's. Allocates nothing.
[[nodiscard]] bool MayOverlap(const View& a, const View& b, int64_t distance);

}  // namespace byoblas::runtime
