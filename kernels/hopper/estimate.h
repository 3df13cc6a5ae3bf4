// How long a tiling takes. docs/kernels.md says how the constants were found.
#pragma once

#include "kernels/hopper/tiling.h"
#include "runtime/device/device.h"

namespace byoblas::kernels::hopper {

// What the launch adds to the time of the kernels around it, with weights that are in no cache.
// `tiling` must be one that CanRun.
[[nodiscard]] double EstimateSeconds(const Problem& problem, const Tiling& tiling,
                                     const runtime::DeviceInfo& device);

}  // namespace byoblas::kernels::hopper
