// Barriers in shared memory that count both arrivals and bytes (mbarrier), for sm_90 and later.
#pragma once

#include <cstdint>

#include "kernels/common/shared_memory.cuh"

namespace byoblas::kernels {

inline constexpr int kBarrierBytes = 8;

__device__ inline void InitBarrier(Shared barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Shows this thread's new barriers to the copy engine and, after the cluster has met, to its other
// blocks.
__device__ inline void PublishBarriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ inline void Arrive(Shared barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// The phase then also lasts until copies have brought this many bytes.
__device__ inline void ArriveAndExpect(Shared barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Waits for the end of the phase whose number has this lowest bit.
__device__ inline void AwaitPhase(Shared barrier, uint32_t parity) {
  asm volatile(
      "{ .reg .pred done; again:"
      "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "@!done bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

}  // namespace byoblas::kernels
