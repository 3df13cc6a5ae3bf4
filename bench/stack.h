// A model's feed-forward blocks in a row, norms and residuals included: their tensors, their graph
// and their true values.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "bench/block.h"
#include "bench/dense.h"

namespace byoblas::bench {

[[nodiscard]] std::string StackGraph(const Model& model, DLDataType dtype);

// Successive calls rotate through enough copies of the weights to find them cold.
class Stack {
 public:
  Stack(const Model& model, DLDataType dtype, int64_t m, Activation gelu = Activation::kGelu);

  // The input, and then each block's parameters.
  [[nodiscard]] Tensors inputs(int64_t call) const { return inputs_[call % copies()]; }
  [[nodiscard]] DLTensor output() const { return y_[0]; }
  [[nodiscard]] int64_t copies() const { return std::ssize(inputs_); }

  // It borrows the stack.
  [[nodiscard]] Contestant Enter(const Settings& settings);

 private:
  [[nodiscard]] const Rows& Expected(int64_t call);

  Model model_;
  DLDataType dtype_;
  Activation gelu_;
  Array x_, y_;
  std::vector<Array> parameters_;
  std::vector<std::vector<DLTensor>> inputs_;
  std::map<int64_t, Rows> expected_;  // By copy; slow enough to be worth keeping.
};

}  // namespace byoblas::bench
