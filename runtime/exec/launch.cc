#include "runtime/exec/launch.h"

#include <span>

#include "runtime/base/error.h"

namespace byoblas::runtime {
namespace {

// What a call has to itself while its work is in flight.
struct Holdings {
  std::byte* scratch = nullptr;
  const Claim* claim = nullptr;
};

// A handle that is per stream counts, since it owns memory that its work writes.
bool UsesOurMemory(const Plan& plan) {
  return !plan.stream_handles.empty() || plan.scratch_bytes > 0 || plan.needs.value != nullptr;
}

void EnqueueSteps(const Dispatch& dispatch, Call call, Holdings held) {
  const Plan& plan = dispatch.plan;
  std::vector<std::byte*>& slots = dispatch.entry.slots;
  slots.resize(plan.slots.size());
  for (const auto& [slot, address] : plan.constants.addresses) slots[slot] = address;
  for (const auto& [slot, offset] : plan.arena.places) slots[slot] = held.scratch + offset;
  call.slots = slots.data();
  call.claim = held.claim;
  call.workspace = held.scratch + plan.arena.bytes;
  for (const auto& [implementation, label] : plan.launches) {
    const ProfilerRange range(*plan.device, label.c_str());
    WithContext([&] { return label; }, [&] { implementation->Enqueue(call); });
  }
}

// Null if recording fails. Plain launches then either work, or report the cause.
std::unique_ptr<Recording> Record(const Dispatch& dispatch, Context& context, Holdings held) {
  Device& device = context.device();
  Collect();
  const SlowScope scope(device);
  try {
    if (dispatch.plan.calls_vendor()) {
      return device.Capture(
          [&](Stream stream) { EnqueueSteps(dispatch, {context, stream}, held); });
    }
    const std::unique_ptr<Recorder> recorder = device.NewRecorder();
    EnqueueSteps(dispatch, {.context = context, .recorder = recorder.get()}, held);
    return recorder->Finish();
  } catch (const Error&) {
    return nullptr;
  }
}

void ReplayOrEnqueue(const Dispatch& dispatch, Context& context, Lane& lane, Holdings held) {
  const Plan& plan = dispatch.plan;
  Entry& entry = dispatch.entry;
  if (plan.replay) {
    const auto key = [&] {
      return ReplayTable::Key{dispatch.kept.owner, plan.id,
                              std::span(entry.slots).first(plan.input_count + plan.output_count)};
    };
    auto [recording, worth_recording] = lane.replays().Find(key());
    if (worth_recording) {
      std::unique_ptr<Recording> fresh = Record(dispatch, context, held);
      recording = fresh.get();
      lane.replays().Insert(key(), std::move(fresh));
      if (recording != nullptr) ++entry.counters.recordings;
    }
    if (recording != nullptr) {
      ++entry.counters.replays;
      return recording->Launch(dispatch.stream);
    }
  }
  EnqueueSteps(dispatch, {context, dispatch.stream}, held);
}

// The caller's graph may outlive ours, this thread and the pool, so it owns what it uses.
void LaunchIntoCapture(const Dispatch& dispatch, Context& context, uint64_t capture) {
  const Plan& plan = dispatch.plan;
  const SlowScope scope(*plan.device);
  if (plan.needs.value) plan.device->KeepForCapture(dispatch.stream, plan.needs.value);
  Claim claim;
  for (const HandleKind* kind : plan.stream_handles) {
    claim = context.CaptureHandle(capture, dispatch.stream, *kind);
  }
  Holdings held{.claim = &claim};
  if (plan.scratch_bytes > 0) {
    held.scratch = context.CaptureScratch(capture, dispatch.stream, plan.scratch_bytes);
  }
  EnqueueSteps(dispatch, {context, dispatch.stream}, held);
}

// Also makes the plan's handles, which must exist before a recording begins.
Context& ContextFor(const Dispatch& dispatch) {
  Context& context = dispatch.entry.ContextOf(*dispatch.plan.device);
  for (const HandleKind* kind : dispatch.plan.thread_handles) {
    std::ignore = context.GetHandle(*kind);
  }
  return context;
}

// Readies the lane for the plan.
Holdings Occupy(const Dispatch& dispatch, Context& context, Lane& lane) {
  const Plan& plan = dispatch.plan;
  Holdings held;
  for (const HandleKind* kind : plan.stream_handles) {
    held.claim = &context.LaneHandle(lane, *kind);
  }
  // After the handles, since making one may take back all scratch if memory runs out.
  held.scratch = lane.Scratch(plan.scratch_bytes, dispatch.kept.owner).get();
  if (plan.needs.value) lane.Pin(plan.needs);
  if (UsesOurMemory(plan)) lane.PrepareFence();
  return held;
}

}  // namespace

void Reserve(const Dispatch& dispatch) {
  const Plan& plan = dispatch.plan;
  const DeviceScope scope(*plan.device);
  const std::optional<uint64_t> capture = plan.device->CaptureId(dispatch.stream);
  Context& context = ContextFor(dispatch);
  dispatch.entry.slots.reserve(plan.slots.size());
  if (capture || (!plan.replay && !UsesOurMemory(plan))) return;
  Lane& lane = context.LaneOf(dispatch.stream);
  Occupy(dispatch, context, lane);
  if (plan.replay) std::ignore = lane.replays();
}

void Launch(const Dispatch& dispatch) {
  const Plan& plan = dispatch.plan;
  const DeviceScope scope(*plan.device);
  const std::optional<uint64_t> capture = plan.device->CaptureId(dispatch.stream);
  Context& context = ContextFor(dispatch);
  ++dispatch.entry.counters.calls;
  if (capture) return LaunchIntoCapture(dispatch, context, *capture);
  if (!plan.replay && !UsesOurMemory(plan)) {
    return EnqueueSteps(dispatch, {context, dispatch.stream}, {});
  }

  Lane& lane = context.LaneOf(dispatch.stream);
  const Holdings held = Occupy(dispatch, context, lane);
  try {
    ReplayOrEnqueue(dispatch, context, lane, held);
  } catch (...) {
    if (UsesOurMemory(plan)) lane.Fence(dispatch.stream);  // Earlier steps are in flight.
    throw;
  }
  if (UsesOurMemory(plan)) lane.Fence(dispatch.stream);
}

}  // namespace byoblas::runtime
