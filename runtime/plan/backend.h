#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <span>
#include <vector>

#include "runtime/plan/provider.h"

namespace byoblas::runtime {

class CollectiveLibrary;

// A kind of device. Its functions throw kUnavailable, with the reason, where it is absent.
struct DeviceFamily {
  const char* name;
  DLDeviceType type;
  int (*count)();
  Device& (*device)(int index);
  const char* caveat = "";  // What a list of devices should tell users of it.
};

struct Backend {
  DeviceFamily devices;
  std::vector<Provider> providers;  // Asked in this order.
  std::vector<const HandleKind*> handles;
  std::shared_ptr<const CollectiveLibrary> collectives;  // May be null.
  bool only_matmuls = false;  // No provider takes a norm or an elementwise step.
};

// The list that the library is linked with; backends.cc, at the root, defines it.
[[nodiscard]] std::span<const Backend> Backends();

// The back end for a device; throws if there is none.
[[nodiscard]] const Backend& BackendOf(DLDevice device);
[[nodiscard]] Device& OpenDevice(DLDevice device);
[[nodiscard]] const CollectiveLibrary& CollectivesOf(const Device& device);

}  // namespace byoblas::runtime
