// What both families of matmuls ask of their operands, and know of the card.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/base/view.h"

namespace byoblas::kernels {

// Sizes are ints, with room to round them up and to count them in bytes.
inline constexpr int64_t kMaxSize = 1 << 28;

// The shared memory that CUDA takes for each block.
inline constexpr int kReservedBytes = 1024;

[[nodiscard]] inline bool IsDense(const runtime::View& view, size_t axis) {
  return view.shape[axis] == 1 || view.strides[axis] == 1;
}

}  // namespace byoblas::kernels
