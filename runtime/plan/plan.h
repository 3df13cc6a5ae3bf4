#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/lower/binding.h"
#include "runtime/plan/arena.h"
#include "runtime/plan/constants.h"
#include "runtime/select/external_resources.h"
#include "runtime/select/resolver.h"

namespace byoblas::runtime {

// All that is decided for one layout of a call's tensors. Immutable once published, and valid on
// any thread, and any stream of its partition.
struct Plan {
  // A task that is part of each call.
  struct Launch {
    const Implementation* implementation;
    std::string label;
  };

  uint64_t id = 0;
  std::vector<int64_t> signature;  // What it was made for.
  DLDevice place{};                // What DeviceOf said of the tensors.
  Device* device = nullptr;
  const Partition* partition = nullptr;
  std::vector<View> arguments;  // Inputs, outputs and constants, by slot.
  std::vector<Extent> extents;  // Of each.
  size_t input_count = 0;
  size_t output_count = 0;

  Slots slots;
  std::vector<Task> tasks;
  std::vector<Launch> launches;
  // The handles that the launches need: the thread's, and those that are per stream.
  std::vector<const HandleKind*> thread_handles;
  std::vector<const HandleKind*> stream_handles;
  Arena arena;
  size_t scratch_bytes = 0;  // The arena, then the largest workspace.
  bool replay = false;
  // The host's time has decided a choice, so that a capture is better served by another plan.
  bool differs_in_capture = false;

  Constants::Placement constants;
  std::shared_ptr<Communicator> communicator;  // Null unless a step is a collective.
  // What work in flight and the caller's captures must keep alive, if there is anything: the
  // constants' memory and the communicator.
  GraphOwned needs;

  [[nodiscard]] bool calls_vendor() const {
    return !thread_handles.empty() || !stream_handles.empty();
  }
};

// Decides everything, but places no constants and allocates no device memory. Needs a
// RelaxedCaptureScope of the partition to plan for.
[[nodiscard]] Plan MakePlan(const Graph& graph, const Binding& binding,
                            const ExternalResources& resources, ThreadDeviceState& device_state,
                            const Options& options, Chooser* chooser, Purpose purpose);

// A number that no other call returns.
[[nodiscard]] uint64_t NewId();

}  // namespace byoblas::runtime
