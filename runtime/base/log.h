#pragma once

#include <cstdio>

#include "runtime/base/error.h"

namespace byoblas::runtime {

// One write to standard error, so that threads do not interleave.
template <typename... Parts>
void Log(const Parts&... parts) {
  std::fputs(Concat("byoblas: ", parts..., "\n").c_str(), stderr);
}

}  // namespace byoblas::runtime
