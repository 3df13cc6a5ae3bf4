// Hopper's tensor core instruction for a warpgroup of four warps (wgmma), for f16 and bf16. A
// factor in shared memory lies there as rows of 128 bytes with TMA's widest swizzle.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "kernels/common/shared_memory.cuh"

namespace byoblas::kernels {

// A group of wgmma instructions lies between these two, and runs in the background.
__device__ inline void BeginWgmmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void CommitWgmmas() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most `kPending` groups are in flight.
template <int kPending>
__device__ void AwaitWgmmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// The compiler takes wgmma's results to be there at once. This keeps it from moving any use of them
// across a wait.
template <int kCount>
__device__ void PinSums(float4 (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    asm volatile("" : "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)::"memory");
  }
}

// How wgmma is told where a factor starts. It can be moved on in these units.
inline constexpr int kDescriptorUnit = 16;
__device__ inline uint32_t DescriptorOf(Shared factor) {
  constexpr uint32_t kWithinBlock = 0x3ffff;  // The bits above name a block of the cluster.
  return (factor & kWithinBlock) / kDescriptorUnit;
}

// The upper word of a descriptor gives the layout.
__device__ inline uint64_t WithLayout(uint32_t descriptor) {
  constexpr uint32_t kSwizzle128 = 1 << 30;
  constexpr uint32_t kEightRowsApart = 1024 / kDescriptorUnit;
  return uint64_t{kSwizzle128 | kEightRowsApart} << 32 | descriptor;
}

// Inline PTX has no arrays, so each width needs its registers spelt out. Its operands are numbered
// with the inputs last, so the factors are passed through variables that are listed as outputs: b
// is %0, and a is %1, or %1 to %4.
#define BYOBLAS_NAMES_8 "%5, %6, %7, %8"
#define BYOBLAS_NAMES_16 BYOBLAS_NAMES_8 ", %9, %10, %11, %12"
#define BYOBLAS_NAMES_32 BYOBLAS_NAMES_16 ", %13, %14, %15, %16, %17, %18, %19, %20"
#define BYOBLAS_NAMES_48 BYOBLAS_NAMES_32 ", %21, %22, %23, %24, %25, %26, %27, %28"
#define BYOBLAS_NAMES_64 BYOBLAS_NAMES_48 ", %29, %30, %31, %32, %33, %34, %35, %36"
#define BYOBLAS_NAMES_96 \
  BYOBLAS_NAMES_64       \
  ", %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52"
#define BYOBLAS_NAMES_128 \
  BYOBLAS_NAMES_96        \
  ", %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68"
#define BYOBLAS_NAMES_160 \
  BYOBLAS_NAMES_128       \
  ", %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84"
#define BYOBLAS_NAMES_192 \
  BYOBLAS_NAMES_160       \
  ", %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100"
#define BYOBLAS_NAMES_256                                                                      \
  BYOBLAS_NAMES_192                                                                            \
  ", %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, "     \
  "%115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129, " \
  "%130, %131, %132"

#define BYOBLAS_FOUR(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define BYOBLAS_SUMS_8 BYOBLAS_FOUR(0)
#define BYOBLAS_SUMS_16 BYOBLAS_SUMS_8, BYOBLAS_FOUR(1)
#define BYOBLAS_SUMS_32 BYOBLAS_SUMS_16, BYOBLAS_FOUR(2), BYOBLAS_FOUR(3)
#define BYOBLAS_SUMS_48 BYOBLAS_SUMS_32, BYOBLAS_FOUR(4), BYOBLAS_FOUR(5)
#define BYOBLAS_SUMS_64 BYOBLAS_SUMS_48, BYOBLAS_FOUR(6), BYOBLAS_FOUR(7)
#define BYOBLAS_SUMS_96 \
  BYOBLAS_SUMS_64, BYOBLAS_FOUR(8), BYOBLAS_FOUR(9), BYOBLAS_FOUR(10), BYOBLAS_FOUR(11)
#define BYOBLAS_SUMS_128 \
  BYOBLAS_SUMS_96, BYOBLAS_FOUR(12), BYOBLAS_FOUR(13), BYOBLAS_FOUR(14), BYOBLAS_FOUR(15)
#define BYOBLAS_SUMS_160 \
  BYOBLAS_SUMS_128, BYOBLAS_FOUR(16), BYOBLAS_FOUR(17), BYOBLAS_FOUR(18), BYOBLAS_FOUR(19)
#define BYOBLAS_SUMS_192 \
  BYOBLAS_SUMS_160, BYOBLAS_FOUR(20), BYOBLAS_FOUR(21), BYOBLAS_FOUR(22), BYOBLAS_FOUR(23)
#define BYOBLAS_SUMS_256                                                                    \
  BYOBLAS_SUMS_192, BYOBLAS_FOUR(24), BYOBLAS_FOUR(25), BYOBLAS_FOUR(26), BYOBLAS_FOUR(27), \
      BYOBLAS_FOUR(28), BYOBLAS_FOUR(29), BYOBLAS_FOUR(30), BYOBLAS_FOUR(31)

#define BYOBLAS_WGMMA(n, type, factors, ...)                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type \
               " {" BYOBLAS_NAMES_##n "}, " factors ", 0;"                     \
               : "+l"(b), __VA_ARGS__, BYOBLAS_SUMS_##n)

#define BYOBLAS_IN_TYPE(n, ...)              \
  if constexpr (std::is_same_v<T, __half>) { \
    BYOBLAS_WGMMA(n, "f16", __VA_ARGS__);    \
  } else {                                   \
    BYOBLAS_WGMMA(n, "bf16", __VA_ARGS__);   \
  }

#define BYOBLAS_WIDTH(n)                                                                 \
  template <typename T, bool kKMajor>                                                    \
  __device__ void Wgmma(float4(&sums)[n / 8], uint32_t a_start, uint32_t b_start) {      \
    uint64_t a = WithLayout(a_start);                                                    \
    uint64_t b = WithLayout(b_start);                                                    \
    uint3 unused;                                                                        \
    if constexpr (kKMajor) {                                                             \
      BYOBLAS_IN_TYPE(n, "%1, %0, 1, 1, 1, 0", "+l"(a), "=r"(unused.x), "=r"(unused.y),  \
                      "=r"(unused.z))                                                    \
    } else {                                                                             \
      BYOBLAS_IN_TYPE(n, "%1, %0, 1, 1, 1, 1", "+l"(a), "=r"(unused.x), "=r"(unused.y),  \
                      "=r"(unused.z))                                                    \
    }                                                                                    \
  }                                                                                      \
  template <typename T>                                                                  \
  __device__ void Wgmma(float4(&sums)[n / 8], uint4 a, uint32_t b_start) {               \
    uint64_t b = WithLayout(b_start);                                                    \
    BYOBLAS_IN_TYPE(n, "{%1, %2, %3, %4}, %0, 1, 1, 1", "+r"(a.x), "+r"(a.y), "+r"(a.z), \
                    "+r"(a.w))                                                           \
  }

// Wgmma: sums[64, n] += a[64, 16] * b[16, n]. The rows of b in memory run along k, and so do those
// of a if kKMajor. Warp w has rows 16w to 16w + 15 of the sums, each 8 columns laid out as
// mma.m16n8's. An a in registers is laid out as mma.m16n8k16's.
BYOBLAS_WIDTH(8)
BYOBLAS_WIDTH(16)
BYOBLAS_WIDTH(32)
BYOBLAS_WIDTH(48)
BYOBLAS_WIDTH(64)
BYOBLAS_WIDTH(96)
BYOBLAS_WIDTH(128)
BYOBLAS_WIDTH(160)
BYOBLAS_WIDTH(192)
BYOBLAS_WIDTH(256)

}  // namespace byoblas::kernels
