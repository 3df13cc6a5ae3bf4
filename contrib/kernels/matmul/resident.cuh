// The kernel for small matrices, whose weights all fit in registers. Its cost is the latency from
// the predecessor's end to its own, so every address is worked out before the wait, and what
// follows is straight code.
#pragma once

#include <type_traits>

#include "contrib/kernels/device_math.cuh"
#include "contrib/kernels/matmul/arguments.h"
#include "contrib/kernels/matmul/instructions.cuh"
#include "contrib/kernels/matmul/resident_epilogue.cuh"
#include "contrib/kernels/matmul/resident_factors.cuh"
#include "contrib/kernels/matmul/resident_norm.cuh"

namespace byoblas::kernels::matmul {

template <typename T, bool kDepthInner, int kTiles, int kSteps, int kGroups, bool kNorm>
__device__ void RunResident(const Arguments& args) {
  using Weights = ResidentWeights<kDepthInner, kTiles, kSteps>;
  using Norm = std::conditional_t<kNorm, ResidentNorm<T, kGroups, kSteps>, NoNorm>;
  using Epilogue = ResidentEpilogue<T, kTiles * kTileFeatures, kGroups>;
  __shared__ float warp_sums[kResidentWarps][Epilogue::kWarpBytes / kSumBytes];

  // The predecessor may still be running, so this part reads stable operands and nothing else.
  if (args.share.eager) AllowSuccessor();
  // Pairing steps takes registers, and a norm of two groups has none to spare.
  const ResidentPlace place(args, kSteps, kNorm && kGroups == 2 ? 0 : kSteps / 2);
  Weights weights(args, place);
  args.stable ? weights.Load() : weights.Prefetch();
  const bool loaded = Pinned(int{args.stable}) != 0;
  const Shared own_sums =
      Pinned(SharedAddress(warp_sums[place.warp]) + place.lane % 4 * 2 * Epilogue::kRowBytes +
             Weights::Feature(place.row, 0) * kSumBytes);
  ResidentTokens<kGroups, kSteps> tokens(args, place);
  Norm norm(args, place);
  Epilogue epilogue(args, place, SharedAddress(warp_sums));

  // A wait of their own keeps these loads ahead of the others, which they would otherwise wait for.
  if (!loaded) {
    WaitForPredecessor();
    AllowSuccessor();
    weights.Load();
  }
  WaitForPredecessor();
  AllowSuccessor();
  tokens.Load();
  norm.Load();
  epilogue.Load();
  norm.Apply(tokens);

#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      float4 sums{};
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const Piece& piece = tokens.pieces[group][step];
        MultiplyAdd<T>(sums, weights.Fragment(step, tile, 0), {piece.of[0], piece.of[1]});
        MultiplyAdd<T>(sums, weights.Fragment(step, tile, 1), {piece.of[2], piece.of[3]});
      }
      const auto own = [&](int token, int row) -> float& {
        return At<float>(own_sums + (group * kGroupTokens + token) * Epilogue::kRowBytes +
                         Weights::Feature(0, 2 * tile + row) * kSumBytes);
      };
      own(0, 0) = sums.x;
      own(1, 0) = sums.y;
      own(0, 1) = sums.z;
      own(1, 1) = sums.w;
    }
  }
  __syncthreads();
  epilogue.Finish();
}

}  // namespace byoblas::kernels::matmul
