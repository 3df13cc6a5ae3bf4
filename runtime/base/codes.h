// The codes in which a quantised weight is stored, and their values. Device code includes this
// header too, so it depends on nothing.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

namespace byoblas::runtime {

enum class CodeFormat : uint8_t { kUint4, kInt4, kUint8, kInt8, kE2M1, kE4M3, kE5M2 };

// As graphs and tuning files spell them, in the order of the enum.
inline constexpr std::array kCodeFormatNames = {"uint4", "int4", "uint8", "int8",
                                                "e2m1",  "e4m3", "e5m2"};

constexpr const char* NameOf(CodeFormat format) {
  return kCodeFormatNames[static_cast<int>(format)];
}

constexpr int BitsOf(CodeFormat format) {
  using enum CodeFormat;
  return format == kUint4 || format == kInt4 || format == kE2M1 ? 4 : 8;
}

constexpr bool IsInteger(CodeFormat format) { return format < CodeFormat::kE2M1; }

constexpr bool IsSignedInteger(CodeFormat format) {
  return format == CodeFormat::kInt4 || format == CodeFormat::kInt8;
}

// integer - bias, by way of the low bits of 2^23. A GPU converts integers at an eighth of that
// rate.
constexpr float ValueOfSmall(uint32_t integer, float bias) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(0x1p23F) | integer) - (0x1p23F + bias);
}

// A float of a sign, kExponent bits and kMantissa bits, whose top exponent is not special.
template <int kExponent, int kMantissa>
constexpr float FiniteValueOf(uint32_t code) {
  constexpr uint32_t kSign = 1U << (kExponent + kMantissa);
  constexpr uint32_t kBias = (1U << (kExponent - 1)) - 1;
  constexpr float kLeast = std::bit_cast<float>((128 - kBias - kMantissa) << 23);
  const uint32_t rest = code & (kSign - 1);
  const float size = rest < 1U << kMantissa
                         ? ValueOfSmall(rest, 0) * kLeast
                         : std::bit_cast<float>((rest << (23 - kMantissa)) + ((127 - kBias) << 23));
  return (code & kSign) != 0 ? -size : size;
}

// The value of the code in the lowest bits of `bits`.
constexpr float ValueOfCode(CodeFormat format, uint32_t bits) {
  using Limits = std::numeric_limits<float>;
  const uint32_t unsigned_byte = bits & 0x7f;
  switch (format) {
    case CodeFormat::kUint4:
      return ValueOfSmall(bits & 0xf, 0);
    case CodeFormat::kInt4:
      return ValueOfSmall((bits & 0xf) ^ 8, 8);
    case CodeFormat::kUint8:
      return ValueOfSmall(bits & 0xff, 0);
    case CodeFormat::kInt8:
      return ValueOfSmall((bits & 0xff) ^ 128, 128);
    case CodeFormat::kE2M1:
      return FiniteValueOf<2, 1>(bits);
    case CodeFormat::kE4M3:
      return unsigned_byte == 0x7f ? Limits::quiet_NaN() : FiniteValueOf<4, 3>(bits);
    case CodeFormat::kE5M2:
      if (unsigned_byte < 0x7c) return FiniteValueOf<5, 2>(bits);
      return FiniteValueOf<5, 2>(bits) *
             (unsigned_byte == 0x7c ? Limits::infinity() : Limits::quiet_NaN());
  }
  __builtin_unreachable();
}

// A scale that is only an exponent: 2^(bits - 127), or NaN.
struct Float8E8M0 {
  constexpr explicit operator float() const {
    // The top bit of the mantissa makes the least value, which is subnormal, and NaN.
    const uint32_t top = bits == 0 || bits == 0xff ? 1U << 22 : 0;
    return std::bit_cast<float>(uint32_t{bits} << 23 | top);
  }

  uint8_t bits;
};

}  // namespace byoblas::runtime
