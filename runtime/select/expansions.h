// The general form of each feature, in simpler steps. It is the same for every back end, and is why
// a provider need declare no feature at all.
#pragma once

#include <vector>

#include "runtime/step/features.h"
#include "runtime/step/schedule.h"

namespace byoblas::runtime {

// The matmul of `task` without `feature`, which must be the first of those that it has, and the
// steps that do that feature's work. New slots are appended to `slots`.
[[nodiscard]] std::vector<Task> Expand(const Task& task, Feature feature, Slots& slots);

// A matmul whose k is 0, as its epilogues alone.
[[nodiscard]] std::vector<Task> SkipProducts(const Task& task);

// Follows Remedy::kSplitEpilogue for one product of a quantised weight, which no Gemm can hold.
[[nodiscard]] std::vector<Task> SplitEpilogue(const Task& task, const std::string& reason,
                                              Slots& slots);

}  // namespace byoblas::runtime
