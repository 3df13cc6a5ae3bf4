// The small-batch matmul kernels. docs/kernels.md says how they work, and KernelName in tiling.cc
// spells their names.
#include "kernels/small_batch/arguments.h"
#include "kernels/small_batch/resident.cuh"
#include "kernels/small_batch/streaming.cuh"

namespace byoblas::kernels::small_batch {

// With `blocks` at 2 a block leaves half of the registers to one of the next kernel.
#define BYOBLAS_KERNEL(name, warps, blocks, ...)                            \
  extern "C" __global__ void __launch_bounds__((warps) * kWarpSize, blocks) \
      byoblas_matmul_##name(const __grid_constant__ Arguments args) {       \
    __VA_ARGS__(args);                                                      \
  }

#define BYOBLAS_RESIDENT(name, ...) \
  BYOBLAS_KERNEL(name, kResidentWarps, 2, RunResident<__VA_ARGS__>)
#define BYOBLAS_STREAMING(name, blocks, ...) \
  BYOBLAS_KERNEL(name, kMaxStreamingWarps, blocks, RunStreaming<__VA_ARGS__>)

// The grid is as wide as the widest product, so the others have blocks to spare.
#define BYOBLAS_SEVERAL(name, ...)                                               \
  extern "C" __global__ void __launch_bounds__(kResidentWarps* kWarpSize, 2)     \
      byoblas_matmul_##name(const __grid_constant__ SeveralArguments several) {  \
    const Arguments& args = several[blockIdx.z];                                 \
    if (blockIdx.x * args.block_tile.n < args.n) RunResident<__VA_ARGS__>(args); \
  }

// A resident block of two tiles, four steps and two groups would not fit in its registers.
#define BYOBLAS_FAMILY(name, T, k_major)                               \
  BYOBLAS_RESIDENT(name##_resident_1x3_8, T, k_major, 1, 3, 1, false)  \
  BYOBLAS_RESIDENT(name##_resident_1x3_16, T, k_major, 1, 3, 2, false) \
  BYOBLAS_RESIDENT(name##_resident_1x4_8, T, k_major, 1, 4, 1, false)  \
  BYOBLAS_RESIDENT(name##_resident_1x4_16, T, k_major, 1, 4, 2, false) \
  BYOBLAS_RESIDENT(name##_resident_2x3_8, T, k_major, 2, 3, 1, false)  \
  BYOBLAS_RESIDENT(name##_resident_2x3_16, T, k_major, 2, 3, 2, false) \
  BYOBLAS_RESIDENT(name##_resident_2x4_8, T, k_major, 2, 4, 1, false)  \
  BYOBLAS_RESIDENT(name##_norm_2x3_8, T, k_major, 2, 3, 1, true)       \
  BYOBLAS_RESIDENT(name##_norm_2x3_16, T, k_major, 2, 3, 2, true)      \
  BYOBLAS_SEVERAL(name##_several_2x3_8, T, k_major, 2, 3, 1, true)     \
  BYOBLAS_SEVERAL(name##_several_2x3_16, T, k_major, 2, 3, 2, true)    \
  BYOBLAS_STREAMING(name##_streaming_8, 2, T, k_major, true, 1)        \
  BYOBLAS_STREAMING(name##_streaming_16, 2, T, k_major, true, 2)       \
  BYOBLAS_STREAMING(name##_unaligned, 1, T, k_major, false, 2)

BYOBLAS_FAMILY(f16_nk, __half, true)
BYOBLAS_FAMILY(f16_kn, __half, false)
BYOBLAS_FAMILY(bf16_nk, __nv_bfloat16, true)
BYOBLAS_FAMILY(bf16_kn, __nv_bfloat16, false)

}  // namespace byoblas::kernels::small_batch
