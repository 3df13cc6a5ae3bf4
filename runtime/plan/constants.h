#pragma once

#include <dlpack/dlpack.h>

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/device/memory.h"
#include "runtime/graph/graph.h"
#include "runtime/plan/schedule.h"

namespace byoblas::runtime {

// A graph's constants, and the copies made of them on each device. Not thread-safe.
class Constants {
 public:
  // Constants that have no values yet, and are taken to be dense.
  explicit Constants(const Graph& graph);
  // Copies host tensors and borrows the others.
  Constants(const Graph& graph, std::span<const DLTensor> tensors);

  [[nodiscard]] std::vector<View> views() const;

  struct Placement {
    std::vector<std::pair<int, std::byte*>> addresses;  // By slot.
    std::vector<std::pair<int, std::byte*>> borrowed;   // Those that are the caller's memory.
    std::vector<Buffer> memory;                         // The rest.
  };

  // Gives an address on the context's device to each constant slot that the tasks use, uploading
  // and converting what is not there yet, and waits for that. Needs a SlowScope.
  [[nodiscard]] Placement Place(Context& context, std::span<const Task> tasks, const Slots& slots);

 private:
  struct Constant {
    View view;
    DLDevice home{kDLCPU, 0};
    std::byte* address = nullptr;
    Buffer host_copy;  // Null if it is borrowed.
  };

  using Copies = std::map<std::pair<const Device*, std::string>, Buffer>;  // By Slot::content.

  void CheckHome(const Constant& borrowed, const Device& device) const;

  const Graph* graph_;
  bool has_values_;
  std::vector<Constant> constants_;
  Copies copies_;
};

}  // namespace byoblas::runtime
