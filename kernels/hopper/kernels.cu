// The Hopper matmul kernels. docs/kernels.md says how they work, and KernelName in tiling.cc spells
// their names.
#include "kernels/common/pdl.cuh"
#include "kernels/hopper/align.cuh"
#include "kernels/hopper/arguments.h"
#include "kernels/hopper/finisher.cuh"
#include "kernels/hopper/loader.cuh"
#include "kernels/hopper/multiplier.cuh"

namespace byoblas::kernels::hopper {
namespace {

// The warpgroups come first in the block, and the loader's warps after them.
template <typename T, bool kKMajor, int kWidth>
__device__ void RunMatmul(const Arguments& args) {
  extern __shared__ __align__(kSwizzleLines * kLineBytes) std::byte dynamic_memory[];
  const Blocking& blocking = args.blocking;
  const Shared memory = SharedAddress(dynamic_memory);
  // The shuffle shows the compiler that all lanes agree.
  const int warp = __shfl_sync(~0u, threadIdx.x / kWarpSize, 0);
  if (const int loader = warp - 4 * blocking.warpgroups; loader >= 0) {
    return Load<kKMajor>(args, memory, loader);
  }
  InitBarriers</*kSharedRing=*/true>(args, memory, warp);
  MeetAtStart(blocking);

  // The first data is a microsecond away, which is time to work out every address.
  const Place place(blocking);
  constexpr int kGroups = kWidth / kGroupRows;
  if (args.prefetch_slabs > 0) PrefetchWeights<kKMajor>(args, place, warp / 4);
  __syncwarp();
  Finisher<T, kGroups> finisher(args, place, memory);
  GriddepcontrolWait();
  finisher.Load();

  float4 sums[kGroups];
  MultiplyChunks<T, kKMajor>(args, memory, warp / 4, place.chunks, sums);
  finisher.Run(sums);
}

// Eight lanes share the parts of a quad, and add their totals in a fixed tree.
template <typename T>
__device__ void SumParts(const SummingArguments& args) {
  GriddepcontrolLaunchDependents();
  const int index = (blockIdx.x * kSummingThreads + threadIdx.x) / kSummingLanes;
  const int lane = threadIdx.x % kSummingLanes;
  const int row = index / args.quads;
  const int column = (index - row * args.quads) * kQuad;
  const std::byte* first = args.sums.data + row * args.sums.pitch + column * sizeof(float);
  const int parts = row < args.m ? args.parts : 0;
  QuadEpilogue<T, 1> epilogue(args.epilogue, /*gated=*/false,
                              {.column = column,
                               .first_row = row,
                               .rows_apart = 1,
                               .rows_left = lane == 0 && row < args.m});

  GriddepcontrolWait();
  epilogue.Load();
  constexpr int kAtOnce = 8;
  float4 total[1] = {};
#pragma unroll 1
  for (int part = lane; part < parts; part += kAtOnce * kSummingLanes) {
    Vector loaded[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int each = part + i * kSummingLanes;
      loaded[i] = LoadWords<4>(first + each * args.sums.batch_stride, each < parts);
    }
#pragma unroll
    for (const Vector& sums : loaded) total[0] = total[0] + __builtin_bit_cast(float4, sums);
  }
#pragma unroll
  for (int mask = 1; mask < kSummingLanes; mask *= 2) {
    const auto other = [&](float own) { return __shfl_xor_sync(~0u, own, mask); };
    const auto [x, y, z, w] = total[0];
    total[0] = total[0] + float4{other(x), other(y), other(z), other(w)};
  }
  epilogue.Finish(total, [](auto& /*up*/) {});
}

}  // namespace

#define BYOBLAS_KERNEL(name, T, k_major, width)                                 \
  extern "C" __global__ void __launch_bounds__(                                 \
      MaxWarpgroups(width) * kWarpgroupThreads + kLoaderWarps * kWarpSize, 1)   \
      byoblas_hopper_##name##_##width(const __grid_constant__ Arguments args) { \
    RunMatmul<T, k_major, width>(args);                                         \
  }

#define BYOBLAS_LAYOUT(name, T, k_major) \
  BYOBLAS_KERNEL(name, T, k_major, 8)    \
  BYOBLAS_KERNEL(name, T, k_major, 16)   \
  BYOBLAS_KERNEL(name, T, k_major, 32)   \
  BYOBLAS_KERNEL(name, T, k_major, 48)   \
  BYOBLAS_KERNEL(name, T, k_major, 64)   \
  BYOBLAS_KERNEL(name, T, k_major, 96)   \
  BYOBLAS_KERNEL(name, T, k_major, 128)  \
  BYOBLAS_KERNEL(name, T, k_major, 160)  \
  BYOBLAS_KERNEL(name, T, k_major, 192)  \
  BYOBLAS_KERNEL(name, T, k_major, 256)

#define BYOBLAS_TYPE(name, T)                                                      \
  BYOBLAS_LAYOUT(name##_nk, T, true)                                               \
  BYOBLAS_LAYOUT(name##_kn, T, false)                                              \
  extern "C" __global__ void __launch_bounds__(kSummingThreads)                    \
      byoblas_hopper_##name##_sum(const __grid_constant__ SummingArguments args) { \
    SumParts<T>(args);                                                             \
  }

extern "C" __global__ void __launch_bounds__(kAligningThreads)
    byoblas_hopper_align(const __grid_constant__ AligningArguments args) {
  AlignFactors(args);
}

BYOBLAS_TYPE(f16, __half)
BYOBLAS_TYPE(bf16, __nv_bfloat16)

}  // namespace byoblas::kernels::hopper
