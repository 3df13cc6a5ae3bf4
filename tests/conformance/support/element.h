// Element types, with rounding and bit patterns that share no code with the library's.
#pragma once

#include <dlpack/dlpack.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace byoblas::conformance {

enum Type : uint8_t { kF64, kF32, kF16, kBf16, kE4m3, kE5m2, kI8, kI32, kU8, kU32, kE8m0 };

// Those with arithmetic.
inline constexpr std::array kAllTypes = {kF64, kF32, kF16, kBf16, kE4m3, kE5m2, kI8, kI32};

[[nodiscard]] constexpr bool IsInteger(Type type) { return type >= kI8 && type <= kU32; }
[[nodiscard]] constexpr bool IsFp8(Type type) { return type == kE4m3 || type == kE5m2; }

[[nodiscard]] std::string_view NameOf(Type type);
[[nodiscard]] Type TypeNamed(std::string_view name);
[[nodiscard]] DLDataType DlpackType(Type type);
[[nodiscard]] int64_t SizeOf(Type type);

// Converts as "Numbers" in docs/graph-format.md says.
[[nodiscard]] double Round(Type type, double value);

// Rounds `value` and stores it as one element.
void Encode(Type type, double value, std::byte* element);
[[nodiscard]] double Decode(Type type, const std::byte* element);

}  // namespace byoblas::conformance
