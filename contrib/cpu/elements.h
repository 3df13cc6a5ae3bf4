// Elements of every type, converted by the rules of docs/graph-format.md.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runtime/base/element.h"

namespace byoblas::cpu {

// An IEEE-like format. One without infinity spends its top exponent on numbers, but for one NaN.
template <typename Bits, int kMantissa, bool kHasInfinity = true>
struct SmallFloat {
  static constexpr int kWidth = 8 * sizeof(Bits);
  static constexpr int kBias = (1 << (kWidth - kMantissa - 2)) - 1;
  static constexpr uint32_t kNan = (1U << (kWidth - 1)) - 1;
  static constexpr uint32_t kInfinity = kHasInfinity ? kNan >> kMantissa << kMantissa : kNan;
  // Overflow saturates in the 8-bit formats.
  static constexpr uint32_t kOverflow = kWidth == 8 ? kInfinity - 1 : kInfinity;
  static constexpr double kLeastNormal = std::bit_cast<double>(uint64_t{1024 - kBias} << 52);
  static constexpr double kLeast = kLeastNormal / (1 << kMantissa);

  SmallFloat() = default;

  explicit SmallFloat(double value) {
    constexpr int kDropped = 52 - kMantissa;
    const double size = std::abs(value);
    const auto wide = std::bit_cast<uint64_t>(size);
    const uint64_t nearest_even =
        (wide + (uint64_t{1} << (kDropped - 1)) - 1 + (wide >> kDropped & 1)) >> kDropped;
    uint64_t code =
        std::min<uint64_t>(nearest_even - (uint64_t{1023 - kBias} << kMantissa), kOverflow);
    // Adding 2^52 leaves the nearest integer in the low bits.
    if (size < kLeastNormal)
      code = static_cast<uint32_t>(std::bit_cast<uint64_t>(size / kLeast + 0x1p52));
    if (!std::isfinite(value)) code = std::isnan(value) ? kNan : kInfinity;
    bits = static_cast<Bits>(code | std::bit_cast<uint64_t>(value) >> 63 << (kWidth - 1));
  }

  explicit operator float() const {
    const uint32_t code = bits & kNan;
    auto size = std::bit_cast<float>((code << (23 - kMantissa)) + ((127 - kBias) << 23));
    if (kBias != 127 && code < 1U << kMantissa)
      size = static_cast<float>(code) * static_cast<float>(kLeast);
    if (code >= kInfinity) size = kHasInfinity && code == kInfinity ? INFINITY : NAN;
    return code == bits ? size : -size;
  }

  Bits bits;
};

// Calls `visit` with a value of the C++ type that stores `type`.
template <typename Visitor>
void WithElement(runtime::DType type, const Visitor& visit) {
  using enum runtime::DType;
  switch (type) {
    case kF64:
      return visit(double{});
    case kF32:
      return visit(float{});
    case kF16:
      return visit(SmallFloat<uint16_t, 10>{});
    case kBF16:
      return visit(SmallFloat<uint16_t, 7>{});
    case kE4M3:
      return visit(SmallFloat<uint8_t, 3, false>{});
    case kE5M2:
      return visit(SmallFloat<uint8_t, 2>{});
    case kI8:
      return visit(int8_t{});
    case kI32:
      return visit(int32_t{});
  }
}

template <typename T, typename Element>
T Widen(Element element) {
  if constexpr (std::is_arithmetic_v<Element>) {
    return static_cast<T>(element);
  } else {
    return static_cast<float>(element);
  }
}

template <typename Element, typename T>
Element Narrow(T value) {
  if constexpr (std::is_integral_v<Element>) {
    if (!(std::abs(value) < 0x1p62)) value = std::isfinite(value) ? std::fmod(value, T{0x1p32}) : 0;
    return static_cast<Element>(static_cast<int64_t>(value));
  } else {
    return static_cast<Element>(value);
  }
}

// `count` elements that lie `stride` apart.
struct Run {
  runtime::DType type;
  std::byte* first;
  int64_t stride;
  int64_t count;
};

// The contiguous case stands apart, so that it becomes a plain copy or a vector loop.
template <typename From, typename To, typename Convert>
void Transfer(const From* from, int64_t from_stride, To* to, int64_t to_stride, int64_t count,
              const Convert& convert) {
  if (from_stride != 1 || to_stride != 1) {
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = convert(from[i * from_stride]);
  } else if constexpr (std::is_same_v<From, To>) {
    std::copy_n(from, count, to);
  } else {
    std::transform(from, from + count, to, convert);
  }
}

template <typename T>
void Load(const Run& run, T* values) {
  WithElement(run.type, [&]<typename Element>(Element) {
    Transfer(reinterpret_cast<const Element*>(run.first), run.stride, values, 1, run.count,
             [](Element element) { return Widen<T>(element); });
  });
}

template <typename T>
void Store(const T* values, const Run& run) {
  WithElement(run.type, [&]<typename Element>(Element) {
    Transfer(values, 1, reinterpret_cast<Element*>(run.first), run.stride, run.count,
             [](T value) { return Narrow<Element>(value); });
  });
}

}  // namespace byoblas::cpu
