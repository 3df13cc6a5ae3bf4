// The kernel for matrices of any size, which streams them through shared memory chunk by chunk.
// Its cost is the time for which the memory bus stands idle, so it keeps its rings full, and lets
// its successor fill its own just as it runs out of weights to ask for.
#pragma once

#include <cstddef>

#include "contrib/kernels/device_math.cuh"
#include "contrib/kernels/matmul/arguments.h"
#include "contrib/kernels/matmul/instructions.cuh"
#include "contrib/kernels/matmul/streaming_epilogue.cuh"
#include "contrib/kernels/matmul/streaming_rings.cuh"

namespace byoblas::kernels::matmul {

// A warp's products. Consecutive ones go to different sums, and so do not wait for each other.
template <typename T, int kGroups>
class StreamingSums {
 public:
  __device__ void Add(const auto& weights, const auto& tokens, int stage) {
#pragma unroll
    for (int step = 0; step < kMmaSteps; step += 2) {
      const uint4 even = weights.Fragment(stage, step);
      const uint4 odd = weights.Fragment(stage, step + 1);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const uint4 both = tokens.Fragments(stage, group, step);
        MultiplyAdd<T>(sums_[group], even, {both.x, both.y});
        MultiplyAdd<T>(sums_[kGroups == 1 ? 1 : group], odd, {both.z, both.w});
      }
    }
  }

  __device__ void HandTo(const StreamingReduction& reduction) const {
    if constexpr (kGroups == 1) {
      reduction.Gather<1>({sums_[0] + sums_[1]});
    } else {
      reduction.Gather<2>(sums_);
    }
  }

 private:
  float4 sums_[2] = {};
};

template <typename T, bool kDepthInner, bool kAligned, int kGroups>
__device__ void RunStreaming(const Arguments& args) {
  extern __shared__ __align__(128) std::byte dynamic_memory[];
  const Shared memory = SharedAddress(dynamic_memory);
  const Pipeline& pipeline = args.pipeline;

  // The predecessor may still be running, so this part reads stable weights and nothing else.
  if (args.share.eager) AllowSuccessor();
  const StreamingPlace place(args);
  const WeightRing<kDepthInner, kAligned> weights(args, place, memory);
  const auto fill_weights = [&] {
#pragma unroll 1
    for (int chunk = 0; chunk < pipeline.stages; ++chunk) weights.Fill(chunk, chunk);
  };
  if (args.stable) {
    fill_weights();
  } else {
#pragma unroll 1
    for (int chunk = 0; chunk < pipeline.prefetches; ++chunk) weights.Prefetch(chunk);
  }
  const TokenRing<kAligned, kGroups> tokens(args, place, memory);
  StreamingEpilogue<T> epilogue(args, place, memory);
  const StreamingReduction reduction(pipeline, place, memory);

  WaitForPredecessor();
  if (pipeline.release_chunk < 0) AllowSuccessor();
  tokens.Fill(0, 0, pipeline.stages);
  if (!args.stable) fill_weights();
  CommitCopies();
  epilogue.Load();
  AwaitCopies(0);
  __syncthreads();

  StreamingSums<T, kGroups> sums;
  int chunk = 0;
  int stage = 0;
#pragma unroll 1
  do {
    sums.Add(weights, tokens, stage);
    if (chunk == pipeline.release_chunk) AllowSuccessor();
    if (pipeline.stages < pipeline.chunks) {
      // One barrier says both that the next stage has arrived and that all warps have left this.
      AwaitCopies(pipeline.stages - 2);
      __syncthreads();
      if (const int later = chunk + pipeline.stages; later < pipeline.chunks) {
        weights.Fill(stage, later);
        tokens.Fill(stage, later, 1);
      }
      CommitCopies();
    }
    stage = stage + 1 < pipeline.stages ? stage + 1 : 0;
  } while (++chunk < pipeline.chunks);
  sums.HandTo(reduction);
  epilogue.Finish();
}

}  // namespace byoblas::kernels::matmul
