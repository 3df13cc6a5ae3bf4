#pragma once

#include <compare>
#include <map>
#include <string>
#include <vector>

#include "runtime/base/options.h"
#include "runtime/step/schedule.h"

namespace byoblas::runtime {

// Everything about a matmul that decides which candidates are valid, and how fast they are. Its
// strings are names of the tuning file's format, and never text that was written for people.
struct TuningProblem {
  struct Product {
    int64_t n = 0;
    // Any of "dequantize FORMAT BLOCK", "scale", "bias", an activation, "gate" and "residual", in
    // this order.
    std::vector<std::string> fused;

    auto operator<=>(const Product&) const = default;
  };

  struct Operand {
    std::string type;
    Dims strides;
    int64_t alignment = 0;
    std::string lifetime;  // "constant", "stable" or empty.

    auto operator<=>(const Operand&) const = default;
  };

  int64_t batch = 1;
  int64_t k = 0;
  std::string norm;
  std::vector<Product> products;
  std::vector<Operand> operands;  // In the order of ForEachView.
  bool fast_math = false;
  bool kernels = true;
  bool settled = false;  // Its weights may be read early only thanks to an earlier kernel.
  // In place of all else, the text of an entry of version 1 that describes no matmul.
  std::string unread;
  int64_t m = 0;  // Last, so that the problems of one bucket are neighbours in a map.

  auto operator<=>(const TuningProblem&) const = default;
};

struct TuningKey {
  std::string device;
  std::string libraries;
  TuningProblem problem;

  auto operator<=>(const TuningKey&) const = default;
};

// The name of the chosen implementation, by problem.
using Choices = std::map<TuningKey, std::string>;

// Leaves `settled` to the caller.
[[nodiscard]] TuningProblem ProblemOf(const MatmulStep& step, const Options& options,
                                      const Slots& slots);

// The largest m that shares its choices with this one. Up to 16 rows each m stands alone, since
// kernels are cut to it. Beyond that a bucket ends at a multiple of 16, and from 128 on there are
// four to each doubling, so that no edge of a large tile falls inside one.
[[nodiscard]] int64_t BucketOf(int64_t m);

// The entry for `key`, or else the one that differs only in m, and least, within its bucket.
[[nodiscard]] Choices::const_iterator FindChoice(const Choices& choices, const TuningKey& key);

}  // namespace byoblas::runtime
