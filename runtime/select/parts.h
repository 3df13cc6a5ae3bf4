// What expansions and remedies share, since both replace a matmul with simpler steps.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/step/expression.h"
#include "runtime/step/gemm.h"
#include "runtime/step/schedule.h"

namespace byoblas::runtime {

// Collects the tasks that will stand for one matmul.
class Parts {
 public:
  Parts(const Task& whole, std::string reason) : nodes_(whole.nodes), reason_(std::move(reason)) {}

  // Adds a step that the whole did not need, and so carries the reason for it.
  void AddExtra(Step step) { tasks_.push_back({std::move(step), nodes_, reason_}); }
  void AddMatmul(MatmulStep step) { tasks_.push_back({std::move(step), nodes_}); }
  void AddMatmul(const Gemm& gemm) { AddMatmul(AsStep(gemm)); }

  [[nodiscard]] const std::string& reason() const { return reason_; }
  [[nodiscard]] std::vector<Task> Take() { return std::move(tasks_); }

 private:
  std::vector<int> nodes_;
  std::string reason_;
  std::vector<Task> tasks_;
};

// Halving and slicing could make billions of steps out of one node, so this throws past a limit.
void CheckPartCount(int64_t parts);

// The epilogue as an elementwise expression on `sums`. For a gated product, `up` is the value of
// the second half.
[[nodiscard]] Expression ApplyEpilogue(Expression sums, const Epilogue& epilogue,
                                       const std::optional<Expression>& up = std::nullopt);

}  // namespace byoblas::runtime
