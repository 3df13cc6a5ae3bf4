// How a device's copy engine is told of a tensor. Device code includes this header too.
#pragma once

#include <array>
#include <cstdint>

namespace byoblas::runtime {

// A batch of matrices of 16-bit elements, which is copied in boxes. A box has 128 bytes from each
// of its rows, which are swizzled in shared memory.
struct BoxedTensor {
  std::array<uint64_t, 3> sizes = {};    // Columns, rows and batch.
  std::array<uint64_t, 2> strides = {};  // Of rows and batch, in bytes: multiples of 16.
  uint32_t box_rows = 0;
};

// A BoxedTensor and its address, in the device's own encoding. A kernel takes it as a parameter.
struct alignas(64) TensorMap {
  std::array<uint64_t, 16> opaque;
};

}  // namespace byoblas::runtime
