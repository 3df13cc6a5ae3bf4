#include "runtime/device/device.h"

#include "runtime/base/error.h"

namespace byoblas::runtime {
namespace {

[[noreturn]] void Unsupported(const Device& device, const char* what) {
  Fail(ErrorKind::kInvalidArgument, device.info().name, " cannot ", what);
}

}  // namespace

void* Device::AllocatePinned(size_t) { Unsupported(*this, "pin memory"); }

void Device::KeepForCapture(Stream, const std::shared_ptr<const void>&) {
  Unsupported(*this, "capture");
}

std::unique_ptr<Module> Device::Load(std::span<const unsigned char>) {
  Unsupported(*this, "load kernels");
}

void Device::Launch(const KernelLaunch&, Stream) { Unsupported(*this, "launch kernels"); }

std::unique_ptr<Recorder> Device::NewRecorder() { Unsupported(*this, "record"); }

std::unique_ptr<Recording> Device::Capture(const std::function<void(Stream)>&) {
  Unsupported(*this, "capture");
}

void RefuseCapture(Device& device, Stream stream, const char* action) {
  if (!device.CaptureId(stream)) return;
  Fail(ErrorKind::kInvalidArgument, "cannot ", action, " a stream that is capturing");
}

}  // namespace byoblas::runtime
