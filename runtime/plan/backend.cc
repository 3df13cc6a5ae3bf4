#include "runtime/plan/backend.h"

#include "runtime/base/error.h"
#include "runtime/base/tensor.h"

namespace byoblas::runtime {

const Backend& BackendOf(DLDevice device) {
  for (const Backend& backend : Backends()) {
    if (backend.devices.type == HomeOf(device).device_type) return backend;
  }
  Fail(ErrorKind::kUnavailable, "byoblas has no back end for ", ToString(device));
}

Device& OpenDevice(DLDevice device) {
  return BackendOf(device).devices.device(HomeOf(device).device_id);
}

const CollectiveLibrary& CollectivesOf(const Device& device) {
  const auto& library = BackendOf(device.info().id).collectives;
  if (!library) {
    Fail(ErrorKind::kInvalidArgument, "collectives need a GPU, and cannot run on ",
         device.info().name);
  }
  return *library;
}

}  // namespace byoblas::runtime
