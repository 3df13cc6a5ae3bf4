// What the lanes of a warp do together.
#pragma once

namespace byoblas::kernels {

// Every lane gets the same sum.
__device__ __forceinline__ float WarpSum(float value) {
#pragma unroll
  for (int mask = 16; mask > 0; mask /= 2) value += __shfl_xor_sync(~0u, value, mask);
  return value;
}

}  // namespace byoblas::kernels
