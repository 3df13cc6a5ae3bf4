#include "runtime/pool/context.h"

#include <algorithm>

namespace byoblas::runtime {
namespace {

// PyTorch hands out 32 streams in turn, and has a few more of its own.
constexpr size_t kMaxLanes = 48;

}  // namespace

void* Context::CreateHandle(const HandleKind& kind) {
  const SlowScope scope(device_);
  handles_.reserve(handles_.size() + 1);
  return handles_.emplace_back(&kind, kind.create()).second.get();
}

void* Context::Lend(const HandleKind& kind, Stream stream) {
  if (kind.bind == nullptr) return GetHandle(kind);
  const std::optional<uint64_t> capture = device_.CaptureId(stream);
  void* handle = GetHandle(kind);
  const size_t bytes = kind.workspace_bytes(device_.info());
  if (capture) {
    kind.bind(handle, stream, CaptureScratch(*capture, stream, bytes), bytes);
    return handle;
  }
  Lane& lane = LaneOf(stream);
  const Buffer& workspace = lane.Scratch(bytes);
  if (std::ranges::find(loans_, workspace, &Loan::workspace) == loans_.end()) {
    loans_.push_back({lane.stream_id(), workspace});
  }
  kind.bind(handle, stream, workspace.get(), bytes);
  return handle;
}

void Context::EndLoan(Stream stream) {
  if (loans_.empty() || device_.CaptureId(stream)) return;
  Lane& lane = LaneOf(stream);
  lane.PrepareFence();
  lane.Fence(stream);
  std::erase_if(loans_, [&](const Loan& loan) {
    if (loan.stream_id != lane.stream_id()) return false;
    if (loan.workspace != lane.Scratch(0)) lane.RetireBehindFence(loan.workspace);
    return true;
  });
}

Lane& Context::LaneOf(Stream stream) {
  const uint64_t id = device_.StreamId(stream);
  const auto found = std::ranges::find(lanes_, id, &Lane::stream_id);
  if (found != lanes_.end()) {
    lanes_.splice(lanes_.begin(), lanes_, found);
    return *found;
  }
  if (lanes_.size() == kMaxLanes) lanes_.pop_back();
  Collect();
  return lanes_.emplace_front(device_, id);
}

std::byte* Context::CaptureScratch(uint64_t capture_id, Stream stream, size_t bytes) {
  std::erase_if(captured_, [&](const Captured& old) { return old.capture_id != capture_id; });
  auto found = std::ranges::find(captured_, stream, &Captured::stream);
  if (found == captured_.end()) found = captured_.insert(found, {capture_id, stream});
  Buffer scratch = found->scratch.lock();
  if (!scratch || found->bytes < bytes) {
    const SlowScope scope(device_);
    scratch = Allocate(device_, bytes);
    device_.KeepForCapture(stream, scratch);
    *found = {capture_id, stream, bytes, scratch};
  }
  return scratch.get();
}

void Context::Forget(uint64_t owner) {
  for (Lane& lane : lanes_) lane.Forget(owner);
}

void Context::DestroyHandles() {
  const SlowScope scope(device_);
  handles_.clear();
  loans_.clear();
}

}  // namespace byoblas::runtime
