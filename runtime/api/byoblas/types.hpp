// The element types of byoblas, and dense tensors over memory that the caller owns.
#pragma once

#if __cplusplus < 202002L
#error "The C++ API of byoblas needs C++20. With an earlier standard, use byoblas.h and context.h."
#endif

#include <dlpack/dlpack.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace byoblas {

using Shape = std::vector<int64_t>;

// In a declared shape, a size that each call chooses.
inline constexpr int64_t kAnySize = -1;

inline constexpr DLDevice kCpu = {kDLCPU, 0};

inline constexpr DLDataType kFloat64 = {kDLFloat, 64, 1};
inline constexpr DLDataType kFloat32 = {kDLFloat, 32, 1};
inline constexpr DLDataType kFloat16 = {kDLFloat, 16, 1};
inline constexpr DLDataType kBFloat16 = {kDLBfloat, 16, 1};
inline constexpr DLDataType kFloat8E4M3Fn = {kDLFloat8_e4m3fn, 8, 1};
inline constexpr DLDataType kFloat8E5M2 = {kDLFloat8_e5m2, 8, 1};
inline constexpr DLDataType kInt8 = {kDLInt, 8, 1};
inline constexpr DLDataType kInt32 = {kDLInt, 32, 1};
// These three only hold the operands of byoblas.dequantize.
inline constexpr DLDataType kUInt8 = {kDLUInt, 8, 1};
inline constexpr DLDataType kUInt32 = {kDLUInt, 32, 1};
inline constexpr DLDataType kFloat8E8M0Fnu = {kDLFloat8_e8m0fnu, 8, 1};

// The type's name in the graph format, or "unsupported".
[[nodiscard]] constexpr std::string_view TypeName(DLDataType type) {
  constexpr std::pair<DLDataType, std::string_view> kNames[] = {
      {kFloat64, "float64"},
      {kFloat32, "float32"},
      {kFloat16, "float16"},
      {kBFloat16, "bfloat16"},
      {kFloat8E4M3Fn, "float8_e4m3fn"},
      {kFloat8E5M2, "float8_e5m2"},
      {kInt8, "int8"},
      {kInt32, "int32"},
      {kUInt8, "uint8"},
      {kUInt32, "uint32"},
      {kFloat8E8M0Fnu, "float8_e8m0fnu"},
  };
  for (const auto& [known, name] : kNames) {
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1) return name;
  }
  return "unsupported";
}

// A row-major tensor. It borrows both `data` and `shape`.
[[nodiscard]] inline DLTensor DenseTensor(void* data, DLDevice device, DLDataType dtype,
                                          std::span<const int64_t> shape) {
  return {.data = data,
          .device = device,
          .ndim = static_cast<int32_t>(shape.size()),
          .dtype = dtype,
          .shape = const_cast<int64_t*>(shape.data()),
          .strides = nullptr,
          .byte_offset = 0};
}

// A temporary shape would dangle.
DLTensor DenseTensor(void*, DLDevice, DLDataType, Shape&&) = delete;

}  // namespace byoblas
