// All the JSON that the suite reads and writes, so that one file pays for compiling the parser.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/conformance/support/case.h"

namespace byoblas::conformance {

// ---- Graphs ------------------------------------------------------------------------------------

[[nodiscard]] std::string ToJson(const Case& c);

// Rebuilds a graph that TVM emitted. `values` gives the tensor for an argument's name.
[[nodiscard]] Case FromTvmJson(std::string_view text, Role constants,
                               const std::function<Array(const std::string&)>& values);

// The spelling of TVM 0.16 to 0.23.
[[nodiscard]] std::string ToOldDialect(std::string_view text);

// The same graph over many lines, with its keys in alphabetical order.
[[nodiscard]] std::string SortKeys(std::string_view text);

// ---- Reports -----------------------------------------------------------------------------------

struct Step {
  std::string op;
  std::string summary;
  std::string implementation;
  std::string reason;
  std::vector<size_t> nodes;
  bool once = false;
};

struct Plan {
  explicit Plan(std::string_view report);

  // The steps that are part of every call.
  [[nodiscard]] std::vector<Step> PerCall() const;
  // A line for each step.
  [[nodiscard]] std::string Listing() const;

  int64_t arena_bytes = 0;
  std::vector<Step> steps;
};

// The number that a JSON pointer, such as "/replays", names in a report.
[[nodiscard]] int64_t NumberAt(std::string_view report, const std::string& pointer);

}  // namespace byoblas::conformance
