// What the functions that take a host's stream share.
#pragma once

#include "runtime/base/tensor.h"
#include "runtime/plan/backend.h"

namespace byoblas::runtime {

[[nodiscard]] inline Device& DeviceOfStream(DLDevice device, Stream stream) {
  return OpenDevice(IsPinned(device) ? DeviceOfPinned(device, stream != nullptr) : device);
}

}  // namespace byoblas::runtime
