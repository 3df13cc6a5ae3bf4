// Element types. Device code includes this header too, so it depends on nothing.
#pragma once

#include <cstdint>

namespace byoblas::runtime {

enum class DType : uint8_t { kF64, kF32, kF16, kBF16, kE4M3, kE5M2, kI8, kI32 };

constexpr int SizeOf(DType type) {
  switch (type) {
    case DType::kF64:
      return 8;
    case DType::kF32:
    case DType::kI32:
      return 4;
    case DType::kF16:
    case DType::kBF16:
      return 2;
    default:
      return 1;
  }
}

constexpr bool IsInteger(DType type) { return type == DType::kI8 || type == DType::kI32; }
constexpr bool IsFp8(DType type) { return type == DType::kE4M3 || type == DType::kE5M2; }
constexpr bool IsHalf(DType type) { return type == DType::kF16 || type == DType::kBF16; }

// Whether f32 cannot hold every value of the type.
constexpr bool NeedsF64(DType type) { return type == DType::kF64 || type == DType::kI32; }

// Whether fusion must round a value to the type, where it may let wider floats keep more bits.
constexpr bool AlwaysRounds(DType type) { return IsInteger(type) || IsFp8(type); }

// The type in which products of `operand`s are summed.
constexpr DType AccumulatorOf(DType operand) {
  if (IsInteger(operand)) return DType::kI32;
  return operand == DType::kF64 ? DType::kF64 : DType::kF32;
}

enum class Activation : uint8_t { kNone, kRelu, kGelu, kGeluTanh, kSilu };

enum class NormKind : uint8_t { kRms, kLayer };

}  // namespace byoblas::runtime
