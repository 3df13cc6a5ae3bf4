// Turns the codes of a Coding into pairs of f16 or bf16, exactly, for sm_80 and later. A pair is a
// word, with its first value in the low half.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "kernels/common/coding.h"
#include "kernels/common/elements.cuh"

namespace byoblas::kernels {

template <typename T>
inline constexpr bool kIsF16 = std::is_same_v<T, __half>;

inline constexpr uint32_t kBothHalves = 0x00010001;
inline constexpr uint32_t kBothSigns = 0x80008000;  // Also -0, whose addition changes nothing.

// a * b + c in each half, rounded once.
template <typename T>
__device__ uint32_t FmaPairs(uint32_t a, uint32_t b, uint32_t c = kBothSigns) {
  if constexpr (kIsF16<T>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
}

// (bits & mask) ^ flip, which the compiler would make two instructions of.
__device__ inline uint32_t MaskAndFlip(uint32_t bits, uint32_t mask, uint32_t flip) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(flip));
  return bits;
}

template <typename T>
constexpr uint32_t PowersOfTwo(int low, int high) {
  const auto bits = [](int exponent) -> uint32_t {
    return kIsF16<T> ? (exponent + 15) << 10 : (exponent + 127) << 7;
  };
  return bits(low) | bits(high) << 16;
}

// A byte at the low end of a half is a float that grows in even steps: in f16 once the exponent of
// 1024 is set above it, and in bf16 as it stands, from the subnormal numbers on. One FMA then
// scales it and takes the zero away.
//
// No bf16 is large enough to scale a subnormal number all the way, so those values come out too
// small, and their products must be multiplied by kGrowth.
template <typename T>
struct Integers {
  static constexpr float kGrowth = kIsF16<T> ? 1 : 64;
  static constexpr uint32_t kExponents = kIsF16<T> ? PowersOfTwo<T>(10, 10) : 0;

  // In all that follows, the two codes begin at bits kLow and kHigh of their halves: 0 or 4.
  template <int kLow, int kHigh>
  static constexpr uint32_t kFactors =
      PowersOfTwo<T>((kIsF16<T> ? 0 : 127) - kLow, (kIsF16<T> ? 0 : 127) - kHigh);

  // What the functions below take for a zero that is this byte, flipped, and codes at bit 0.
  __device__ static uint32_t Offsets(uint32_t zero) {
    if constexpr (kIsF16<T>) return zero * kBothHalves + (kExponents | kBothSigns);
    return FmaPairs<T>(zero * kBothHalves, kFactors<0, 0> | kBothSigns);
  }

  // The same for codes at bit 4, in both halves or only in the upper. Such a code keeps only a
  // sixteenth of the 1024.
  template <bool kBoth = true>
  __device__ static uint32_t AtBit4(uint32_t offsets) {
    constexpr uint32_t k960 = 0x6380;
    return kIsF16<T> ? FmaPairs<T>(offsets, PowersOfTwo<T>(0, 0), k960 << 16 | (kBoth ? k960 : 0))
                     : offsets;
  }

  template <int kLow, int kHigh>
  __device__ static uint32_t FromNibbles(uint32_t bits, uint32_t flip, uint32_t offsets) {
    constexpr uint32_t kMask = 0xf << kLow | 0xf0000 << kHigh;
    return FmaPairs<T>(MaskAndFlip(bits, kMask, (flip & kMask) | kExponents), kFactors<kLow, kHigh>,
                       offsets);
  }

  // From the two bytes in half kHalf of a word that has been flipped.
  template <int kHalf>
  __device__ static uint32_t FromBytes(uint32_t word, uint32_t offsets) {
    const uint32_t bits = __byte_perm(word, kExponents, kHalf == 0 ? 0x5150 : 0x5352);
    return FmaPairs<T>(bits, kFactors<0, 0>, offsets);
  }
};

// From the nibbles at the low ends of the halves. In the places of a float's lowest exponent bits
// and top mantissa bit, a code has its value but for the difference of the biases.
template <typename T>
__device__ uint32_t FromE2M1(uint32_t bits) {
  constexpr int kShift = kIsF16<T> ? 9 : 6;
  constexpr int kBiases = kIsF16<T> ? 14 : 126;
  const uint32_t small =
      MaskAndFlip(bits << kShift, 7 * kBothHalves << kShift, bits << 12 & kBothSigns);
  return FmaPairs<T>(small, PowersOfTwo<T>(kBiases, kBiases));
}

// From the two bytes in half kHalf of a word, to f16.
template <Codes kCodes, int kHalf>
__device__ uint32_t FromFp8(uint32_t word) {
  // An e5m2 is the upper byte of an f16.
  const uint32_t upper = __byte_perm(word, 0, kHalf == 0 ? 0x1404 : 0x3424);
  if constexpr (kCodes == Codes::kE5M2) return upper;
#if __CUDA_ARCH__ >= 890
  uint32_t pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<uint16_t>(word >> 16 * kHalf)));
  return pair;
#else
  // The f16 has one more bit of exponent, into which only a NaN's all ones carry.
  const uint32_t size = upper >> 1 & 0x3f803f80;
  const uint32_t nan = (size + 0x00800080) & 0x40004000;
  return FmaPairs<__half>(size | nan | (upper & kBothSigns), PowersOfTwo<__half>(8, 8));
#endif
}

}  // namespace byoblas::kernels
