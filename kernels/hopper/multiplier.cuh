// What a warpgroup does: it multiplies its weights by the input, stage after stage.
#pragma once

#include <cstdint>

#include "kernels/common/wgmma.cuh"
#include "kernels/hopper/place.cuh"
#include "kernels/hopper/ring.cuh"

namespace byoblas::kernels::hopper {

// Starts the products of one stage, whose weights for this warpgroup are at `offset`.
//
// wgmma always takes 64 along n and the kernel's width along m. A block that has less reads on into
// whatever follows in shared memory, which reaches only sums that are never stored.
template <typename T, bool kKMajor, int kGroups>
__device__ void MultiplyStage(const Arguments& args, const Stage& stage, int offset,
                              float4 (&sums)[kGroups]) {
  constexpr int kStepK = 16;
  constexpr int kInputStep = kStepK * kElementBytes;
  constexpr int kWeightStep = kKMajor ? kInputStep : kStepK * kLineBytes;
  uint32_t weights = DescriptorOf(stage.data() + offset);
  uint32_t input = DescriptorOf(stage.data() + args.input_feed.offset);
  int slabs = args.blocking.lines;
#pragma unroll 1
  do {
    BeginWgmmas();
#pragma unroll
    for (int step = 0; step < kSlabK / kStepK; ++step) {
      Wgmma<T, kKMajor>(sums, weights + step * kWeightStep / kDescriptorUnit,
                        input + step * kInputStep / kDescriptorUnit);
    }
    CommitWgmmas();
    weights += static_cast<uint32_t>(args.weight_layout.slab_bytes) / kDescriptorUnit;
    input += args.blocking.block_m * (kLineBytes / kDescriptorUnit);
  } while (--slabs > 0);
}

// The tensor cores should have the next chunk's instructions before they end this one's, so a stage
// is handed back one chunk late.
template <typename T, bool kKMajor, int kGroups>
__device__ void MultiplyChunks(const Arguments& args, Shared memory, int warpgroup, int chunks,
                               float4 (&sums)[kGroups]) {
#pragma unroll
  for (int i = 0; i < kGroups; ++i) sums[i] = {0, 0, 0, 0};
  PinSums(sums);
  const int offset = args.weight_layout.offsets[warpgroup];
  Reader ring(memory, args.weight_feed);
  Shared held = Reader::kNothing;
#pragma unroll 1
  while (true) {
    ring.AwaitFull();
    MultiplyStage<T, kKMajor>(args, ring.stage(), offset, sums);
    if (--chunks == 0) break;
    const Shared multiplying = ring.Advance();
    AwaitWgmmas<1>();
    Reader::Release(held);
    held = multiplying;
  }
  AwaitWgmmas<0>();
  PinSums(sums);
}

}  // namespace byoblas::kernels::hopper
