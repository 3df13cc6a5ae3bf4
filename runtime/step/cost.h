#pragma once

#include "runtime/device/device.h"
#include "runtime/step/step.h"

namespace byoblas::runtime {

struct Cost {
  double flops = 0;
  double bytes = 0;  // Each input read once, and each output written once.
};
[[nodiscard]] Cost CostOf(const Step& step);

// A launch costs the host 3 to 15 µs, which a step of this length hides.
inline constexpr double kHidesLaunchSeconds = 20e-6;

// The roofline: the time that the device's rated arithmetic and bandwidth allow. It is 0 if they
// are unknown.
[[nodiscard]] double LeastSeconds(const Step& step, const DeviceInfo& device);

// What a kernel that passes once over these bytes, most of which are still in the cache, adds to
// the time of the kernels around it.
[[nodiscard]] double PassSeconds(double bytes, const DeviceInfo& device);

}  // namespace byoblas::runtime
