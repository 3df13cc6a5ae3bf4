#pragma once

#include <dlpack/dlpack.h>

namespace byoblas::conformance {

// The device under test. Each binary defines it.
[[nodiscard]] DLDevice Device();

[[nodiscard]] inline bool OnGpu() { return Device().device_type != kDLCPU; }

}  // namespace byoblas::conformance
