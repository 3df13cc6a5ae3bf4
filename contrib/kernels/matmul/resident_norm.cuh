// The norm before a matmul. Every block normalises its own tokens, whose whole depth it holds.
#pragma once

#include <cstddef>
#include <cstdint>

#include "contrib/kernels/matmul/arguments.h"
#include "contrib/kernels/matmul/instructions.cuh"
#include "contrib/kernels/matmul/operands.cuh"
#include "contrib/kernels/matmul/resident_factors.cuh"

namespace byoblas::kernels::matmul {

template <typename T, int kGroups, int kSteps>
class ResidentNorm {
 public:
  using Tokens = ResidentTokens<kGroups, kSteps>;

  __device__ ResidentNorm(const Arguments& args, const ResidentPlace& place) {
    // A copy to shared memory that is not aligned as its source is becomes many requests to L2.
    __shared__ __align__(128) uint4 parameters[2][kPieces];
    __shared__ float4 moments[kGroups * kGroupTokens][kResidentWarps / 2];
    parameters_ = Pinned(SharedAddress(&parameters[0][place.depth / kPieceElements]));
    moments_ = Pinned(SharedAddress(moments[place.row]));
    own_moments_ = Pinned(moments_ + place.warp * int{sizeof(float2)});
    centred_ = Pinned(int{args.norm.kind == runtime::NormKind::kLayer}) != 0;
    epsilon_ = Pinned(args.norm.epsilon);
    inverse_depth_ = Pinned(args.norm.inverse_depth);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int token = min(group * kGroupTokens + place.row, place.tokens - 1);
      first_elements_[group] = Pinned(TokenAt(args, place, token, 0));
    }

    // Half of the threads bring a piece of the weight each, and the others a piece of the bias.
    const int piece = threadIdx.x % kPieces;
    const bool is_bias = threadIdx.x >= kPieces;
    const bool inside = piece * kPieceElements < args.k;
    const std::byte* row = is_bias ? args.norm.bias : args.norm.weight;
    copies_ = Pinned(int{inside && row != nullptr}) != 0;
    from_ = Pinned(row + piece * kPieceBytes);
    to_ = Pinned(SharedAddress(&parameters[is_bias][piece]));
    if (copies_ && args.norm.stable) {
      CopyAsync<Reuse::kOften>(to_, from_, true);
      copies_ = false;
    } else if (copies_) {
      PrefetchToL2(from_);
    } else {
      // Zeros past the depth keep the tokens' padding zero.
      const uint32_t word = inside && !is_bias ? Pack<T>({1, 1}) : 0;
      At<uint4>(to_) = {word, word, word, word};
    }
  }

  __device__ void Load() {
    if (copies_) CopyAsync<Reuse::kOften>(to_, from_, true);
    CommitCopies();
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      pivots_[group] = LoadElement(first_elements_[group], centred_);
    }
  }

  __device__ void Apply(Tokens& tokens) const {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) ShareMoments(tokens, group);
    AwaitCopies(0);
    __syncthreads();
#pragma unroll
    for (int group = 0; group < kGroups; ++group) Rescale(tokens, group);
  }

 private:
  static constexpr int kPieces = kResidentWarps * kWarpSize / 2;
  static constexpr int kGroupBytes = kGroupTokens * kResidentWarps * sizeof(float2);
  static_assert(kSteps * kStepDepth <= kPieces * kPieceElements);

  // Moments about one of the token's own elements take one pass, and a large mean does no harm.
  __device__ void ShareMoments(const Tokens& tokens, int group) const {
    float2 sum{};
    float2 squares{};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const float origin = tokens.Has(group, step) ? Unpack<T>(pivots_[group]).x : 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float2 x = Unpack<T>(tokens.pieces[group][step].of[i]);
        const float2 d = {x.x - origin, x.y - origin};
        sum = {sum.x + d.x, sum.y + d.y};
        squares = {squares.x + d.x * d.x, squares.y + d.y * d.y};
      }
    }
    float2 moments = {sum.x + sum.y, squares.x + squares.y};
#pragma unroll
    for (int mask = 1; mask < 4; mask *= 2) {
      moments.x += __shfl_xor_sync(~0u, moments.x, mask);
      moments.y += __shfl_xor_sync(~0u, moments.y, mask);
    }
    if (threadIdx.x % 4 == 0) At<float2>(own_moments_ + group * kGroupBytes) = moments;
  }

  __device__ void Rescale(Tokens& tokens, int group) const {
    const float4* warps = &At<float4>(moments_ + group * kGroupBytes);
    const float4 total = (warps[0] + warps[1]) + (warps[2] + warps[3]);
    const float drift = centred_ ? (total.x + total.z) * inverse_depth_ : 0;
    const float mean = Unpack<T>(pivots_[group]).x + drift;
    const float scale = rsqrtf((total.y + total.w) * inverse_depth_ - drift * drift + epsilon_);
    const auto rescale = [&](uint32_t& word, uint32_t weights, uint32_t biases) {
      const float2 x = Unpack<T>(word);
      const float2 weight = Unpack<T>(weights);
      const float2 bias = Unpack<T>(biases);
      word = Pack<T>(
          {(x.x - mean) * scale * weight.x + bias.x, (x.y - mean) * scale * weight.y + bias.y});
    };
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const Shared weights = parameters_ + tokens.DepthOf(step) * kElementBytes;
      const uint4 weight = At<uint4>(weights);
      const uint4 bias = At<uint4>(weights + kPieces * kPieceBytes);
      Piece& piece = tokens.pieces[group][step];
      rescale(piece.of[0], weight.x, bias.x);
      rescale(piece.of[1], weight.y, bias.y);
      rescale(piece.of[2], weight.z, bias.z);
      rescale(piece.of[3], weight.w, bias.w);
    }
  }

  bool copies_;
  const std::byte* from_;
  Shared to_;
  Shared parameters_;
  Shared moments_;
  Shared own_moments_;
  bool centred_;
  float epsilon_;
  float inverse_depth_;
  const std::byte* first_elements_[kGroups];
  uint32_t pivots_[kGroups];
};

struct NoNorm {
  __device__ NoNorm(const Arguments&, const ResidentPlace&) {}
  __device__ void Load() const {}
  __device__ void Apply(const auto&) const {}
};

}  // namespace byoblas::kernels::matmul
