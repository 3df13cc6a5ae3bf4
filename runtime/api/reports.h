// The JSON of docs/reports.md.
#pragma once

#include <span>
#include <string>

#include "runtime/exec/executor.h"

namespace byoblas::runtime {

// `seconds` is empty, or has a time for each task.
[[nodiscard]] std::string PlanReport(const Graph& graph, const Plan& plan,
                                     std::span<const double> seconds = {});
[[nodiscard]] std::string TuningReport(std::span<const TunedProblem> problems);
[[nodiscard]] std::string DevicesReport();
[[nodiscard]] std::string PoolReport();

}  // namespace byoblas::runtime
