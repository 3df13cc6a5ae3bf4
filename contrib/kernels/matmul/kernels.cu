// The small-batch matmul kernels. docs/kernels.md says how they work, and KernelName in tiling.cc
// spells their names.
#include "contrib/kernels/matmul/arguments.h"
#include "contrib/kernels/matmul/resident.cuh"
#include "contrib/kernels/matmul/streaming.cuh"

namespace byoblas::kernels::matmul {

// With `blocks` at 2 a block leaves half of the registers to one of the next kernel.
#define BYOBLAS_KERNEL(name, warps, blocks, ...)                            \
  extern "C" __global__ void __launch_bounds__((warps) * kWarpSize, blocks) \
      byoblas_matmul_##name(const __grid_constant__ Arguments args) {       \
    __VA_ARGS__(args);                                                      \
  }

#define BYOBLAS_RESIDENT(name, T, depth_inner, tiles, steps, norm)                                \
  BYOBLAS_KERNEL(name##_8, kResidentWarps, 2, RunResident<T, depth_inner, tiles, steps, 1, norm>) \
  BYOBLAS_KERNEL(name##_16, kResidentWarps, 2, RunResident<T, depth_inner, tiles, steps, 2, norm>)

#define BYOBLAS_FAMILY(name, T, depth_inner)                                                       \
  BYOBLAS_RESIDENT(name##_resident_1x3, T, depth_inner, 1, 3, false)                               \
  BYOBLAS_RESIDENT(name##_resident_2x3, T, depth_inner, 2, 3, false)                               \
  BYOBLAS_RESIDENT(name##_resident_1x4, T, depth_inner, 1, 4, false)                               \
  BYOBLAS_RESIDENT(name##_resident_2x4, T, depth_inner, 2, 4, false)                               \
  BYOBLAS_RESIDENT(name##_norm_2x3, T, depth_inner, 2, 3, true)                                    \
  BYOBLAS_KERNEL(name##_streaming_8, kMaxStreamingWarps, 2, RunStreaming<T, depth_inner, true, 1>) \
  BYOBLAS_KERNEL(name##_streaming_16, kMaxStreamingWarps, 2,                                       \
                 RunStreaming<T, depth_inner, true, 2>)                                            \
  BYOBLAS_KERNEL(name##_unaligned, kMaxStreamingWarps, 1, RunStreaming<T, depth_inner, false, 2>)

BYOBLAS_FAMILY(f16_nk, __half, true)
BYOBLAS_FAMILY(f16_kn, __half, false)
BYOBLAS_FAMILY(bf16_nk, __nv_bfloat16, true)
BYOBLAS_FAMILY(bf16_kn, __nv_bfloat16, false)

}  // namespace byoblas::kernels::matmul
