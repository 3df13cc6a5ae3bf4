#include "runtime/plan/constants.h"

#include <algorithm>

#include "runtime/base/error.h"
#include "runtime/base/tensor.h"
#include "runtime/plan/backend.h"
#include "runtime/plan/binding.h"
#include "runtime/plan/private_stream.h"

namespace byoblas::runtime {
namespace {

constexpr ErrorKind kInvalid = ErrorKind::kInvalidArgument;

int FirstSlot(const Graph& graph) {
  return static_cast<int>(graph.inputs.size() + graph.outputs.size());
}

// In the order of first use, so that of two slots with one content, the earlier is written.
std::vector<int> ConstantSlotsOf(std::span<const Task> tasks, const Slots& slots) {
  std::vector<int> used;
  std::vector<bool> seen(slots.size());
  for (const Task& task : tasks) {
    for (const View* view : OperandsOf(task.step)) {
      if (IsConstant(slots, *view) && !seen[view->slot]) used.push_back(view->slot);
      seen[view->slot] = true;
    }
  }
  return used;
}

}  // namespace

Constants::Constants(const Graph& graph) : graph_(&graph), has_values_(graph.constants.empty()) {
  int slot = FirstSlot(graph);
  for (const int value : graph.constants) {
    constants_.push_back({View::Dense(slot++, graph.values[value].type, graph.shapes[value])});
  }
}

Constants::Constants(const Graph& graph, std::span<const DLTensor> tensors) : Constants(graph) {
  CheckCount("constant", constants_.size(), tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const View declared = constants_[i].view;
    WithContext(
        [&] { return DescribeSlot(graph, declared.slot); },
        [&] {
          Constant constant{ViewOf(tensors[i], declared.type, declared.shape, declared.slot),
                            HomeOf(tensors[i].device), AddressOf(tensors[i])};
          View& view = constant.view;
          if (constant.address == nullptr && view.count() > 0) Fail(kInvalid, "its data is null");
          if (constant.home.device_type == kDLCPU) {
            const auto [begin, end] = view.extent();
            constant.host_copy = Allocate(OpenDevice(constant.home), end - begin);
            std::copy(constant.address + begin, constant.address + end, constant.host_copy.get());
            constant.address = constant.host_copy.get();
            view.offset = -begin;
            view.slot_alignment = kMaxAlignment;
          }
          constants_[i] = std::move(constant);
        });
  }
  has_values_ = true;
}

std::vector<View> Constants::views() const {
  std::vector<View> views;
  for (const Constant& constant : constants_) views.emplace_back(constant.view).stable = true;
  return views;
}

Constants::Placement Constants::Place(Context& context, std::span<const Task> tasks,
                                      const Slots& slots) {
  if (!has_values_) {
    Fail(kInvalid, "its ", constants_.size(), " constants have not been set; the first is ",
         DescribeSlot(*graph_, FirstSlot(*graph_)));
  }
  Device& device = context.device();
  Placement placement;
  Copies fresh;  // Published only once they are whole.
  std::vector<std::byte*> addresses(slots.size());
  std::vector<bool> unwritten(slots.size());
  PrivateStream stream(device);

  for (const int slot : ConstantSlotsOf(tasks, slots)) {
    const Constant* given = slots[slot].kind == Slot::Kind::kConstant
                                ? &constants_[slot - FirstSlot(*graph_)]
                                : nullptr;
    if (given != nullptr && !given->host_copy) {
      CheckHome(*given, device);
      addresses[slot] = placement.borrowed.emplace_back(slot, given->address).second;
    } else if (given != nullptr && device.is_host()) {
      addresses[slot] = placement.memory.emplace_back(given->host_copy).get();
    } else {
      const Copies::key_type key(&device, slots[slot].content);
      Buffer& copy = copies_.contains(key) ? copies_[key] : fresh[key];
      if (!copy) {
        const int64_t bytes = given != nullptr ? given->view.extent().end : slots[slot].bytes;
        copy = Allocate(device, bytes);
        if (given != nullptr && bytes > 0)
          device.Copy(copy.get(), given->address, bytes, stream.get());
        unwritten[slot] = given == nullptr;
      }
      addresses[slot] = placement.memory.emplace_back(copy).get();
    }
    placement.addresses.emplace_back(slot, addresses[slot]);
  }

  for (const Task& task : tasks) {
    if (unwritten[OutputOf(task.step).slot])
      task.implementation->Enqueue({context, stream.get(), addresses.data()});
  }
  stream.Wait();
  copies_.merge(fresh);
  return placement;
}

void Constants::CheckHome(const Constant& borrowed, const Device& device) const {
  if (SameDevice(borrowed.home, device.info().id)) return;
  Fail(kInvalid, DescribeSlot(*graph_, borrowed.view.slot), ": expected device ",
       device.info().name, ", like the call's tensors, but got ", ToString(borrowed.home));
}

}  // namespace byoblas::runtime
