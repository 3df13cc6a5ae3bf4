// Which tilings are worth running.
#pragma once

#include <optional>
#include <vector>

#include "kernels/hopper/tiling.h"
#include "runtime/device/device.h"

namespace byoblas::kernels::hopper {

struct Rated {
  Tiling tiling;
  double seconds = 0;  // As estimated.
};

// The tiling with the least estimated time that a search of some microseconds finds. Nothing if
// none can run.
[[nodiscard]] std::optional<Rated> DefaultTiling(const Problem& problem,
                                                 const runtime::DeviceInfo& device);

// Every tiling that might win, starting with the default.
[[nodiscard]] std::vector<Tiling> PlausibleTilings(const Problem& problem,
                                                   const runtime::DeviceInfo& device);

}  // namespace byoblas::kernels::hopper
