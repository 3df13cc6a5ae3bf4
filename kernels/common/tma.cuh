// Copies of boxes from global to shared memory by the tensor memory accelerator (TMA) of sm_90.
#pragma once

#include <cstdint>

#include "kernels/common/cp_async.cuh"
#include "kernels/common/shared_memory.cuh"
#include "runtime/base/tensor_map.h"

namespace byoblas::kernels {

using runtime::TensorMap;

// Chooses one lane of a warp. The compiler knows that no other goes with it, and so keeps what
// follows in uniform registers, from which TMA takes its operands.
__device__ inline bool ElectOne() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

__device__ inline void PrefetchMap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Any eviction priority, even the normal one, keeps the requests of several blocks for one line
// from being merged on their way to L2. That would halve the rate at which they can read what they
// share.
__device__ inline uint64_t CachePolicy(Reuse reuse) {
  uint64_t once;
  uint64_t often;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(once));
  asm("createpolicy.fractional.L2::evict_unchanged.b64 %0;" : "=l"(often));
  return reuse == Reuse::kOnce ? once : often;
}

// Starts to copy the box at `corner`, with zeros for whatever lies outside the tensor. `barrier`
// counts the bytes of the whole box.
__device__ inline void CopyBox(Shared to, const TensorMap& map, int3 corner, Shared barrier,
                               uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(barrier), "l"(policy)
      : "memory");
}

}  // namespace byoblas::kernels
