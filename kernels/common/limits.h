// What the families of matmuls ask of their operands, and know of the card.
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

// Whether every row along the axis `inner` starts at a multiple of this many elements in memory.
[[nodiscard]] inline bool RowsStartAt(const runtime::View& view, size_t inner, int elements) {
  return view.alignment() >= elements * SizeOf(view.type) && view.strides[0] % elements == 0 &&
         view.strides[3 - inner] % elements == 0;
}

}  // namespace byoblas::kernels
