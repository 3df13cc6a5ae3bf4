#include "runtime/base/dtype.h"

#include <array>
#include <ostream>

namespace byoblas::runtime {
namespace {

struct Spelling {
  DType type;
  std::string_view name;
  DLDataType dlpack;
};

// In the order of DType; later rows are the names that older TVM releases used.
constexpr std::array<Spelling, 10> kSpellings = {{
    {DType::kF64, "float64", {kDLFloat, 64, 1}},
    {DType::kF32, "float32", {kDLFloat, 32, 1}},
    {DType::kF16, "float16", {kDLFloat, 16, 1}},
    {DType::kBF16, "bfloat16", {kDLBfloat, 16, 1}},
    {DType::kE4M3, "float8_e4m3fn", {kDLFloat8_e4m3fn, 8, 1}},
    {DType::kE5M2, "float8_e5m2", {kDLFloat8_e5m2, 8, 1}},
    {DType::kI8, "int8", {kDLInt, 8, 1}},
    {DType::kI32, "int32", {kDLInt, 32, 1}},
    {DType::kE4M3, "e4m3_float8", {kDLFloat8_e4m3fn, 8, 1}},
    {DType::kE5M2, "e5m2_float8", {kDLFloat8_e5m2, 8, 1}},
}};

}  // namespace

std::optional<DType> ParseDType(std::string_view name) {
  for (const Spelling& spelling : kSpellings) {
    if (spelling.name == name) return spelling.type;
  }
  return std::nullopt;
}

std::optional<DType> FromDLPack(DLDataType type) {
  for (const auto& [ours, name, dlpack] : kSpellings) {
    if (dlpack.code == type.code && dlpack.bits == type.bits && type.lanes == 1) return ours;
  }
  return std::nullopt;
}

DLDataType ToDLPack(DType type) { return kSpellings[static_cast<size_t>(type)].dlpack; }

std::ostream& operator<<(std::ostream& out, DType type) {
  return out << kSpellings[static_cast<size_t>(type)].name;
}

std::ostream& operator<<(std::ostream& out, Activation activation) {
  constexpr std::array kNames = {"none", "relu", "gelu", "gelu_tanh", "silu"};
  return out << kNames[static_cast<size_t>(activation)];
}

}  // namespace byoblas::runtime
