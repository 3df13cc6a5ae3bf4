// Quantised weights for a case, in a form that is given or drawn.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tests/conformance/support/case.h"

namespace byoblas::conformance {

struct Form {
  std::string format = "uint4";
  Type word = kU8;
  // Whether the codes fill words along k, and the blocks' sides along n and k. -1 is all.
  bool packs_k = true;
  int64_t block_n = 1;
  int64_t block_k = 32;
  std::optional<Type> scale;  // By default, the values' type.
  std::optional<Type> zero;
  bool shares_scales = false;  // Over the batch.
  int64_t spare_words = 0;     // After those that hold codes.
};

// With `usual`, mostly one that checkpoints have.
[[nodiscard]] Form RandomForm(Random& random, bool usual);

struct QuantizedWeight {
  Type type = kF16;
  Shape shape;
  bool k_is_last = true;
  double deviation = 1;  // Of the values in blocks whose scale is not 0.
  double density = 1;    // The share of such blocks.
};

// Gives an argument of this shape its role and layout.
using Placement = std::function<void(const Shape& shape, Argument& argument)>;

// Adds random codes, none of which is NaN or infinity, their scales and zeros, and the node that
// dequantizes them.
Edge AddQuantized(Case& c, const Form& form, const QuantizedWeight& weight, Random& random,
                  const Placement& place = nullptr);

}  // namespace byoblas::conformance
