// A matmul step as the Hopper kernels see it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/hopper/arguments.h"
#include "runtime/step/ordering.h"

namespace byoblas::kernels::hopper {

// All that the choice of a tiling depends on.
struct Problem {
  int batch = 1;
  int m = 0;
  std::array<int, kMaxProducts> n = {};  // Of each product; 0 beyond the last.
  int k = 0;
  int weight_bits = 16;  // Fewer if they are quantised.
  Loop loop = {};        // Which then decodes them.
  bool k_major = true;   // The weights are stored [n, k], and not [k, n].
  // A factor whose rows do not all start at multiples of 16 bytes is copied first.
  bool copies_input = false;
  bool copies_weights = false;
  bool gated = false;
  bool activates = false;
  bool whole_quads = true;   // As for every Epilogue.
  bool reads_early = false;  // The weights may be loaded before griddepcontrol.wait.
  bool chained = false;      // It is likely to overlap with another kernel of ours.

  [[nodiscard]] bool decodes() const { return weight_bits < 16; }
  [[nodiscard]] bool is_one_gemm() const { return batch == 1 && n[1] == 0 && !gated; }
  [[nodiscard]] int64_t output_columns() const { return int64_t{n[0]} + n[1] + n[2]; }
  [[nodiscard]] int64_t weight_columns() const { return output_columns() * (gated ? 2 : 1); }

  [[nodiscard]] double input_bytes() const { return BytesOf(m, k); }
  [[nodiscard]] double weight_bytes() const {
    return BytesOf(weight_columns(), k) * weight_bits / 16;
  }
  [[nodiscard]] double output_bytes() const { return BytesOf(m, output_columns()); }

  [[nodiscard]] bool copies() const { return copies_input || copies_weights; }
  [[nodiscard]] double copied_bytes() const {
    return (copies_input ? input_bytes() : 0) + (copies_weights ? weight_bytes() : 0);
  }
  // What warps copy, one each.
  [[nodiscard]] int64_t copied_segments() const;

  bool operator==(const Problem&) const = default;

 private:
  [[nodiscard]] double BytesOf(int64_t rows, int64_t columns) const {
    return static_cast<double>(rows) * static_cast<double>(columns) * batch * kElementBytes;
  }
};

// Nothing if no kernel could take the step. It does not look at whether the epilogues fit.
[[nodiscard]] std::optional<Problem> ProblemOf(const runtime::MatmulStep& step,
                                               runtime::Ordering ordering);

// The step's weights as they lie in memory, with their dense axis last, in the order of
// Arguments::weights. Codes are counted in 16-bit elements, as TMA moves them.
[[nodiscard]] std::vector<runtime::View> StoredWeightsOf(const runtime::MatmulStep& step,
                                                         bool k_major);

}  // namespace byoblas::kernels::hopper
