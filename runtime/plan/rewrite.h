// Turns a matmul that no provider takes into simpler steps, the same way for every back end.
#pragma once

#include <string>
#include <vector>

#include "runtime/plan/schedule.h"

namespace byoblas::runtime {

// Splits off the task's norm or gate if it has one, and otherwise applies `remedy`. Each resulting
// matmul is simpler than the task's, so repeating this ends. New slots are appended to `slots`.
[[nodiscard]] std::vector<Task> Rewrite(const Task& task, Remedy remedy, const std::string& reason,
                                        Slots& slots);

}  // namespace byoblas::runtime
