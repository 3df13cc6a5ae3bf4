// Quantised weights of random codes, and their values by none of the library's code.
#pragma once

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "runtime/step/weight.h"
#include "tests/kernels/host_tensors.h"

namespace byoblas::test {

struct QuantizedForm {
  enum class Zeros : uint8_t { kNone, kBytes, kFloats };

  runtime::CodeFormat format = runtime::CodeFormat::kUint4;
  int group = 128;  // Along k.
  int block_rows = 1;
  std::optional<runtime::DType> scale_type;  // By default, that of the values.
  Zeros zeros = Zeros::kNone;
  bool in_words = false;  // Of 32 bits, and not of 8.

  // A weight of shape [batch, n, k], packed along k, whose sums with inputs are of about 1.
  [[nodiscard]] runtime::Weight MakeWeight(runtime::DType type, const runtime::Dims& shape,
                                           HostTensors& tensors) const;
  [[nodiscard]] std::string Describe() const;
};

// One that our matmul kernels read as it is stored.
[[nodiscard]] QuantizedForm RandomForm(std::mt19937& random);

// HostTensors::Row for the values of a weight that, if quantised, is packed along its rows.
[[nodiscard]] std::vector<double> RowOfValues(const runtime::Weight& weight,
                                              const HostTensors& tensors, int64_t row);

}  // namespace byoblas::test
