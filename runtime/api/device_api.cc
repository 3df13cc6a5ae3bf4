// Devices, memory and the pool.
#include <string_view>
#include <unordered_map>

#include "byoblas/byoblas.h"
#include "runtime/api/boundary.h"
#include "runtime/api/reports.h"
#include "runtime/base/global.h"
#include "runtime/base/tensor.h"
#include "runtime/plan/resolver.h"
#include "runtime/pool/pool.h"

using namespace byoblas::runtime;  // NOLINT: the C API lies outside any namespace.

namespace {

struct HandedOut {
  std::unordered_map<void*, Buffer> buffers;
};

template <typename Body>
byoblas_status WithThisThreadsContext(DLDevice id, const Body& body) {
  return Guard("", [&] {
    Device& device = OpenDevice(id);
    Entry& entry = ThisThreadsEntry();
    const EntryLock lock(entry);
    const DeviceScope scope(device);
    body(entry.ContextOf(device));
  });
}

template <typename Body>
byoblas_status ThenWait(DLDevice id, Stream stream, const Body& enqueue) {
  return Guard("", [&] {
    Device& device = OpenDevice(IsPinned(id) ? DeviceOfPinned(id, stream != nullptr) : id);
    const SlowScope scope(device);
    if (device.CaptureId(stream))
      Fail(ErrorKind::kInvalidArgument, "cannot wait for a stream that is capturing");
    enqueue(device);
    device.Synchronize(stream);
  });
}

const HandleKind& FindKind(std::string_view name, DLDevice device) {
  std::string names;
  for (const HandleKind* kind : BackendOf(device).handles) {
    if (kind->name == name) return *kind;
    names += Concat(" ", kind->name);
  }
  Fail(ErrorKind::kInvalidArgument, "unknown kind of handle \"", name, "\"; this device has",
       names.empty() ? " none" : ":" + names);
}

}  // namespace

byoblas_status byoblas_devices(const char** report) {
  return Guard("", [&] { Require(report, "the place for the report") = Publish(DevicesReport()); });
}

byoblas_status byoblas_memory_allocate(DLDevice device, size_t size, void** data) {
  return Guard("", [&] {
    Require(data, "the place for the address") = nullptr;
    if (device.device_type != kDLCPU && !SameDevice(device, HomeOf(device))) {
      Fail(ErrorKind::kInvalidArgument, "cannot allocate pinned or managed memory");
    }
    const Buffer buffer = Allocate(OpenDevice(device), size);
    Global<HandedOut>()->buffers[buffer.get()] = buffer;
    *data = buffer.get();
  });
}

void byoblas_memory_free(void* data) {
  // It is dropped after the lock, since that takes another.
  const auto taken = Global<HandedOut>()->buffers.extract(data);
}

byoblas_status byoblas_memory_copy(DLDevice device, void* to, const void* from, size_t size,
                                   byoblas_stream stream) {
  return ThenWait(device, stream, [&](Device& opened) {
    if (size == 0) return;
    if (to == nullptr || from == nullptr) Fail(ErrorKind::kInvalidArgument, "an address is null");
    opened.Copy(to, from, size, stream);
  });
}

byoblas_status byoblas_stream_synchronize(DLDevice device, byoblas_stream stream) {
  return ThenWait(device, stream, [](Device&) {});
}

byoblas_status byoblas_pool_handle(const char* kind, DLDevice device, byoblas_stream stream,
                                   void** handle) {
  return WithThisThreadsContext(device, [&](Context& context) {
    void*& place = Require(handle, "the place for the handle");
    place = context.Lend(FindKind(&Require(kind, "the kind"), device), stream);
  });
}

byoblas_status byoblas_pool_release(DLDevice device, byoblas_stream stream) {
  return WithThisThreadsContext(device, [&](Context& context) { context.EndLoan(stream); });
}

byoblas_status byoblas_pool_stats(const char** report) {
  return Guard("", [&] { Require(report, "the place for the report") = Publish(PoolReport()); });
}

byoblas_status byoblas_pool_trim() { return Guard("", Trim); }

byoblas_status byoblas_pool_shutdown() { return Guard("", Shutdown); }
