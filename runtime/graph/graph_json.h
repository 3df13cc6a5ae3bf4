#pragma once

#include <string_view>

#include "runtime/graph/graph.h"

namespace byoblas::runtime {

// Fills in the graph's nodes, values and operations, and its name if the JSON has one.
void ReadGraphJson(std::string_view text, Graph& graph);

}  // namespace byoblas::runtime
