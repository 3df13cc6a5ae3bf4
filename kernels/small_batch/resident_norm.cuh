// The norm before a matmul. Every block normalises its own rows of the input, and holds their whole
// k.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/common/cp_async.cuh"
#include "kernels/common/elements.cuh"
#include "kernels/common/enumerators.cuh"
#include "kernels/common/global_memory.cuh"
#include "kernels/common/norm_overflow.cuh"
#include "kernels/common/registers.cuh"
#include "kernels/common/shared_memory.cuh"
#include "kernels/small_batch/arguments.h"
#include "kernels/small_batch/operands.cuh"
#include "kernels/small_batch/resident_factors.cuh"

namespace byoblas::kernels::small_batch {

template <typename T, int kGroups, int kSteps>
class ResidentNorm {
 public:
  using Input = ResidentInput<kGroups, kSteps>;

  __device__ ResidentNorm(const Arguments& args, const ResidentPlace& place) {
    // A copy to shared memory that is not aligned as its source is becomes many requests to L2.
    __shared__ __align__(128) uint4 parameters[2][kVectors];
    __shared__ float4 moments[kGroups * kGroupM][kResidentWarps / 2];
    parameters_ = KeepInRegister(SharedAddress(&parameters[0][place.k / kVectorElements]));
    moments_ = KeepInRegister(SharedAddress(moments[place.row]));
    own_moments_ = KeepInRegister(moments_ + place.warp * int{sizeof(float2)});
    static_assert(CountEnumerators<runtime::NormKind>() == 2, "a new NormKind needs a case here");
    centred_ = KeepInRegister(int{args.norm.kind == runtime::NormKind::kLayer}) != 0;
    epsilon_ = KeepInRegister(args.norm.epsilon);
    weight_base_ = args.norm.weight_base;
    inverse_k_ = KeepInRegister(args.norm.inverse_k);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int m = min(group * kGroupM + place.row, place.rows - 1);
      first_elements_[group] = KeepInRegister(InputAt(args, place, m, 0));
    }

    // Half of the threads bring a vector of the weight each, and the others one of the bias.
    const int vector = threadIdx.x % kVectors;
    const bool is_bias = threadIdx.x >= kVectors;
    const bool inside = vector * kVectorElements < args.k;
    const std::byte* row = is_bias ? args.norm.bias : args.norm.weight;
    copies_ = KeepInRegister(int{inside && row != nullptr}) != 0;
    from_ = KeepInRegister(row + vector * kVectorBytes);
    to_ = KeepInRegister(SharedAddress(&parameters[is_bias][vector]));
    if (copies_ && args.norm.stable) {
      CopyAsync<Reuse::kOften>(to_, from_, true);
      copies_ = false;
    } else if (copies_) {
      PrefetchToL2(from_);
    } else {
      // Factors and terms of zero past k keep the input's padding zero.
      const float value = is_bias ? 0 : inside ? 1 : -weight_base_;
      const uint32_t word = Pack<T>({value, value});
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

  __device__ void Apply(Input& input) {
    AwaitMoments(input);
    Statistics statistics[kGroups];
    bool finite = true;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      statistics[group] = StatisticsOf(group, epsilon_);
      finite = finite && isfinite(statistics[group].power);
    }
    // No sum of f16 values can overflow. Every warp has every row, so all of them decide alike.
    if (std::is_same_v<T, __nv_bfloat16> && !__all_sync(~0u, finite)) [[unlikely]] {
      ShrinkWhatOverflowed(input, statistics);
    }
#pragma unroll
    for (int group = 0; group < kGroups; ++group) Rescale(input, group, statistics[group]);
  }

 private:
  static constexpr int kVectors = kResidentWarps * kWarpSize / 2;
  static constexpr int kGroupBytes = kGroupM * kResidentWarps * sizeof(float2);
  static_assert(kSteps * kStepK <= kVectors * kVectorElements);

  struct Statistics {
    float drift;  // From the pivot to the mean.
    float power;  // The mean square about the mean, plus epsilon.
  };

  // Left alone, the compiler keeps the floats of the first pass, for which there are no registers.
  __device__ static float2 UnpackAgain(uint32_t word) {
    asm volatile("" : "+r"(word));
    return Unpack<T>(word);
  }

  // Padding is zero, and has no pivot taken from it.
  __device__ float OriginOf(const Input& input, int group, int step) const {
    return input.Has(group, step) ? Unpack<T>(pivots_[group]).x : 0;
  }

  __device__ void AwaitMoments(const Input& input) const {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) ShareMoments(input, group);
    AwaitCopies<0>();
    __syncthreads();
  }

  // Moments about one of the row's own elements take one pass, and a large mean does no harm.
  __device__ void ShareMoments(const Input& input, int group) const {
    float2 sum{};
    float2 squares{};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const float origin = OriginOf(input, group, step);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float2 x = Unpack<T>(input.vectors[group][step].of[i]);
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

  __device__ Statistics StatisticsOf(int group, float epsilon) const {
    const float4* warps = &At<float4>(moments_ + group * kGroupBytes);
    const float4 total = (warps[0] + warps[1]) + (warps[2] + warps[3]);
    const float drift = centred_ ? (total.x + total.z) * inverse_k_ : 0;
    return {drift, (total.y + total.w) * inverse_k_ - drift * drift + epsilon};
  }

  __device__ void ShrinkWhatOverflowed(Input& input, Statistics (&statistics)[kGroups]) {
    float epsilons[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const bool finite = isfinite(statistics[group].power);
      const float factor = finite ? 1 : kShrink<float>;
      const auto shrink = [&](uint32_t& word) {
        const float2 x = UnpackAgain(word);
        word = Pack<T>({x.x * factor, x.y * factor});
      };
      epsilons[group] = finite ? epsilon_ : ShrinkEpsilon(epsilon_);
      shrink(pivots_[group]);
#pragma unroll
      for (Vector& vector : input.vectors[group]) {
#pragma unroll
        for (uint32_t& word : vector.of) shrink(word);
      }
    }
    __syncthreads();  // Other warps may have yet to read the first moments.
    AwaitMoments(input);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      statistics[group] = StatisticsOf(group, epsilons[group]);
    }
  }

  // The pivot and the drift are taken away in turn, since their sum would be rounded.
  __device__ void Rescale(Input& input, int group, Statistics statistics) const {
    const float scale = rsqrtf(statistics.power);
    const float shift = statistics.drift * scale;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const float origin = OriginOf(input, group, step);
      const auto rescale = [&](uint32_t& word, uint32_t weights, uint32_t biases) {
        const float2 x = UnpackAgain(word);
        const float2 weight = Unpack<T>(weights);
        const float2 bias = Unpack<T>(biases);
        word = Pack<T>({fmaf(x.x - origin, scale, -shift) * (weight_base_ + weight.x) + bias.x,
                        fmaf(x.y - origin, scale, -shift) * (weight_base_ + weight.y) + bias.y});
      };
      const Shared weights = parameters_ + input.KOffsetOf(step) * kElementBytes;
      const uint4 weight = At<uint4>(weights);
      const uint4 bias = At<uint4>(weights + kVectors * kVectorBytes);
      Vector& vector = input.vectors[group][step];
      rescale(vector.of[0], weight.x, bias.x);
      rescale(vector.of[1], weight.y, bias.y);
      rescale(vector.of[2], weight.z, bias.z);
      rescale(vector.of[3], weight.w, bias.w);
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
  float weight_base_;
  float inverse_k_;
  const std::byte* first_elements_[kGroups];
  uint32_t pivots_[kGroups];
};

struct NoNorm {
  __device__ NoNorm(const Arguments&, const ResidentPlace&) {}
  __device__ void Load() const {}
  __device__ void Apply(const auto&) const {}
};

}  // namespace byoblas::kernels::small_batch
