// The arguments of the kernels for aligned rows of f16 or bf16, shared by host and device code.
#pragma once

#include <cstdint>

#include "runtime/base/element.h"

namespace byoblas::kernels {

// Rows are read in vectors of 16 bytes.
inline constexpr int kVectorElements = 8;
inline constexpr int kGateThreads = 256;
inline constexpr int kGateVectorsPerThread = 2;
inline constexpr int kMaxRowThreads = 1024;

struct Rows {
  void* data = nullptr;
  uint32_t pitch = 0;  // In 16-byte vectors.
};

// out = activation(x) * up, where up may be absent.
struct GateParams {
  Rows x, up, out;
  uint32_t row_vectors = 0;
  uint32_t vectors = 0;
  bool settles = false;
};

struct RowNormParams {
  Rows x, out;
  const void* weight = nullptr;
  const void* bias = nullptr;
  uint32_t row_vectors = 0;
  float inverse_columns = 0;
  float epsilon = 0;
  bool zero_centred = false;
  bool stable = false;  // The weight and the bias may be read before griddepcontrol.wait.
  bool settles = false;
};

}  // namespace byoblas::kernels
