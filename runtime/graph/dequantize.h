// The operation that gives a quantised weight's values, and the rules by which its operands fit.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/base/codes.h"
#include "runtime/graph/shape_rules.h"

namespace byoblas::runtime {

struct KernelNode;

namespace op {

// Its inputs are the codes, the scales and perhaps the zeros.
struct Dequantize {
  static constexpr int64_t kWholeAxis = -1;

  CodeFormat format = CodeFormat::kUint4;
  int codes_per_word = 1;
  int64_t axis = -1;            // Along which codes fill a word: one of the last two.
  std::optional<int64_t> size;  // The codes along it, if fewer than the words hold.
  std::array<int64_t, 2> block = {kWholeAxis, kWholeAxis};
  double zero_point = 0;

  // Throws if the node's attributes or types do not fit one another.
  explicit Dequantize(const KernelNode& node);

  [[nodiscard]] std::vector<Dims> Infer(const std::vector<Dims>& in) const;
};

}  // namespace op
}  // namespace byoblas::runtime
