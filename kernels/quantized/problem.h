// A matmul step as the kernels for quantised weights and few rows see it.
#pragma once

#include <array>
#include <optional>

#include "kernels/quantized/arguments.h"
#include "runtime/step/ordering.h"

namespace byoblas::kernels::quantized {

// All that the choice of a tiling depends on.
struct Problem {
  int m = 0;
  std::array<int, kMaxProducts> n = {};  // Of each product; 0 beyond the last.
  int k = 0;
  runtime::DType type = runtime::DType::kF16;
  Coding coding;
  int pitch = 0;  // Of the codes, in bytes.
  bool aligned_tables = false;
  bool gated = false;
  bool normalizes = false;
  int norm_parameters = 0;   // 1 with a weight, and 2 with a bias.
  bool reads_early = false;  // The weights may be loaded before griddepcontrol.wait.
  bool chained = false;      // It is likely to overlap with another kernel of ours.

  [[nodiscard]] int row_bytes() const { return k / 8 * BitsOf(coding.codes); }
  [[nodiscard]] int chunks() const { return CeilDiv(row_bytes(), kChunkBytes); }
  [[nodiscard]] int groups() const { return (coding.last_run >> coding.run_shift) + 1; }
  [[nodiscard]] int TilesOf(int product) const {
    return CeilDiv(n.at(product), gated ? kHalfRows : 2 * kHalfRows);
  }
  [[nodiscard]] int tiles() const { return TilesOf(0) + TilesOf(1) + TilesOf(2); }
};

// Nothing if no kernel could take the step. It does not look at the epilogues.
[[nodiscard]] std::optional<Problem> ProblemOf(const runtime::MatmulStep& step,
                                               runtime::Ordering ordering);

}  // namespace byoblas::kernels::quantized
