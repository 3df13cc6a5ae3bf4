#include "runtime/plan/constants.h"

#include <algorithm>

#include "runtime/base/error.h"
#include "runtime/base/tensor.h"
#include "runtime/plan/binding.h"
#include "runtime/plan/private_stream.h"
#include "runtime/plan/resolver.h"

namespace byoblas::runtime {
namespace {

constexpr ErrorKind kInvalid = ErrorKind::kInvalidArgument;

int FirstSlot(const Graph& graph) {
  return static_cast<int>(graph.inputs.size() + graph.outputs.size());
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
    WithContext([&] { return DescribeSlot(graph, declared.slot); },
                [&] {
                  Constant constant{ViewOf(tensors[i], declared.type, declared.slot),
                                    HomeOf(tensors[i].device), AddressOf(tensors[i])};
                  View& view = constant.view;
                  if (view.shape != declared.shape) {
                    Fail(kInvalid, "expected shape ", ToString(declared.shape), ", but got ",
                         ToString(view.shape));
                  }
                  if (constant.address == nullptr && view.count() > 0)
                    Fail(kInvalid, "its data is null");
                  if (constant.home.device_type == kDLCPU) {
                    const auto [begin, end] = view.extent();
                    constant.host_copy = Allocate(OpenDevice(constant.home), end - begin);
                    std::copy(constant.address + begin, constant.address + end,
                              constant.host_copy.get());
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
  std::vector<std::byte*> addresses(slots.size());
  std::map<std::pair<const Device*, std::string>, Buffer> made;  // Published once they are whole.
  std::vector<bool> to_convert(slots.size());
  PrivateStream stream(device);

  const auto own_copy = [&](int slot, int64_t bytes, const std::byte* upload) {
    const std::pair key(&device, slots[slot].content);
    Buffer& copy = copies_.contains(key) ? copies_[key] : made[key];
    if (!copy) {
      copy = Allocate(device, bytes);
      to_convert[slot] = upload == nullptr;
      if (upload != nullptr && bytes > 0) device.Copy(copy.get(), upload, bytes, stream.get());
    }
    return placement.memory.emplace_back(copy).get();
  };
  const auto locate = [&](int slot) -> std::byte* {
    if (slots[slot].kind == Slot::Kind::kConverted)
      return own_copy(slot, slots[slot].bytes, nullptr);
    const Constant& constant = constants_[slot - FirstSlot(*graph_)];
    if (constant.host_copy && device.is_host()) {
      return placement.memory.emplace_back(constant.host_copy).get();
    }
    if (constant.host_copy) return own_copy(slot, constant.view.extent().end, constant.address);
    if (!SameDevice(constant.home, device.info().id)) {
      Fail(kInvalid, DescribeSlot(*graph_, slot), ": expected device ", device.info().name,
           ", like the call's tensors, but got ", ToString(constant.home));
    }
    return placement.borrowed.emplace_back(slot, constant.address).second;
  };

  for (const Task& task : tasks) {
    std::vector<const View*> views = InputsOf(task.step);
    views.push_back(&OutputOf(task.step));
    for (const View* view : views) {
      const int slot = view->slot;
      if (!IsConstant(slots, *view) || addresses[slot] != nullptr) continue;
      addresses[slot] = placement.addresses.emplace_back(slot, locate(slot)).second;
    }
    if (to_convert[OutputOf(task.step).slot]) {
      task.implementation->Enqueue({context, stream.get(), addresses.data()});
    }
  }
  stream.Wait();
  copies_.merge(made);
  return placement;
}

}  // namespace byoblas::runtime
