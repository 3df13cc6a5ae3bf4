// Element types and functions of elements. Device code includes this header too, so it depends on
// nothing.
#pragma once

#include <cstdint>

namespace byoblas::runtime {

// dtype.h has the table of their properties.
enum class DType : uint8_t { kF64, kF32, kF16, kBF16, kE4M3, kE5M2, kI8, kI32, kU8, kU32, kE8M0 };

enum class Activation : uint8_t { kNone, kRelu, kGelu, kGeluTanh, kSilu, kSigmoid, kTanh };

// Tuning files and the names of kernels hold these.
constexpr const char* NameOf(Activation activation) {
  switch (activation) {
    case Activation::kNone:
      return "none";
    case Activation::kRelu:
      return "relu";
    case Activation::kGelu:
      return "gelu";
    case Activation::kGeluTanh:
      return "gelu_tanh";
    case Activation::kSilu:
      return "silu";
    case Activation::kSigmoid:
      return "sigmoid";
    case Activation::kTanh:
      return "tanh";
  }
  __builtin_unreachable();
}

enum class NormKind : uint8_t { kRms, kLayer };

// Tuning files and the names of kernels hold these.
constexpr const char* NameOf(NormKind kind) {
  switch (kind) {
    case NormKind::kRms:
      return "rms_norm";
    case NormKind::kLayer:
      return "layer_norm";
  }
  __builtin_unreachable();
}

}  // namespace byoblas::runtime
