// The Hopper matmul kernels for quantised weights. They differ from those of kernels.cu only in how
// the weights reach the tensor cores.
#include "kernels/common/pdl.cuh"
#include "kernels/hopper/arguments.h"
#include "kernels/hopper/decoding_multiplier.cuh"
#include "kernels/hopper/finisher.cuh"
#include "kernels/hopper/loader.cuh"

namespace byoblas::kernels::hopper {
namespace {

template <typename T, int kWidth>
__device__ __forceinline__ void RunMatmul(const DecodingArguments& all) {
  extern __shared__ __align__(kSwizzleLines * kLineBytes) std::byte dynamic_memory[];
  const Arguments& args = all.common;
  const Shared memory = SharedAddress(dynamic_memory);
  // The shuffle shows the compiler that all lanes agree.
  const int warp = __shfl_sync(~0u, threadIdx.x / kWarpSize, 0);
  if (const int loader = warp - 4 * args.blocking.warpgroups; loader >= 0) {
    return Load</*kKMajor=*/true>(args, memory, loader);
  }
  InitBarriers</*kSharedRing=*/false>(args, memory, warp);
  MeetAtStart(args.blocking);

  const Place place(args.blocking);
  constexpr int kGroups = kWidth / kGroupRows;
  if (args.prefetch_slabs > 0) PrefetchWeights</*kKMajor=*/true>(args, place, warp / 4);
  BlockScales scales(all, place, warp / 4);
  scales.Prefetch(place.chunks);
  __syncwarp();

  // Only the narrowest kernels have the registers to prepare the epilogue ahead.
  float4 sums[kGroups];
  constexpr bool kPrepares = kWidth <= 16;
  if constexpr (!kPrepares) {
    GriddepcontrolWait();
    MultiplyCodes<T>(all, memory, warp / 4, place.chunks, scales, sums);
  }
  Finisher<T, kGroups> finisher(args, place, memory);
  if constexpr (kPrepares) GriddepcontrolWait();
  finisher.Load();
  if constexpr (kPrepares) MultiplyCodes<T>(all, memory, warp / 4, place.chunks, scales, sums);
  finisher.Run(sums);
}

}  // namespace

#define BYOBLAS_KERNEL(name, T, width)                                                        \
  extern "C" __global__ void __launch_bounds__(                                               \
      MaxDecodingWarpgroups(width) * kWarpgroupThreads + kLoaderWarps * kWarpSize, 1)         \
      byoblas_hopper_##name##_codes_##width(const __grid_constant__ DecodingArguments args) { \
    RunMatmul<T, width>(args);                                                                \
  }

#define BYOBLAS_TYPE(name, T)  \
  BYOBLAS_KERNEL(name, T, 16)  \
  BYOBLAS_KERNEL(name, T, 32)  \
  BYOBLAS_KERNEL(name, T, 64)  \
  BYOBLAS_KERNEL(name, T, 96)  \
  BYOBLAS_KERNEL(name, T, 128) \
  BYOBLAS_KERNEL(name, T, 192)

BYOBLAS_TYPE(f16, __half)
BYOBLAS_TYPE(bf16, __nv_bfloat16)

}  // namespace byoblas::kernels::hopper
