// Elements of every type, converted by the rules of docs/graph-format.md.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runtime/base/codes.h"
#include "runtime/base/element.h"
#include "runtime/files/small_float.h"

namespace byoblas::cpu {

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
      return visit(files::Float16{});
    case kBF16:
      return visit(files::BFloat16{});
    case kE4M3:
      return visit(files::Float8E4M3{});
    case kE5M2:
      return visit(files::Float8E5M2{});
    case kI8:
      return visit(int8_t{});
    case kI32:
      return visit(int32_t{});
    case kU8:
    case kU32:
    case kE8M0:
      __builtin_unreachable();  // No program is given a storage type.
  }
}

// WithElement for the scales and zeros of a quantised weight, which may have a storage type.
template <typename Visitor>
void WithStoredElement(runtime::DType type, const Visitor& visit) {
  if (type == runtime::DType::kU8) return visit(uint8_t{});
  if (type == runtime::DType::kU32) return visit(uint32_t{});
  if (type == runtime::DType::kE8M0) return visit(runtime::Float8E8M0{});
  WithElement(type, visit);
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
  WithStoredElement(run.type, [&]<typename Element>(Element) {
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
