// The table of element types.
#pragma once

#include <dlpack/dlpack.h>

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/element.h"

namespace byoblas::runtime {

static_assert(DLPACK_MAJOR_VERSION == 1);

struct DTypeTraits {
  std::string_view name;  // In graphs, reports and tuning files.
  DLDataTypeCode code = kDLFloat;
  uint8_t bytes = 0;
  bool fits_f32 = true;       // f32 holds every value of the type.
  std::string_view old_name;  // What earlier releases of TVM wrote in their graphs, if it differs.
};

// The table is a switch, so that a type without a row does not compile. Past the last type, the
// name is empty.
constexpr DTypeTraits TraitsOf(DType type) {
  switch (type) {
    case DType::kF64:
      return {"float64", kDLFloat, 8, /*fits_f32=*/false};
    case DType::kF32:
      return {"float32", kDLFloat, 4};
    case DType::kF16:
      return {"float16", kDLFloat, 2};
    case DType::kBF16:
      return {"bfloat16", kDLBfloat, 2};
    case DType::kE4M3:
      return {"float8_e4m3fn", kDLFloat8_e4m3fn, 1, /*fits_f32=*/true, "e4m3_float8"};
    case DType::kE5M2:
      return {"float8_e5m2", kDLFloat8_e5m2, 1, /*fits_f32=*/true, "e5m2_float8"};
    case DType::kI8:
      return {"int8", kDLInt, 1};
    case DType::kI32:
      return {"int32", kDLInt, 4, /*fits_f32=*/false};
    case DType::kU8:
      return {"uint8", kDLUInt, 1};
    case DType::kU32:
      return {"uint32", kDLUInt, 4, /*fits_f32=*/false};
    case DType::kE8M0:
      return {"float8_e8m0fnu", kDLFloat8_e8m0fnu, 1};
  }
  return {};
}

constexpr int SizeOf(DType type) { return TraitsOf(type).bytes; }
constexpr bool IsInteger(DType type) {
  return TraitsOf(type).code == kDLInt || TraitsOf(type).code == kDLUInt;
}
constexpr bool IsFp8(DType type) { return !IsInteger(type) && SizeOf(type) == 1; }
constexpr bool IsHalf(DType type) { return !IsInteger(type) && SizeOf(type) == 2; }
constexpr bool NeedsF64(DType type) { return !TraitsOf(type).fits_f32; }

// A storage type holds a part of a quantised weight. It can be copied, but has no arithmetic.
constexpr bool IsStorage(DType type) {
  return TraitsOf(type).code == kDLUInt || type == DType::kE8M0;
}

// Whether fusion must round a value to the type, where it may let wider floats keep more bits.
constexpr bool AlwaysRounds(DType type) { return IsInteger(type) || IsFp8(type); }

// The type in which products of `operand`s are summed.
constexpr DType AccumulatorOf(DType operand) {
  if (IsInteger(operand)) return DType::kI32;
  return operand == DType::kF64 ? DType::kF64 : DType::kF32;
}

constexpr DLDataType ToDLPack(DType type) {
  return {static_cast<uint8_t>(TraitsOf(type).code), static_cast<uint8_t>(8 * SizeOf(type)), 1};
}

[[nodiscard]] std::optional<DType> ParseDType(std::string_view name);
[[nodiscard]] std::optional<DType> FromDLPack(DLDataType type);

// "float64, float32, ... or float8_e8m0fnu", for messages.
[[nodiscard]] std::string ListDTypes();

std::ostream& operator<<(std::ostream& out, DType type);
std::ostream& operator<<(std::ostream& out, Activation activation);

}  // namespace byoblas::runtime
