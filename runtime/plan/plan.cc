#include "runtime/plan/plan.h"

#include <algorithm>
#include <atomic>

#include "runtime/base/error.h"
#include "runtime/lower/lower.h"
#include "runtime/plan/precedents.h"
#include "runtime/select/early_reads.h"
#include "runtime/step/cost.h"
#include "runtime/step/summary.h"

namespace byoblas::runtime {
namespace {

bool HasCollective(const Plan& plan) {
  return std::ranges::any_of(plan.tasks, [](const Task& task) {
    return std::holds_alternative<CollectiveStep>(task.step);
  });
}

bool IsWorthReplaying(const Plan& plan, const Options& options) {
  // All ranks must record a collective or none, but each would decide by its own pointers.
  if (HasCollective(plan)) return false;
  if (!options.replay || plan.device->is_host() || plan.launches.empty()) return false;
  // Between other kernels, one of ours overlaps with its neighbours only if launched directly.
  if (!options.capture && (plan.calls_vendor() || plan.launches.size() == 1)) return false;
  const DeviceInfo& device = plan.device->info();
  return std::ranges::any_of(plan.tasks, [&](const Task& task) {
    return !RunsOnce(task, plan.slots) && LeastSeconds(task.step, device) < kHidesLaunchSeconds;
  });
}

void ListLaunches(Plan& plan) {
  size_t workspace_bytes = 0;
  for (const Task& task : plan.tasks) {
    if (RunsOnce(task, plan.slots)) continue;
    plan.launches.push_back({task.implementation.get(), task.summary});
    const Implementation::Traits& traits = task.implementation->traits();
    workspace_bytes = std::max(workspace_bytes, traits.workspace_bytes);
    if (traits.handle == nullptr) continue;
    auto& kinds = traits.handle->per_stream ? plan.stream_handles : plan.thread_handles;
    if (std::ranges::count(kinds, traits.handle) == 0) kinds.push_back(traits.handle);
  }
  plan.scratch_bytes = plan.arena.bytes + workspace_bytes;
}

}  // namespace

Plan MakePlan(const Graph& graph, const Binding& binding, const ExternalResources& resources,
              ThreadDeviceState& device_state, const Options& options, Chooser* chooser,
              Purpose purpose) {
  Plan plan{.id = NewId(),
            .device = &device_state.device(),
            .partition = &device_state.device().Locate(nullptr),
            .input_count = binding.inputs.size(),
            .output_count = binding.outputs.size()};
  for (const auto* views : {&binding.inputs, &binding.outputs, &binding.constants}) {
    for (const View& view : *views) {
      plan.arguments.push_back(view);
      plan.extents.push_back(view.extent());
      plan.slots.push_back(views != &binding.constants
                               ? Slot()
                               : Slot{.kind = Slot::Kind::kConstant, .content = Concat(view.slot)});
    }
  }

  std::vector<Task> fused = Lower(graph, binding, options, plan.slots);
  CheckInPlace(graph, binding, fused);
  Resolver resolver(BackendOf(plan.device->info().id), device_state, options, plan.slots, chooser,
                    purpose);
  Precedents precedents;
  const auto resolve = [&](const Task& task) -> std::vector<Task> {
    if (auto parts = precedents.Follow(task, plan.slots)) return *std::move(parts);
    const size_t slots_before = plan.slots.size();
    const auto attached = resources.Implement(task.step, *plan.device);
    std::vector<Task> parts =
        attached ? std::vector{Implemented(task, attached)} : resolver.Resolve(task);
    for (Task& part : parts) part.summary = Summarize(part.step);
    if (!attached) precedents.Add(task, parts, plan.slots, slots_before);
    return parts;
  };
  plan.tasks = ResolveInOrder(std::move(fused), {}, plan.slots, [&](const Task& task) {
    return WithErrorPrefix([&] { return graph.Describe(task.nodes.front()); },
                           [&] { return resolve(task); });
  });
  plan.differs_in_capture = resolver.host_decided();
  plan.arena = LayOutArena(plan.tasks, plan.slots);
  if (HasCollective(plan)) plan.communicator = resources.communicator;
  ListLaunches(plan);
  plan.replay = IsWorthReplaying(plan, options);
  return plan;
}

uint64_t NewId() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace byoblas::runtime
