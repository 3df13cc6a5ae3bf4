// The way to multiply by any quantised weight: its values are written to a temporary, a slab at a
// time, and multiplied like any other weight's.
#pragma once

#include <vector>

#include "runtime/step/schedule.h"

namespace byoblas::runtime {

// `task` is a matmul of one product without a gate. Even a constant's values are not kept, since
// its quantization is there to save memory.
[[nodiscard]] std::vector<Task> DequantizeFirst(const Task& task, Slots& slots);

}  // namespace byoblas::runtime
