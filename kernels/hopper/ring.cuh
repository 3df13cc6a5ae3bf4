// The ring of stages in shared memory, through which loaders hand chunks of k to the warpgroups.
#pragma once

#include "kernels/common/mbarrier.cuh"
#include "kernels/common/shared_memory.cuh"
#include "kernels/common/tma.cuh"
#include "kernels/hopper/arguments.h"

namespace byoblas::kernels::hopper {

// A stage holds a chunk of the weights, and then one of the input. One barrier says that it is
// full, and another that it is empty again. Each has a phase for each lap of the ring.
class Stage {
 public:
  static constexpr int kPairBytes = 2 * kBarrierBytes;
  static_assert(kMaxStages * kPairBytes <= kInboxBarrierOffset);

  // The first stage, with data() at `offset` within it.
  __device__ Stage(Shared memory, int offset)
      : data_(memory + kRingOffset + offset), full_(memory) {}

  __device__ Shared data() const { return data_; }
  __device__ Shared full() const { return full_; }
  __device__ Shared empty() const { return full_ + kBarrierBytes; }

  // It does not wrap.
  __device__ void Advance(const Blocking& blocking) {
    data_ += blocking.stage_bytes;
    full_ += kPairBytes;
  }

 private:
  Shared data_;
  Shared full_;
};

// Each warp of the warpgroups calls this, and takes a share.
__device__ inline void InitBarriers(const Blocking& blocking, Shared memory, int warp) {
  if (!ElectOne()) return;
  const int warps = 4 * blocking.warpgroups;
  if (warp == 3) InitBarrier(memory + kInboxBarrierOffset, 1);
#pragma unroll 1
  for (int index = warp; index < blocking.stages; index += warps) {
    const Stage stage(memory + index * Stage::kPairBytes, 0);
    InitBarrier(stage.full(), kLoaderWarps);
    InitBarrier(stage.empty(), warps);
  }
  PublishBarriers();
}

}  // namespace byoblas::kernels::hopper
