#pragma once

#include <cstdio>

#include "runtime/base/error.h"

namespace byoblas::runtime {

// One write to standard error, so that threads do not interleave.
template <typename... Parts>
void Log(const Parts&... parts) {
  const std::string line = Concat("byoblas: ", parts..., "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace byoblas::runtime
