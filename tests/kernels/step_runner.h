// Runs implementations of one step on a device, and tells which kernels they launched.
#pragma once

#include <cstddef>
#include <set>
#include <vector>

#include "runtime/backend/provider.h"
#include "runtime/device/memory.h"
#include "runtime/device/private_stream.h"
#include "runtime/step/schedule.h"
#include "tests/kernels/host_tensors.h"

namespace byoblas::test {

// Needs a RelaxedCaptureScope throughout.
class StepRunner final : private runtime::Recorder {
 public:
  explicit StepRunner(runtime::ThreadDeviceState& state)
      : state_(state), device_(state.device()), stream_(device_) {}

  // Copies the tensors to the device. `slots` starts with theirs, and may go on with temporaries.
  void Upload(const HostTensors& tensors, const runtime::Slots& slots) {
    buffers_.clear();
    addresses_.clear();
    runtime::Collect();
    for (const runtime::Slot& slot : slots) {
      addresses_.push_back(buffers_.emplace_back(runtime::Allocate(device_, slot.bytes)).get());
    }
    for (size_t i = 0; i < tensors.slots().size(); ++i) {
      const Bytes& bytes = tensors.slots()[i];
      device_.Copy(addresses_[i], bytes.data(), bytes.size(), stream_.get());
    }
    stream_.Wait();
  }

  // The slots of the step's outputs are first restored to what `tensors` holds. Returns what they
  // hold after the tasks.
  std::vector<Bytes> Run(const std::vector<runtime::Task>& tasks, const runtime::Step& step,
                         const HostTensors& tensors) {
    const std::vector<const runtime::View*> views = OutputsOf(step);
    std::vector<Bytes> outputs;
    for (const runtime::View* view : views) {
      const Bytes& bytes = outputs.emplace_back(tensors.slots()[view->slot]);
      device_.Copy(addresses_[view->slot], bytes.data(), bytes.size(), stream_.get());
    }
    stream_.Wait();
    for (const runtime::Task& task : tasks) {
      const size_t workspace_bytes = task.implementation->traits().workspace_bytes;
      if (workspace_bytes > 0) buffers_.push_back(runtime::Allocate(device_, workspace_bytes));
      task.implementation->Enqueue(
          {.handles = state_,
           .stream = stream_.get(),
           .slots = addresses_.data(),
           .workspace = workspace_bytes > 0 ? buffers_.back().get() : nullptr,
           .recorder = this});
    }
    for (size_t i = 0; i < views.size(); ++i) {
      device_.Copy(outputs[i].data(), addresses_[views[i]->slot], outputs[i].size(), stream_.get());
    }
    stream_.Wait();
    return outputs;
  }

  [[nodiscard]] const std::set<runtime::Function>& launched() const { return launched_; }

 private:
  // A call hands each of its launches to its recorder, which here launches it at once.
  void Add(const runtime::KernelLaunch& launch) override {
    device_.Launch(launch, stream_.get());
    launched_.insert(launch.function);
  }
  std::unique_ptr<runtime::Recording> Finish() override { return nullptr; }

  runtime::ThreadDeviceState& state_;
  runtime::Device& device_;
  std::vector<runtime::Buffer> buffers_;
  std::vector<std::byte*> addresses_;
  std::set<runtime::Function> launched_;
  runtime::PrivateStream stream_;
};

}  // namespace byoblas::test
