#include "runtime/api/reports.h"

#include <nlohmann/json.hpp>

#include "runtime/api/kinds.h"
#include "runtime/base/error.h"
#include "runtime/device/module_cache.h"
#include "runtime/step/cost.h"
#include "runtime/step/summary.h"

namespace byoblas::runtime {
namespace {

using Json = nlohmann::json;

// A graph's name need not be valid UTF-8.
std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json LibrariesOf(const Backend& backend) {
  Json libraries = Json::object();
  for (const Provider& provider : backend.providers) {
    if (provider.version == nullptr) continue;
    try {
      libraries[provider.name] = provider.version();
    } catch (const Error& error) {
      libraries[provider.name] = error.what();
    }
  }
  return libraries;
}

std::vector<std::string> NotesOn(const Backend& backend, const DeviceInfo& device) {
  std::vector<std::string> notes;
  for (const Provider& provider : backend.providers) {
    if (provider.describe == nullptr) continue;
    const Abilities& abilities = provider.abilities;
    try {
      notes.push_back(device.architecture < abilities.least_architecture
                          ? abilities.why_not_older
                          : provider.describe(device));
    } catch (const Error&) {
      notes.push_back(Concat("whatever needs ", provider.name, " will fail"));
    }
  }
  if (device.free_stalls)
    notes.emplace_back("it has no memory pools, so freeing memory waits for the device");
  return notes;
}

}  // namespace

std::string PlanReport(const Graph& graph, const Plan& plan, std::span<const double> seconds) {
  Json steps = Json::array();
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    const Task& task = plan.tasks[i];
    const Cost cost = CostOf(task.step);
    Json step = {{"operator", OperatorOf(task.step)},
                 {"summary", task.summary},
                 {"nodes", task.nodes},
                 {"implementation", task.implementation->traits().name},
                 {"reason", task.reason},
                 {"once", RunsOnce(task, plan.slots)},
                 {"reads_early", task.implementation->traits().reads_early},
                 {"assumed", task.implementation->traits().assumed},
                 {"workspace_bytes", task.implementation->traits().workspace_bytes},
                 {"flops", cost.flops},
                 {"bytes", cost.bytes}};
    if (!seconds.empty() && IsTimed(task, plan.slots)) {
      step["microseconds"] = seconds[i] * 1e6;
      const double least = LeastSeconds(task.step, plan.device->info());
      if (least > 0) step["share_of_limit"] = least / seconds[i];
    }
    steps.push_back(std::move(step));
  }
  return Dump({{"graph", graph.name},
               {"device", plan.device->info().name},
               {"arena_bytes", plan.arena.bytes},
               {"scratch_bytes", plan.scratch_bytes},
               {"replay", plan.replay},
               {"differs_in_capture", plan.differs_in_capture},
               {"steps", steps}});
}

std::string TuningReport(std::span<const TunedProblem> problems) {
  Json list = Json::array();
  for (const TunedProblem& tuned : problems) {
    list.push_back({{"problem", tuned.problem},
                    {"default", tuned.default_name},
                    {"chosen", tuned.chosen_name},
                    {"default_microseconds", tuned.default_seconds * 1e6},
                    {"chosen_microseconds", tuned.chosen_seconds * 1e6},
                    {"candidates", tuned.candidates},
                    {"rejected", tuned.rejected}});
  }
  return Dump({{"problems", list}});
}

std::string DevicesReport() {
  Json backends = Json::array();
  for (const Backend& backend : Backends()) {
    Json report = {{"name", backend.devices.name},
                   {"available", true},
                   {"reason", ""},
                   {"caveat", backend.devices.caveat},
                   {"devices", Json::array()}};
    try {
      for (int index = 0; index < backend.devices.count(); ++index) {
        const DeviceInfo& info = backend.devices.device(index).info();
        Json libraries = LibrariesOf(backend);
        if (!info.driver.empty()) libraries["driver"] = info.driver;
        report["devices"].push_back({{"id", info.name},
                                     {"model", info.model},
                                     {"memory_bytes", info.memory_bytes},
                                     {"architecture", info.architecture},
                                     {"libraries", libraries},
                                     {"notes", NotesOn(backend, info)}});
      }
    } catch (const Error& error) {
      report["available"] = false;
      report["reason"] = error.what();
    }
    backends.push_back(std::move(report));
  }
  return Dump({{"backends", backends}});
}

std::string PoolReport() {
  PoolStats pool = GetPoolStats();
  for (const HandleKind* kind : AllKinds()) pool.handles.try_emplace(kind->name);
  const Counters counters = CountersOfAllThreads();
  const MemoryStats memory = GetMemoryStats();
  return Dump({{"entries", pool.threads},
               {"idle_entries", pool.idle_threads},
               {"handles", pool.handles},
               {"device_bytes", memory.device_bytes},
               {"host_bytes", memory.host_bytes},
               {"pinned_bytes", memory.pinned_bytes},
               {"allocations", memory.allocations},
               {"modules", LoadedModuleCount()},
               {"plans", counters.plans},
               {"calls", counters.calls},
               {"recordings", counters.recordings},
               {"replays", counters.replays}});
}

}  // namespace byoblas::runtime
