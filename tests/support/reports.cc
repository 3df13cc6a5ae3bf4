#include "tests/support/reports.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace byoblas::test {

Plan Describe(const Graph& graph, Tensors inputs, Tensors outputs) {
  const auto report = nlohmann::json::parse(graph.Describe(inputs, outputs));
  Plan plan{.scratch_bytes = report.at("scratch_bytes"),
            .replay = report.at("replay"),
            .differs_in_capture = report.at("differs_in_capture")};
  for (const auto& step : report.at("steps")) {
    plan.workspace_bytes = std::max<size_t>(plan.workspace_bytes, step.at("workspace_bytes"));
    plan.implementations.push_back(step.at("implementation"));
    plan.reads_early.push_back(step.at("reads_early"));
  }
  return plan;
}

Counters Stats() {
  const auto report = nlohmann::json::parse(pool::Stats());
  return {.entries = report.at("entries"),
          .idle_entries = report.at("idle_entries"),
          .lt_handles = report.at("handles").value("cublaslt", size_t{0}),
          .blas_handles = report.at("handles").value("cublas", size_t{0}),
          .device_bytes = report.at("device_bytes"),
          .allocations = report.at("allocations"),
          .modules = report.at("modules"),
          .plans = report.at("plans"),
          .calls = report.at("calls"),
          .recordings = report.at("recordings"),
          .replays = report.at("replays")};
}

}  // namespace byoblas::test
