// Which tilings are worth running. docs/kernels.md gives the measurements behind the rules.
#pragma once

#include <optional>
#include <vector>

#include "kernels/small_batch/tiling.h"
#include "runtime/device/device.h"

namespace byoblas::kernels::small_batch {

// The tiling to use without tuning. Nothing if these kernels do not suit the problem.
[[nodiscard]] std::optional<Tiling> DefaultTiling(const Problem& problem,
                                                  const runtime::DeviceInfo& device);

// What the launch adds to the time of the kernels around it on Hopper, with weights that are in no
// cache.
[[nodiscard]] double EstimateSeconds(const Problem& problem, const Tiling& tiling,
                                     const runtime::DeviceInfo& device);

// Whether DefaultTiling has been timed against the vendor's library on such a card.
[[nodiscard]] bool IsMeasured(const runtime::DeviceInfo& device);

// Whether the work is so little that the cheaper launch wins, however well the kernel suits the
// card.
[[nodiscard]] bool IsLaunchBound(const Problem& problem, const Tiling& tiling,
                                 const runtime::DeviceInfo& device);

// Every tiling that might win, starting with the default if there is one.
[[nodiscard]] std::vector<Tiling> PlausibleTilings(const Problem& problem,
                                                   const runtime::DeviceInfo& device);

}  // namespace byoblas::kernels::small_batch
