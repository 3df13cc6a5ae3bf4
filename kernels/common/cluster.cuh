// How the blocks of a cluster pass each other partial sums for split-K, through distributed shared
// memory. Before sm_90 there are no clusters, and these functions do nothing.
//
// A block's inbox is an mbarrier that counts the bytes sent to it, so after griddepcontrol.wait the
// exchange needs neither a memory fence in the sender nor a barrier across the cluster.
#pragma once

#include "kernels/common/shared_memory.cuh"

namespace byoblas::kernels {

// The two halves of a barrier for the threads of the cluster that have not exited. It orders no
// memory.
__device__ inline void ArriveAtCluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
#endif
}

__device__ inline void AwaitCluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
#endif
}

__device__ inline void MeetCluster() {
  ArriveAtCluster();
  AwaitCluster();
}

// Every thread of the cluster calls this before any of them sends.
__device__ inline void OpenInbox(Shared inbox, int expected_bytes) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x == 0) {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(inbox)
        : "memory");
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(inbox),
                 "r"(expected_bytes)
                 : "memory");
  }
  __syncwarp();
  MeetCluster();
#endif
}

// Maps an address of this block's shared memory to that of the cluster's block with this rank.
__device__ inline Shared InBlock(int rank, Shared address) {
#if __CUDA_ARCH__ >= 900
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
#endif
  return address;
}

// Stores to another block's shared memory, and counts the bytes in its inbox. Both addresses come
// from InBlock.
__device__ inline void Send(Shared inbox, Shared to, float value) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(to),
      "f"(value), "r"(inbox)
      : "memory");
#endif
}

__device__ inline void Send(Shared inbox, Shared to, float4 values) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(to),
      "f"(values.x), "f"(values.y), "f"(values.z), "f"(values.w), "r"(inbox)
      : "memory");
#endif
}

// The senders are other blocks, so the wait acquires at the cluster's scope. From PTX 8.6, which
// came with CUDA 12.8, it can do so for shared memory alone, and need not invalidate L1.
__device__ inline void AwaitInbox(Shared inbox) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile(
      "{ .reg .pred done; again:"
      "mbarrier.try_wait.parity.relaxed.cluster.shared::cta.b64 done, [%0], 0;"
      "@!done bra again; fence.acquire.sync_restrict::shared::cluster.cluster; }" ::"r"(inbox)
      : "memory");
#elif __CUDA_ARCH__ >= 900
  asm volatile(
      "{ .reg .pred done; again:"
      "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], 0;"
      "@!done bra again; }" ::"r"(inbox)
      : "memory");
#endif
}

}  // namespace byoblas::kernels
