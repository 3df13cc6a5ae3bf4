// Turns a run of stored codes into wgmma's left-hand side, in registers.
#pragma once

#include "kernels/common/decode.cuh"
#include "kernels/common/shared_memory.cuh"
#include "kernels/hopper/block_scales.cuh"

namespace byoblas::kernels::hopper {

// What a loop is compiled for.
struct Form {
  Codes codes;
  bool in_pairs = false;  // One instruction scales two values. Otherwise they go through f32.
  bool coarse = false;    // A turn's runs all have one scale.
};

// The input lies in shared memory in its own order, so a lane must have the codes that wgmma
// expects of it: two neighbours from each eight. Each value is rounded once, from its exact
// product with the scale.
template <typename T, Form kForm>
class Decoder {
 public:
  static constexpr Codes kCodes = kForm.codes;
  static constexpr int kRunBytes = kRunK * BitsOf(kCodes) / 8;
  // What the sums must be multiplied by.
  static constexpr float kGrowth = kForm.in_pairs ? Integers<T>::kGrowth : 1;

  __device__ static BlockScales::Turn Request(BlockScales& scales) {
    return scales.Request<kForm.in_pairs, IsInteger(kCodes)>();
  }

  // For one turn.
  __device__ Decoder(const Coding& coding, const BlockScales::Turn& bits) : coding_(coding) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint32_t flip = kCodes == Codes::kInteger8 ? coding.flip & 0xff : 0;
      const uint32_t zero = coding.has_zeros ? bits[i].zero ^ flip : coding.zero_point;
      offsets_[i] = Ints::Offsets(zero);
      if (kCodes == Codes::kInteger4)
        offsets_[i] = Ints::template AtBit4</*kBoth=*/false>(offsets_[i]);
      scales_[i] = kForm.in_pairs ? bits[i].half * kBothHalves
                                  : __float_as_uint(bits[i].Scale(coding.scale_type) *
                                                    (IsInteger(kCodes) ? Ints::kGrowth : 1));
    }
  }

  // A word for each eight codes of a run, given the swizzled address of its first vector.
  __device__ static uint4 Read(Shared codes) {
    if constexpr (BitsOf(kCodes) == 4) return At<uint4>(codes);
    const auto own = [](Shared eight) -> uint32_t {
      return At<uint16_t>(eight + threadIdx.x % 4 * 2);
    };
    return {own(codes), own(codes + 8), own(codes ^ 16), own((codes ^ 16) + 8)};
  }

  // The pairs for one of the thread's rows, from what Read gave. `run` counts within the turn.
  __device__ uint4 Decode(int row, int run, uint4 words) const {
    const auto of_run = [&](uint32_t own) {
      return kForm.coarse ? own : __shfl_sync(~0u, own, run, kTurnRuns);
    };
    const uint32_t offsets = IsInteger(kCodes) ? of_run(offsets_[row]) : 0;
    const uint32_t scale = of_run(scales_[row]);
    const auto decode = [&](uint32_t word) {
      const uint32_t pair = BitsOf(kCodes) == 4 ? FromByte(word, threadIdx.x % 4, offsets)
                                                : FromTwoBytes(word, offsets);
      if constexpr (kForm.in_pairs) return FmaPairs<T>(pair, scale);
      const auto [x, y] = Unpack<std::conditional_t<IsInteger(kCodes), T, __half>>(pair);
      return Pack<T>({x * __uint_as_float(scale), y * __uint_as_float(scale)});
    };
    return {decode(words.x), decode(words.y), decode(words.z), decode(words.w)};
  }

 private:
  using Ints = Integers<T>;

  __device__ uint32_t FromByte(uint32_t word, int byte, uint32_t offsets) const {
    const uint32_t in_both_halves = __byte_perm(word, 0, 0x4040 + byte * 0x0101);
    if constexpr (kCodes == Codes::kInteger4) {
      return Ints::template FromNibbles<0, 4>(in_both_halves, coding_.flip, offsets);
    } else {
      return FromE2M1<__half>(__byte_perm(in_both_halves, in_both_halves >> 4, 0x7610));
    }
  }

  __device__ uint32_t FromTwoBytes(uint32_t bytes, uint32_t offsets) const {
    if constexpr (kCodes == Codes::kInteger8) {
      return Ints::template FromBytes<0>(bytes ^ coding_.flip, offsets);
    } else {
      return FromFp8<kCodes, 0>(bytes);
    }
  }

  const Coding& coding_;
  // For each row, in the run that this lane fetched. A scale is a pair, or an f32.
  uint32_t offsets_[2];
  uint32_t scales_[2];
};

}  // namespace byoblas::kernels::hopper
