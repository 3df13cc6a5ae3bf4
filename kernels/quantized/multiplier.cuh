// What a warp does: it multiplies each of its units by its chunk of the input.
//
// The tensor cores get the codes less their zeros, which is exact. A scale multiplies the f32 sums
// of its group, which takes a fraction of the instructions that scaling each weight would.
#pragma once

#include "kernels/common/decode.cuh"
#include "kernels/common/mma.cuh"
#include "kernels/common/pdl.cuh"
#include "kernels/quantized/input.cuh"
#include "kernels/quantized/ring.cuh"
#include "kernels/quantized/staged_table.cuh"

namespace byoblas::kernels::quantized {

// What a kernel is compiled for.
struct Variant {
  Codes codes;
  // In a regular variant, each row has a scale of the input's type for every so many codes, and k
  // is a whole number of chunks. One load then fetches all of a row's scales for a unit. 0
  // otherwise.
  int group = 0;
  bool zeros = false;  // Whether a regular variant has them. The others ask at run time.
};

template <typename T, Variant kVariant, int kGroups>
class Multiplier {
 public:
  static constexpr Codes kCodes = kVariant.codes;
  static constexpr int kBits = BitsOf(kCodes);
  static constexpr float kGrowth = IsInteger(kCodes) ? Integers<T>::kGrowth : 1;
  using InputRows = Input<kBits, kGroups>;

  __device__ Multiplier(const Arguments& args, const Place& place)
      : args_(args),
        place_(place),
        ring_(args, place),
        scales_(args, place, args.scales, &Tables::scales),
        zeros_(args, place, args.zeros, &Tables::zeros),
        rows_(KeepInRegister(args.m - place.lane % 4 * 2)),
        sums_(KeepInRegister(place.memory + args.sums_offset + place.lane / 4 * int{sizeof(float)} +
                             (place.warp * args.m + place.lane % 4 * 2) * args.sum_pitch)) {}

  // The tables end one group of copies, and kStages more follow it.
  __device__ void RequestWeights() {
    scales_.Request();
    if (HasZeros()) zeros_.Request();
    CommitCopies();
    ring_.Fill();
  }

  __device__ void PrefetchWeights() const {
    Ring::Prefetch(args_, place_);
    scales_.Prefetch();
    if (HasZeros()) zeros_.Prefetch();
  }

  // Before griddepcontrol.wait, where it costs nothing.
  __device__ void ClearSums() const {
    const int bytes = args_.m * args_.sum_pitch;
#pragma unroll 1
    for (int byte = place_.lane * kVectorBytes; byte < bytes; byte += kWarpSize * kVectorBytes) {
      At<float4>(place_.memory + args_.sums_offset + place_.warp * bytes + byte) = {};
    }
  }

  // Leaves the warp's sums in shared memory.
  __device__ void Run(InputRows& input) {
    const Coding& coding = args_.coding;
    int until_trigger = args_.trigger_unit;
#pragma unroll 1
    for (int run = place_.warp * kChunkRuns; run <= coding.last_run;
         run += args_.warps * kChunkRuns) {
      const typename InputRows::Chunk x = input.Take();
      // Past the end of k, the sums are 0, and the last scale serves.
      Groups groups;
#pragma unroll
      for (int i = 0; i < kScales; ++i)
        groups[i] = min(run + i, coding.last_run) >> coding.run_shift;
#pragma unroll 1
      for (int tile = 0; tile < place_.tiles; ++tile) {
        ring_.AwaitUnit();
        Unit unit;
#pragma unroll
        for (int i = 0; i < kChunkVectors / 2; ++i) unit[i] = ring_.Read(2 * i);
        Scales scales;
        if constexpr (kIsRegular) {
          LoadRegularScales(tile, groups[0], scales);
        } else {
          LoadScales(tile, groups, scales);
        }
        float4 totals[kGroups] = {};
        ForEachTotal(tile, totals, [](float& total, float& kept) { total = kept; });
        ring_.Advance();
        MultiplyUnit(unit, scales, x, totals);
        ForEachTotal(tile, totals, [](float& total, float& kept) { kept = total; });
        if (--until_trigger == 0) GriddepcontrolLaunchDependents();
      }
    }
    GriddepcontrolLaunchDependents();
  }

 private:
  static constexpr int kVectorK = 8 * kVectorBytes / kBits;
  static constexpr int kChunkRuns = kChunkVectors * kVectorK / kRunK;
  static constexpr bool kIsRegular = kVariant.group > 0;
  // Sums are scaled after so many.
  static constexpr int kScaledVectors = (kIsRegular ? kVariant.group : kRunK) / kVectorK;
  static constexpr int kScales = kChunkVectors / kScaledVectors;

  using Table = StagedTable<kIsRegular>;
  using Groups = int[kScales];
  using Unit = uint4[kChunkVectors / 2];

  // For a unit, and for the lane's row in each half.
  struct Scales {
    float of[kScales][2];
    uint32_t zeros[kScales][2];  // Unless there are none.
  };

  __device__ bool HasZeros() const {
    return kIsRegular ? kVariant.zeros : IsInteger(kCodes) && args_.coding.has_zeros;
  }

  // Visits those of the lane's sums for a tile whose rows the input has.
  __device__ void ForEachTotal(int tile, float4 (&totals)[kGroups], auto visit) const {
    const Shared at = sums_ + tile * 2 * kHalfRows * int{sizeof(float)};
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      float* even = &At<float>(at + group * kHalfRows * args_.sum_pitch);
      float* odd = &At<float>(at + (group * kHalfRows + 1) * args_.sum_pitch);
      auto& [x, y, z, w] = totals[group];
      if (group * kHalfRows < rows_) visit(x, even[0]), visit(z, even[kHalfRows]);
      if (group * kHalfRows + 1 < rows_) visit(y, odd[0]), visit(w, odd[kHalfRows]);
    }
  }

  __device__ void LoadRegularScales(int tile, int first_group, Scales& scales) const {
    using Pairs = std::conditional_t<kScales == 8, uint4, uint32_t>;
    using Bytes = std::conditional_t<kScales == 8, uint2, uint16_t>;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto pairs = __builtin_bit_cast(
          Words<kScales / 2>, At<Pairs>(scales_.RowIn(half, tile) + first_group * kElementBytes));
#pragma unroll
      for (int i = 0; i < kScales; ++i) {
        const float2 pair = Unpack<T>(pairs.of[i / 2]);
        scales.of[i][half] = i % 2 == 0 ? pair.x : pair.y;
      }
      if constexpr (kVariant.zeros) {
        const auto bytes = __builtin_bit_cast(std::array<uint8_t, kScales>,
                                              At<Bytes>(zeros_.RowIn(half, tile) + first_group));
#pragma unroll
        for (int i = 0; i < kScales; ++i) scales.zeros[i][half] = bytes[i];
      }
    }
  }

  __device__ void LoadScales(int tile, const Groups& groups, Scales& scales) const {
    const Coding& coding = args_.coding;
    const auto for_each = [&](const Table& table, int bytes, auto visit) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
#pragma unroll
        for (int i = 0; i < kScales; ++i)
          visit(i, half, table.RowIn(half, tile) + groups[i] * bytes);
      }
    };
#pragma unroll
    for (auto& zeros : scales.zeros) zeros[0] = zeros[1] = coding.zero_point;
    if (HasZeros()) {
      for_each(zeros_, 1, [&](int i, int half, Shared at) {
        scales.zeros[i][half] = At<uint8_t>(at) ^ (kBits == 8 ? coding.flip & 0xff : 0);
      });
    }
    const auto load = [&]<typename Scale>(Scale) {
      for_each(scales_, sizeof(Scale), [&](int i, int half, Shared at) {
        scales.of[i][half] = static_cast<float>(At<Scale>(at));
      });
    };
    if (coding.scale_type == DType::kF16) return load(__half());
    if (coding.scale_type == DType::kBF16) return load(__nv_bfloat16());
    if (coding.scale_type == DType::kF32) return load(float());
    load(runtime::Float8E8M0());
  }

  // The unit's first and second half along k take turns, so that no mma waits for the one before.
  __device__ void MultiplyUnit(const Unit& unit, const Scales& scales,
                               const typename InputRows::Chunk& x,
                               float4 (&totals)[kGroups]) const {
    float4 sums[2][kGroups] = {};
#pragma unroll
    for (int step = 0; step < kChunkVectors; ++step) {
      const int vector = step / 2 + step % 2 * kChunkVectors / 2;
      const int i = vector / kScaledVectors;
      const auto [w0, w1, w2, w3] = unit[vector / 2];
      MultiplyVector(Decode(vector % 2 == 0 ? w0 : w2, scales.zeros[i][0]),
                     Decode(vector % 2 == 0 ? w1 : w3, scales.zeros[i][1]), x, vector,
                     sums[step % 2]);
      if ((vector + 1) % kScaledVectors != 0) continue;
      const auto [low, high] = scales.of[i];
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        totals[group] = totals[group] + sums[step % 2][group] * float4{low, low, high, high};
        sums[step % 2][group] = {};
      }
    }
  }

  // In the order in which Input pairs the elements.
  __device__ Words<InputRows::kWords> Decode(uint32_t word, uint32_t zero) const {
    using Ints = Integers<T>;
    const uint32_t flip = kVariant.zeros ? 0 : args_.coding.flip;
    if constexpr (kCodes == Codes::kInteger4) {
      constexpr bool kIsConstant = kIsRegular && !kVariant.zeros;
      const uint32_t even = kIsConstant ? offsets_ : Ints::Offsets(zero);
      const uint32_t odd = Ints::AtBit4(even);
      return {Ints::template FromNibbles<0, 0>(word, flip, even),
              Ints::template FromNibbles<4, 4>(word, flip, odd),
              Ints::template FromNibbles<0, 0>(word >> 8, flip, even),
              Ints::template FromNibbles<4, 4>(word >> 8, flip, odd)};
    } else if constexpr (kCodes == Codes::kE2M1) {
      return {FromE2M1<T>(word), FromE2M1<T>(word >> 4), FromE2M1<T>(word >> 8),
              FromE2M1<T>(word >> 12)};
    } else if constexpr (kCodes == Codes::kInteger8) {
      const uint32_t offsets = Ints::Offsets(zero);
      return {Ints::template FromBytes<0>(word ^ flip, offsets),
              Ints::template FromBytes<1>(word ^ flip, offsets)};
    } else {
      const auto in_type = [](uint32_t pair) {
        return kIsF16<T> ? pair : Pack<T>(Unpack<__half>(pair));
      };
      return {in_type(FromFp8<kCodes, 0>(word)), in_type(FromFp8<kCodes, 1>(word))};
    }
  }

  __device__ static void MultiplyVector(Words<InputRows::kWords> low, Words<InputRows::kWords> high,
                                        const typename InputRows::Chunk& x, int vector,
                                        float4 (&sums)[kGroups]) {
#pragma unroll
    for (int i = 0; i < InputRows::kWords; i += 2) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const auto& pairs = x.of[group][vector].of;
        MultiplyAdd<T>(sums[group], {low.of[i], high.of[i], low.of[i + 1], high.of[i + 1]},
                       {pairs[i], pairs[i + 1]});
      }
    }
  }

  const Arguments& args_;
  const Place& place_;
  Ring ring_;
  Table scales_;
  Table zeros_;
  int rows_;  // Of the input, from the first for which the lane has sums.
  Shared sums_;
  uint32_t offsets_ = KeepInRegister(Integers<T>::Offsets(args_.coding.zero_point));
};

}  // namespace byoblas::kernels::quantized
