// Which tilings are worth running.
#pragma once

#include <vector>

#include "kernels/quantized/tiling.h"
#include "runtime/device/device.h"

namespace byoblas::kernels::quantized {

struct Rated {
  Tiling tiling;
  double seconds = 0;  // As estimated.
};

// Every tiling that might win, the likeliest first. There is none if a block's scales, or the rows
// that it must normalise, would not fit its shared memory.
[[nodiscard]] std::vector<Rated> PlausibleTilings(const Problem& problem,
                                                  const runtime::DeviceInfo& device);

}  // namespace byoblas::kernels::quantized
