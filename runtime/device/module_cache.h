#pragma once

#include <cstddef>
#include <span>

#include "runtime/device/device.h"

namespace byoblas::runtime {

// The kernel `name` of `image`, which has static storage and is loaded once per device. Modules
// are never unloaded: that stalls the device, and a caller's CUDA graph may still hold the kernel.
[[nodiscard]] Function LoadFunction(Device& device, std::span<const unsigned char> image,
                                    const char* name);

[[nodiscard]] size_t LoadedModuleCount();

}  // namespace byoblas::runtime
