#include "contrib/tensor_files/element.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>

#include "runtime/files/small_float.h"

namespace byoblas::tensor_files {
namespace {

using files::BFloat16;
using files::Float16;
using files::Float8E4M3;
using files::Float8E5M2;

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
double LoadSmall(const void* from) {
  return static_cast<float>(Get<T>(from));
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

// An e8m0 is the exponent of an f32.
constexpr int kExponentBias = 127;
constexpr uint8_t kNanExponent = 255;

double LoadPowerOfTwo(const void* from) {
  const auto bits = Get<uint8_t>(from);
  return bits == kNanExponent ? NAN : std::ldexp(1, bits - kExponentBias);
}

void StorePowerOfTwo(double value, void* to) {
  const double biased = std::clamp(std::logb(value) + kExponentBias, 0.0, kNanExponent - 1.0);
  Put(std::isfinite(value) ? static_cast<uint8_t>(biased) : kNanExponent, to);
}

constexpr std::array<ElementType, 11> kTypes = {{
    {{kDLFloat, 64, 1}, "F64", "f8", LoadNative<double>, StoreFloat<double>},
    {{kDLFloat, 32, 1}, "F32", "f4", LoadNative<float>, StoreFloat<float>},
    {{kDLFloat, 16, 1}, "F16", "f2", LoadSmall<Float16>, StoreFloat<Float16>},
    {{kDLBfloat, 16, 1}, "BF16", "", LoadSmall<BFloat16>, StoreFloat<BFloat16>},
    {{kDLFloat8_e4m3fn, 8, 1}, "F8_E4M3", "", LoadSmall<Float8E4M3>, StoreFloat<Float8E4M3>},
    {{kDLFloat8_e5m2, 8, 1}, "F8_E5M2", "", LoadSmall<Float8E5M2>, StoreFloat<Float8E5M2>},
    {{kDLInt, 8, 1}, "I8", "i1", LoadNative<int8_t>, StoreInteger<int8_t>},
    {{kDLInt, 32, 1}, "I32", "i4", LoadNative<int32_t>, StoreInteger<int32_t>},
    {{kDLUInt, 8, 1}, "U8", "u1", LoadNative<uint8_t>, StoreInteger<uint8_t>},
    {{kDLUInt, 32, 1}, "U32", "u4", LoadNative<uint32_t>, StoreInteger<uint32_t>},
    {{kDLFloat8_e8m0fnu, 8, 1}, "F8_E8M0", "", LoadPowerOfTwo, StorePowerOfTwo},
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
