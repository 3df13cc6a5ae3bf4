// What the host tells QuadEpilogue. Device code includes this header too.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/base/element.h"

namespace byoblas::kernels {

inline constexpr int kElementBytes = 2;

// Outputs are finished in quads: four neighbours along n.
inline constexpr int kQuad = 4;

// A batch of matrices with dense rows. Strides are in bytes.
struct Matrix {
  std::byte* data = nullptr;
  int64_t batch_stride = 0;
  int64_t pitch = 0;
};

// activation(alpha * sums + bias) * (up sums + up bias) + residual. An absent term's data is null.
struct Epilogue {
  int n = 0;
  float alpha = 1;
  runtime::Activation activation = runtime::Activation::kNone;
  bool whole_quads = false;  // Every quad of every term can be moved with one instruction.
  bool f32_out = false;      // Otherwise the output has the factors' type, as all terms have.
  const std::byte* bias = nullptr;
  const std::byte* up_bias = nullptr;
  Matrix residual;
  Matrix out;
};

}  // namespace byoblas::kernels
