#include "runtime/device/device.h"

#include "runtime/base/error.h"

namespace byoblas::runtime {
namespace {

[[noreturn]] void Unsupported(const Device& device, const char* what) {
  Fail(ErrorKind::kInvalidArgument, device.info().name, " cannot ", what);
}

}  // namespace

const DeviceInfo& Partition::info() const { return device_.info(); }

bool Partition::IsCurrentFor(Stream) const noexcept { return device_.is_host(); }

std::optional<int> Partition::Enter() const { return device_.Enter(); }

void* Device::AllocatePinned(size_t) { Unsupported(*this, "pin memory"); }

void Device::KeepForCapture(Stream, const std::shared_ptr<const void>&) {
  Unsupported(*this, "capture");
}

std::unique_ptr<Module> Device::Load(std::span<const unsigned char>) {
  Unsupported(*this, "load kernels");
}

void Device::Launch(const KernelLaunch&, Stream) { Unsupported(*this, "launch kernels"); }

void Device::Encode(const BoxedTensor&, const void*, TensorMap&) {
  Unsupported(*this, "copy boxes");
}

std::unique_ptr<Recorder> Device::NewRecorder() { Unsupported(*this, "record"); }

std::unique_ptr<Recording> Device::Capture(const std::function<void(Stream)>&) {
  Unsupported(*this, "capture");
}

void RefuseCapture(Device& device, Stream stream, const char* action) {
  if (!device.CaptureId(stream)) return;
  Fail(ErrorKind::kInvalidArgument, "cannot ", action, " a stream that is capturing");
}

void RequireSameContext(Device& device, Stream stream, const char* what) {
  if (&device.Locate(stream).device() == &device) return;
  WithErrorPrefix([&] { return what; }, [&] { device.RefuseIfReset(); });
  Fail(ErrorKind::kInvalidArgument, what, " was made in one context of ", device.info().name,
       ", but the stream belongs to another");
}

}  // namespace byoblas::runtime
