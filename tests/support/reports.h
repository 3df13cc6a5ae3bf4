// The library's JSON reports, as structs.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "byoblas/byoblas.hpp"

namespace byoblas::test {

struct Plan {
  size_t scratch_bytes = 0;
  size_t workspace_bytes = 0;  // The largest of any step.
  bool replay = false;
  bool differs_in_capture = false;
  std::vector<std::string> implementations;
  std::vector<bool> reads_early;  // Of each step.
};
Plan Describe(const Graph& graph, Tensors inputs, Tensors outputs);

struct Counters {
  size_t entries, idle_entries, lt_handles, blas_handles, device_bytes;
  size_t allocations, modules, plans, calls, recordings, replays;
};
Counters Stats();

}  // namespace byoblas::test
