#include "tests/conformance/support/element.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <string>

#include "byoblas/types.hpp"

namespace byoblas::conformance {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Format {
  DLDataType dlpack;
  // The rest describes the floats that are narrower than a double.
  int fraction_bits = 0;
  int min_exponent = 0;
  double largest = 0;
};

constexpr std::array<Format, kE8m0 + 1> kFormats = {{
    {kFloat64},
    {kFloat32, 23, -126, 0x1.fffffep127},
    {kFloat16, 10, -14, 65504},
    {kBFloat16, 7, -126, 0x1.fep127},
    {kFloat8E4M3Fn, 3, -6, 448},
    {kFloat8E5M2, 2, -14, 57344},
    {kInt8},
    {kInt32},
    {kUInt8},
    {kUInt32},
    {kFloat8E8M0Fnu},
}};

double PowerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

// Subnormals share the exponent of the smallest normal number.
int ExponentOf(const Format& format, double magnitude) {
  const int exponent = static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023;
  return std::max(exponent, format.min_exponent);
}

double RoundToInteger(Type type, double value) {
  if (!std::isfinite(value)) return 0;
  const auto low_bits = static_cast<int64_t>(std::fmod(value, 0x1p32));
  if (type == kU8) return static_cast<uint8_t>(low_bits);
  if (type == kU32) return static_cast<uint32_t>(low_bits);
  return type == kI8 ? static_cast<int8_t>(low_bits) : static_cast<int32_t>(low_bits);
}

double RoundMagnitude(Type type, double magnitude) {
  const Format& format = kFormats[type];
  if (std::isinf(magnitude)) return type == kE4m3 ? kNan : kInfinity;
  magnitude = std::min(magnitude, 2 * format.largest);
  // Adding a number whose last bit is the type's last makes the hardware round to nearest even.
  const double shifter = PowerOfTwo(ExponentOf(format, magnitude) - format.fraction_bits + 52);
  const double rounded = (magnitude + shifter) - shifter;
  if (rounded <= format.largest) return rounded;
  return IsFp8(type) ? format.largest : kInfinity;
}

uint32_t SignBit(const Format& format) { return 1U << (format.dlpack.bits - 1); }

uint32_t FiniteBits(const Format& format, double magnitude) {
  const int exponent = ExponentOf(format, magnitude);
  // The leading bit of a normal number carries into the exponent's field.
  return (static_cast<uint32_t>(exponent - format.min_exponent) << format.fraction_bits) +
         static_cast<uint32_t>(magnitude * PowerOfTwo(format.fraction_bits - exponent));
}

uint64_t BitsOf(Type type, double rounded) {
  if (type == kF64) return std::bit_cast<uint64_t>(rounded);
  if (type == kE8m0) return std::isnan(rounded) ? 255 : std::ilogb(rounded) + 127;
  if (IsInteger(type)) return static_cast<uint64_t>(static_cast<int64_t>(rounded));
  const Format& format = kFormats[type];
  if (std::isnan(rounded)) return SignBit(format) - 1;
  const uint32_t sign = std::signbit(rounded) ? SignBit(format) : 0;
  if (std::isinf(rounded)) return sign | (FiniteBits(format, format.largest) + 1);
  return sign | FiniteBits(format, std::abs(rounded));
}

double MagnitudeOf(Type type, uint32_t bits) {
  const Format& format = kFormats[type];
  const uint32_t largest = FiniteBits(format, format.largest);
  if (bits > largest) return bits == largest + 1 && type != kE4m3 ? kInfinity : kNan;
  const uint32_t binade = std::max(bits >> format.fraction_bits, 1U) - 1;
  return (bits - (binade << format.fraction_bits)) *
         PowerOfTwo(static_cast<int>(binade) + format.min_exponent - format.fraction_bits);
}

}  // namespace

std::string_view NameOf(Type type) { return TypeName(DlpackType(type)); }

Type TypeNamed(std::string_view name) {
  for (const Type type : kAllTypes) {
    if (NameOf(type) == name) return type;
  }
  throw std::invalid_argument("no type is called " + std::string(name));
}

DLDataType DlpackType(Type type) { return kFormats[type].dlpack; }

int64_t SizeOf(Type type) { return DlpackType(type).bits / 8; }

double Round(Type type, double value) {
  if (IsInteger(type)) return RoundToInteger(type, value);
  if (type == kF64 || std::isnan(value)) return value;
  // Nothing converts to an e8m0, so any power of two will do.
  if (type == kE8m0) return std::exp2(std::clamp(std::logb(value), -127.0, 127.0));
  return std::copysign(RoundMagnitude(type, std::abs(value)), value);
}

static_assert(std::endian::native == std::endian::little);

void Encode(Type type, double value, std::byte* element) {
  const uint64_t bits = BitsOf(type, Round(type, value));
  std::memcpy(element, &bits, SizeOf(type));
}

double Decode(Type type, const std::byte* element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, SizeOf(type));
  if (type == kF64) return std::bit_cast<double>(bits);
  if (IsInteger(type)) return RoundToInteger(type, static_cast<double>(bits));
  if (type == kE8m0) return bits == 255 ? kNan : PowerOfTwo(static_cast<int>(bits) - 127);
  const uint32_t sign = SignBit(kFormats[type]);
  return std::copysign(MagnitudeOf(type, bits & (sign - 1)), (bits & sign) != 0 ? -1.0 : 1.0);
}

}  // namespace byoblas::conformance
