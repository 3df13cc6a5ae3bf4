#pragma once

#include <string_view>

#include "runtime/graph/graph.h"

namespace byoblas::runtime {

// Reads JSON or module bytes. `name` is used unless the content has a symbol.
[[nodiscard]] Graph LoadGraph(std::string_view bytes, std::string_view name);

}  // namespace byoblas::runtime
