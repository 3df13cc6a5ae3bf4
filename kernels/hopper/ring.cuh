// The ring of stages in shared memory, through which loaders hand chunks of k to the warpgroups.
#pragma once

#include "kernels/common/mbarrier.cuh"
#include "kernels/common/shared_memory.cuh"
#include "kernels/common/tma.cuh"
#include "kernels/hopper/arguments.h"

namespace byoblas::kernels::hopper {

// One barrier says that a stage is full, and another that it is empty again. Each has a phase for
// each lap of the ring.
class Stage {
 public:
  static constexpr int kPairBytes = 2 * kBarrierBytes;
  static_assert(kMaxStages * kPairBytes <= kCodeBarriersOffset);

  // The first stage, with data() where the feed puts its factor.
  __device__ Stage(Shared memory, const Feed& feed)
      : data_(memory + kRingOffset + feed.offset), full_(memory + feed.barriers) {}

  __device__ Shared data() const { return data_; }
  __device__ Shared full() const { return full_; }
  __device__ Shared empty() const { return full_ + kBarrierBytes; }

  // It does not wrap.
  __device__ void Advance(const Feed& feed) {
    data_ += feed.stage_bytes;
    full_ += kPairBytes;
  }

 private:
  Shared data_;
  Shared full_;
};

// A warp's way round and round a ring that it reads.
class Reader {
 public:
  __device__ Reader(Shared memory, const Feed& feed)
      : feed_(feed), first_(memory, feed), stage_(first_), left_in_lap_(feed.stages) {}

  __device__ const Stage& stage() const { return stage_; }
  __device__ void AwaitFull() const { AwaitPhase(stage_.full(), parity_); }

  // Returns what Release takes to hand back the stage that it leaves.
  __device__ Shared Advance() {
    const Shared empty = stage_.empty();
    stage_.Advance(feed_);
    if (--left_in_lap_ == 0) {
      stage_ = first_;
      left_in_lap_ = feed_.stages;
      parity_ ^= 1;
    }
    return empty;
  }

  static constexpr Shared kNothing = 0;

  // Once all lanes have done with the stage.
  __device__ static void Release(Shared held) {
    if (threadIdx.x % kWarpSize == 0 && held != kNothing) Arrive(held);
  }

 private:
  const Feed& feed_;
  Stage first_;
  Stage stage_;
  int left_in_lap_;
  uint32_t parity_ = 0;
};

// Each warp of the warpgroups calls this, and takes a share.
template <bool kSharedRing>
__device__ void InitBarriers(const Arguments& args, Shared memory, int warp) {
  if (!ElectOne()) return;
  const int warps = 4 * args.blocking.warpgroups;
  if (warp == 3) InitBarrier(memory + kInboxBarrierOffset, 1);
  const auto init_ring = [&](const Feed& feed) {
#pragma unroll 1
    for (int index = warp; index < feed.stages; index += warps) {
      const Stage stage(memory + index * Stage::kPairBytes, feed);
      InitBarrier(stage.full(), kSharedRing ? kLoaderWarps : 1);
      InitBarrier(stage.empty(), warps);
    }
  };
  init_ring(args.weight_feed);
  if constexpr (!kSharedRing) init_ring(args.input_feed);
  PublishBarriers();
}

}  // namespace byoblas::kernels::hopper
