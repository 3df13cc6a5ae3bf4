#include "contrib/tensor_files/element.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <string>

namespace byoblas::tensor_files {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T Get(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

template <typename T>
void Put(T value, void* to) {
  std::memcpy(to, &value, sizeof(value));
}

template <typename T>
double LoadNative(const void* from) {
  return Get<T>(from);
}

template <typename T>
void StoreFloat(double value, void* to) {
  Put(static_cast<T>(value), to);
}

template <typename T>
void StoreInteger(double value, void* to) {
  const double wrapped = std::isfinite(value) ? std::fmod(value, 0x1p32) : 0;
  Put(static_cast<T>(static_cast<int64_t>(wrapped)), to);
}

// A binary format narrower than f32. The four codes are magnitudes, without the sign.
struct Narrow {
  int mantissa_bits;
  int min_exponent;
  int largest;   // Finite.
  int overflow;  // What a finite value beyond the range becomes.
  int infinity;  // The same as `nan` in a format that has none.
  int nan;
};

constexpr Narrow kHalf = {10, -14, 0x7bff, 0x7c00, 0x7c00, 0x7e00};
constexpr Narrow kBrain = {7, -126, 0x7f7f, 0x7f80, 0x7f80, 0x7fc0};
constexpr Narrow kE4M3 = {3, -6, 0x7e, 0x7e, 0x7f, 0x7f};
constexpr Narrow kE5M2 = {2, -14, 0x7b, 0x7b, 0x7c, 0x7e};

double Decode(const Narrow& format, int code) {
  if (code > format.largest) {
    const bool infinite = code == format.infinity && code != format.nan;
    return infinite ? std::numeric_limits<double>::infinity() : std::nan("");
  }
  const int binade = std::max((code >> format.mantissa_bits) - 1, 0);
  const int units = code - (binade << format.mantissa_bits);
  return std::ldexp(units, format.min_exponent + binade - format.mantissa_bits);
}

int Encode(const Narrow& format, double magnitude) {
  if (std::isnan(magnitude)) return format.nan;
  if (std::isinf(magnitude)) return format.infinity;
  if (magnitude == 0) return 0;
  const int exponent = std::max(std::ilogb(magnitude), format.min_exponent);
  const auto units = std::lrint(std::ldexp(magnitude, format.mantissa_bits - exponent));
  // The leading one, and any carry from rounding, add themselves to the exponent field.
  const int binade = exponent - format.min_exponent;
  return std::min((binade << format.mantissa_bits) + static_cast<int>(units), format.overflow);
}

template <typename Bits>
constexpr int kSignBit = 1 << (8 * sizeof(Bits) - 1);

template <typename Bits, const Narrow& kFormat>
double LoadNarrow(const void* from) {
  const int bits = Get<Bits>(from);
  const double magnitude = Decode(kFormat, bits & ~kSignBit<Bits>);
  return (bits & kSignBit<Bits>) != 0 ? -magnitude : magnitude;
}

template <typename Bits, const Narrow& kFormat>
void StoreNarrow(double value, void* to) {
  const int sign = std::signbit(value) ? kSignBit<Bits> : 0;
  Put(static_cast<Bits>(sign | Encode(kFormat, std::abs(value))), to);
}

constexpr std::array<ElementType, 8> kTypes = {{
    {{kDLFloat, 64, 1}, "F64", "f8", LoadNative<double>, StoreFloat<double>},
    {{kDLFloat, 32, 1}, "F32", "f4", LoadNative<float>, StoreFloat<float>},
    {{kDLFloat, 16, 1}, "F16", "f2", LoadNarrow<uint16_t, kHalf>, StoreNarrow<uint16_t, kHalf>},
    {{kDLBfloat, 16, 1}, "BF16", "", LoadNarrow<uint16_t, kBrain>, StoreNarrow<uint16_t, kBrain>},
    {{kDLFloat8_e4m3fn, 8, 1},
     "F8_E4M3",
     "",
     LoadNarrow<uint8_t, kE4M3>,
     StoreNarrow<uint8_t, kE4M3>},
    {{kDLFloat8_e5m2, 8, 1},
     "F8_E5M2",
     "",
     LoadNarrow<uint8_t, kE5M2>,
     StoreNarrow<uint8_t, kE5M2>},
    {{kDLInt, 8, 1}, "I8", "i1", LoadNative<int8_t>, StoreInteger<int8_t>},
    {{kDLInt, 32, 1}, "I32", "i4", LoadNative<int32_t>, StoreInteger<int32_t>},
}};

const ElementType* Find(std::string_view ElementType::* spelling, std::string_view name) {
  const auto found = std::ranges::find(kTypes, name, spelling);
  return name.empty() || found == kTypes.end() ? nullptr : &*found;
}

}  // namespace

const ElementType& ElementTypeOf(DLDataType dtype) {
  for (const ElementType& type : kTypes) {
    if (type.dtype.code == dtype.code && type.dtype.bits == dtype.bits && dtype.lanes == 1) {
      return type;
    }
  }
  throw std::invalid_argument("unsupported element type: code " + std::to_string(dtype.code) +
                              ", " + std::to_string(dtype.bits) + " bits, " +
                              std::to_string(dtype.lanes) + " lanes");
}

const ElementType* FindSafetensorsType(std::string_view name) {
  return Find(&ElementType::safetensors_name, name);
}

const ElementType* FindNpyType(std::string_view name) { return Find(&ElementType::npy_name, name); }

}  // namespace byoblas::tensor_files
