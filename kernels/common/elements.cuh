// Conversion between stored elements of any type and the f32 or f64 that kernels compute in.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>
#include <type_traits>

#include "kernels/common/enumerators.cuh"
#include "runtime/base/codes.h"
#include "runtime/base/element.h"

namespace byoblas::kernels {

using runtime::DType;

__device__ inline float4 operator+(float4 a, float4 b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

__device__ inline float4 operator*(float4 a, float4 b) {
  return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w};
}

// The two f16 or bf16 elements of a word.
template <typename T>
__device__ float2 Unpack(uint32_t word) {
  if constexpr (std::is_same_v<T, __half>) {
    return __half22float2(__builtin_bit_cast(__half2_raw, word));
  } else {
    return {__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000)};
  }
}

template <typename T>
__device__ uint32_t Pack(float2 pair) {
  if constexpr (std::is_same_v<T, __half>) {
    return __builtin_bit_cast(uint32_t, static_cast<__half2_raw>(__float22half2_rn(pair)));
  } else {
    return __builtin_bit_cast(uint32_t,
                              static_cast<__nv_bfloat162_raw>(__float22bfloat162_rn(pair)));
  }
}

// Calls `visit` with a value of the C++ type that stores `type`.
template <typename Visitor>
__device__ __forceinline__ auto WithElement(DType type, Visitor visit) {
  static_assert(CountEnumerators<DType>() == 11, "a new DType needs a case here");
  switch (type) {
    case DType::kF16:
      return visit(__half());
    case DType::kBF16:
      return visit(__nv_bfloat16());
    case DType::kF32:
      return visit(float());
    case DType::kF64:
      return visit(double());
    case DType::kE4M3:
      return visit(__nv_fp8_e4m3());
    case DType::kE5M2:
      return visit(__nv_fp8_e5m2());
    case DType::kI8:
      return visit(int8_t());
    case DType::kI32:
    case DType::kU8:  // No program is given a storage type.
    case DType::kU32:
    case DType::kE8M0:
      break;
  }
  return visit(int32_t());
}

// WithElement for the scales and zeros of a quantised weight, which may have a storage type.
template <typename Visitor>
__device__ __forceinline__ auto WithStoredElement(DType type, Visitor visit) {
  if (type == DType::kU8) return visit(uint8_t());
  if (type == DType::kU32) return visit(uint32_t());
  if (type == DType::kE8M0) return visit(runtime::Float8E8M0());
  return WithElement(type, visit);
}

template <typename T, typename Element>
__device__ __forceinline__ T Widen(Element element) {
  if constexpr (std::is_arithmetic_v<Element>) {
    return static_cast<T>(element);
  } else {
    return static_cast<float>(element);
  }
}

// Rounds by the rules of docs/graph-format.md.
template <typename Element, typename T>
__device__ __forceinline__ Element Narrow(T value) {
  if constexpr (std::is_integral_v<Element>) {
    constexpr T kModulus = 4294967296.0;
    const T wrapped = value - trunc(value / kModulus) * kModulus;
    return isfinite(value) ? static_cast<Element>(static_cast<int64_t>(wrapped)) : 0;
  } else if constexpr (sizeof(Element) == 1) {
    Element element(value);  // Saturates, even infinity.
    if (isinf(value)) {
      element.__x = (std::is_same_v<Element, __nv_fp8_e5m2> ? 0x7c : 0x7f) | (value < 0 ? 0x80 : 0);
    }
    return element;
  } else {
    return static_cast<Element>(value);
  }
}

}  // namespace byoblas::kernels
