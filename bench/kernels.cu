#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "bench/kernels.h"

namespace byoblas::bench {
namespace {

constexpr unsigned kWholeWarp = 0xffffffff;

__device__ int64_t GlobalThread() { return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x; }

// The finaliser of SplitMix64.
__device__ uint64_t Hash(uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

__device__ uint4 LoadStreaming(const uint4* address) {
  uint4 value;
  asm volatile("ld.global.nc.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(address));
  return value;
}

}  // namespace

extern "C" __global__ void Fill(FillParameters p) {
  const uint64_t start = Hash(p.seed);
  for (int64_t i = GlobalThread(); i < p.count; i += int64_t{gridDim.x} * kBlockThreads) {
    const float unit = static_cast<float>(Hash(start + i) >> 40) * 0x1p-23F - 1;
    const float value = p.center + p.spread * unit;
    p.data[i] = p.bfloat ? __bfloat16_as_ushort(__float2bfloat16(value))
                         : __half_as_ushort(__float2half(value));
  }
}

extern "C" __global__ void Reference(ReferenceParameters p) {
  const int64_t row = blockIdx.y;
  const int64_t column = GlobalThread() / kWarpThreads;
  const int lane = threadIdx.x % kWarpThreads;
  if (column >= p.n) return;
  double sum = 0;
  for (int64_t i = lane; i < p.k; i += kWarpThreads) {
    const uint16_t bits = p.weight[column * p.n_stride + i * p.k_stride];
    const float weight = p.bfloat ? __bfloat162float(__ushort_as_bfloat16(bits))
                                  : __half2float(__ushort_as_half(bits));
    sum += p.x[row * p.k + i] * weight;
  }
  for (int distance = kWarpThreads / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  }
  if (lane == 0) p.y[row * p.n + column] = sum;
}

extern "C" __global__ void Copy(CopyParameters p) {
  const int64_t i = GlobalThread();
  if (i < p.vectors) static_cast<uint4*>(p.to)[i] = static_cast<const uint4*>(p.from)[i];
}

// The launch bounds leave the registers for all of a thread's loads to be in flight at once.
extern "C" __global__ void __launch_bounds__(kBlockThreads, 4) Read(ReadParameters p) {
  uint32_t sum = 0;
  for (int64_t tile = blockIdx.x; tile < p.tiles; tile += gridDim.x) {
    const uint4* first =
        static_cast<const uint4*>(p.data) + tile * ReadParameters::kTileVectors + threadIdx.x;
    uint4 values[ReadParameters::kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < ReadParameters::kLoadsInFlight; ++i) {
      values[i] = LoadStreaming(first + i * kBlockThreads);
    }
#pragma unroll
    for (const uint4& value : values) sum += value.x + value.y + value.z + value.w;
  }
  sum = __reduce_add_sync(kWholeWarp, sum);
  if (threadIdx.x % kWarpThreads == 0) p.sums[GlobalThread() / kWarpThreads] = sum;
}

extern "C" __global__ void Empty(EmptyParameters) {}

}  // namespace byoblas::bench
