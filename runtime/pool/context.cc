#include "runtime/pool/context.h"

#include <algorithm>
#include <utility>

#include "runtime/base/error.h"

namespace byoblas::runtime {
namespace {

// PyTorch hands out 32 streams in turn, and has a few more of its own.
constexpr size_t kMaxLanes = 48;

}  // namespace

void* Context::Lend(const HandleKind& kind, Stream stream) {
  const HandleSet::Slot& slot = handles_.Get(kind);
  void* handle = kind.per_stream ? LendStreamHandle(kind, stream) : slot.handle.load();
  if (!kind.bind) return handle;
  Lease lease{device_, stream};
  if (kind.takes_workspace && !slot.is_borrowed()) {
    // A limit that was raised for one large request should not swell every thread and stream.
    lease.workspace_bytes =
        std::min(device_.scratch_limit(), device_.info().advised_workspace_bytes);
  }
  if (lease.workspace_bytes > 0) {
    if (const std::optional<uint64_t> capture = device_.CaptureId(stream)) {
      lease.workspace = CaptureScratch(*capture, stream, lease.workspace_bytes);
    } else {
      Lane& lane = LaneOf(stream);
      const Buffer& workspace = lane.Scratch(lease.workspace_bytes);
      Record(lane, stream, &kind, workspace);
      lease.workspace = workspace.get();
    }
  }
  slot.stays_on.reset();
  kind.bind(handle, lease);
  if (kind.stays_bound && !slot.is_borrowed()) slot.stays_on = stream;
  return handle;
}

void* Context::LendStreamHandle(const HandleKind& kind, Stream stream) {
  if (const std::optional<uint64_t> capture = device_.CaptureId(stream)) {
    return stream_handles_.Take(kind, CaptureHandle(*capture, stream, kind));
  }
  Lane& lane = LaneOf(stream);
  const Claim& claim = LaneHandle(lane, kind);
  Record(lane, stream, &stream_handles_, claim);
  return stream_handles_.Take(kind, claim);
}

std::byte* Context::LendScratch(size_t bytes, Stream stream) {
  if (const size_t limit = device_.scratch_limit(); bytes > limit) {
    Fail(ErrorKind::kInvalidArgument, bytes, " bytes of scratch were asked for, but the limit on ",
         device_.info().name, " is ", limit, "; byoblas_pool_set_scratch_limit raises it");
  }
  bytes = std::max<size_t>(bytes, 1);  // Some libraries refuse a null workspace, however small.
  if (const std::optional<uint64_t> capture = device_.CaptureId(stream)) {
    return CaptureScratch(*capture, stream, bytes, /*for_host=*/true);
  }
  Lane& lane = LaneOf(stream);
  const Buffer& scratch = lane.HostsScratch(bytes);
  Record(lane, stream, nullptr, scratch);
  return scratch.get();
}

template <typename T>
void Context::Record(Lane& lane, Stream stream, const void* purpose,
                     const std::shared_ptr<T>& lent) {
  const auto earlier = std::ranges::find_if(loans_, [&](const Loan& loan) {
    return loan.stream_id == lane.stream_id() && loan.purpose == purpose;
  });
  if (earlier == loans_.end()) {
    loans_.push_back({lane.stream_id(), purpose, lent});
  } else if (earlier->lent != lent) {
    // Asking again says that all the work for the earlier loan has been enqueued.
    lane.PrepareFence();
    lane.Fence(stream);
    lane.RetireBehindFence(std::exchange(earlier->lent, lent));
  }
}

void Context::EndLoans(Stream stream) {
  if (loans_.empty() || device_.CaptureId(stream)) return;
  if (std::ranges::count(loans_, device_.StreamId(stream), &Loan::stream_id) == 0) return;
  Lane& lane = LaneOf(stream);
  lane.PrepareFence();
  lane.Fence(stream);
  std::erase_if(loans_, [&](const Loan& loan) {
    if (loan.stream_id != lane.stream_id()) return false;
    if (!lane.Holds(loan.lent)) lane.RetireBehindFence(loan.lent);
    return true;
  });
}

Lane& Context::LaneOf(Stream stream) {
  const uint64_t id = device_.StreamId(stream);
  const auto found = std::ranges::find(lanes_, id, &Lane::stream_id);
  if (found != lanes_.end()) {
    lanes_.splice(lanes_.begin(), lanes_, found);
    if (reuses_stream_ids_ && stream != nullptr) found->Follow(stream);
    return *found;
  }
  if (lanes_.size() == kMaxLanes) lanes_.pop_back();
  Collect();
  return lanes_.emplace_front(device_, id);
}

const Claim& Context::LaneHandle(Lane& lane, const HandleKind& kind) {
  std::ignore = stream_handles_.Take(kind, lane.claim());
  // Any call may be the warm-up for a capture, in which no handle can be made.
  stream_handles_.KeepSpares(kind);
  return lane.claim();
}

Context::Captured& Context::CapturedOn(uint64_t capture_id, Stream stream, bool for_host) {
  std::erase_if(captured_, [&](const Captured& old) { return old.capture_id != capture_id; });
  const auto found = std::ranges::find_if(captured_, [&](const Captured& old) {
    return old.stream == stream && old.for_host == for_host;
  });
  return found != captured_.end() ? *found
                                  : captured_.emplace_back(Captured{capture_id, stream, for_host});
}

std::byte* Context::CaptureScratch(uint64_t capture_id, Stream stream, size_t bytes,
                                   bool for_host) {
  Captured& captured = CapturedOn(capture_id, stream, for_host);
  Buffer scratch = captured.scratch.lock();
  if (!scratch || captured.bytes < bytes) {
    const SlowScope scope(device_);
    scratch = Allocate(device_, bytes);
    device_.KeepForCapture(stream, scratch);
    captured.bytes = bytes;
    captured.scratch = scratch;
  }
  return scratch.get();
}

Claim Context::CaptureHandle(uint64_t capture_id, Stream stream, const HandleKind& kind) {
  Captured& captured = CapturedOn(capture_id, stream, /*for_host=*/false);
  Claim claim = captured.claim.lock();
  if (!claim) {
    const SlowScope scope(device_);
    claim = NewClaim();
    device_.KeepForCapture(stream, claim);
    captured.claim = claim;
  }
  const auto claims = [](const Captured& one) { return !one.claim.expired(); };
  stream_handles_.TakeForCapture(kind, claim, std::ranges::count_if(captured_, claims));
  return claim;
}

void Context::ChangeThread() {
  handles_.Disown();
  captured_.clear();  // The per-thread stream's handle now means another stream.
}

void Context::Forget(uint64_t owner) {
  for (Lane& lane : lanes_) lane.Forget(owner);
}

void Context::EmptyLanes() {
  for (Lane& lane : lanes_) lane.Empty();
}

void Context::DestroyHandles() {
  const SlowScope scope(device_);
  if (!loans_.empty()) device_.SynchronizeAll();  // Their streams may be gone.
  handles_.DestroyAll();
  stream_handles_.DestroyAll();
  loans_.clear();
}

}  // namespace byoblas::runtime
