// A matmul step of known values, on which a family of kernels is checked.
#pragma once

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "runtime/step/step.h"
#include "tests/kernels/host_tensors.h"
#include "tests/kernels/quantized_weight.h"

namespace byoblas::test {

struct MatmulCase {
  int m = 0;
  int n = 0;
  int k = 0;
  int batch = 1;
  bool gated = false;
  std::vector<int> siblings;  // The n of each further product.
  std::optional<runtime::NormKind> norm;
  int scales = 0;
  bool f32_epilogue = false;  // The type of the output, the bias and the residual.
  bool misaligned = false;
  bool shares_weights = false;  // Over the batch.
  bool bf16 = false;
  bool k_major = true;
  bool stable = false;
  bool settles = false;
  bool bias = false;  // Also of the gate's second half, and of a layer norm.
  bool residual = false;
  runtime::Activation activation = runtime::Activation::kNone;
  std::optional<QuantizedForm> quantized;

  [[nodiscard]] runtime::MatmulStep MakeStep(HostTensors& tensors) const;
  [[nodiscard]] std::string Describe() const;
};

// Draws the properties that no choice of a kernel's name depends on.
[[nodiscard]] MatmulCase WithRandomEpilogue(MatmulCase matmul, std::mt19937& random);

}  // namespace byoblas::test
