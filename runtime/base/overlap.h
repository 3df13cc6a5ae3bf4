#pragma once

#include <cstdint>

#include "runtime/base/view.h"

namespace byoblas::runtime {

// Both err only towards true, and not for slices of one tensor that share their steps.
[[nodiscard]] bool MayOverlapItself(const View& view);
// `distance` is the address of b's slot minus that of a's. Allocates nothing.
[[nodiscard]] bool MayOverlap(const View& a, const View& b, int64_t distance);

}  // namespace byoblas::runtime
