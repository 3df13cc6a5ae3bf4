// The kernel that goes first if a factor's rows are not aligned to 16 bytes, since TMA cannot read
// those. It copies them to the workspace, from where the product finds them in L2.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/common/global_memory.cuh"
#include "kernels/common/pdl.cuh"
#include "kernels/hopper/arguments.h"

namespace byoblas::kernels::hopper {

// blockIdx.y chooses the factor, and a warp copies one segment of one of its rows.
__device__ inline void AlignFactors(const AligningArguments& args) {
  GriddepcontrolLaunchDependents();
  const auto& [from, to, segments, all_segments] = args.copies[blockIdx.y];
  const uint32_t segment = (blockIdx.x * kAligningThreads + threadIdx.x) / kWarpSize;
  const uint32_t row_of_all = segment / segments;
  const uint32_t batch = row_of_all / from.rows;
  const uint32_t row = row_of_all - batch * from.rows;
  const int column =
      (segment - row_of_all * segments) * kSegmentElements + threadIdx.x % kWarpSize * 2;
  const int left = segment < all_segments ? from.columns - column : 0;
  const auto start = [&](const Matrix& matrix) {
    return matrix.data + batch * matrix.batch_stride + row * matrix.pitch + column * kElementBytes;
  };
  const std::byte* source = start(from.matrix);
  std::byte* target = start(to);

  GriddepcontrolWait();
  constexpr int kApart = 2 * kWarpSize;
  constexpr int kPairs = kSegmentElements / kApart;
  uint32_t elements[kPairs][2];
#pragma unroll
  for (int i = 0; i < kPairs; ++i) {
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      elements[i][j] =
          LoadElementOnce(source + (i * kApart + j) * kElementBytes, i * kApart + j < left);
    }
  }
#pragma unroll
  for (int i = 0; i < kPairs; ++i) {
    const uint32_t pair = elements[i][0] | elements[i][1] << 16;
    if (i * kApart < left) *reinterpret_cast<uint32_t*>(target + i * kApart * kElementBytes) = pair;
  }
}

}  // namespace byoblas::kernels::hopper
