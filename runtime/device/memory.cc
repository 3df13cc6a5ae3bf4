#include "runtime/device/memory.h"

#include <algorithm>
#include <list>
#include <thread>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/base/global.h"

namespace byoblas::runtime {
namespace {

struct Retired {
  Device* device;
  std::shared_ptr<Event> fence;
  std::shared_ptr<const void> resource;
};

struct Queue {
  std::list<Retired> items;
  int batches = 0;  // Taken out, and being worked on.

  void AfterFork() { batches = 0; }
};

// Returns what is held afterwards on such devices.
size_t Account(const Device& device, ptrdiff_t bytes) {
  const Global<MemoryStats> stats;
  if (bytes > 0) ++stats->allocations;
  return (device.is_host() ? stats->host_bytes : stats->device_bytes) += bytes;
}

class Allocation : public Resource {
 public:
  Allocation(Device& device, size_t bytes)
      : device_(device), bytes_(static_cast<ptrdiff_t>(bytes)), data_(device.Allocate(bytes)) {
    if (data_ == nullptr) {
      Collect(/*wait=*/!device.is_host());  // Outgrown scratch may be all that is in the way.
      device.TrimMemory();
      data_ = device.Allocate(bytes);
    }
    if (data_ == nullptr) {
      Fail(ErrorKind::kOutOfMemory, "out of memory on ", device.info().name, ": ", bytes,
           " bytes are needed, and byoblas holds ", Account(device, 0));
    }
    Account(device_, bytes_);
  }

  ~Allocation() override {
    device_.Free(data_);
    Account(device_, -bytes_);
  }

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  Device& device_;
  ptrdiff_t bytes_;
  void* data_;
};

// Puts back on the queue whatever is still in the list, also when a device fails.
struct Batch {
  std::list<Retired> items;
  bool alone = false;  // No other thread had taken any out.

  Batch() {
    const Global<Queue> queue;
    items.swap(queue->items);
    alone = queue->batches++ == 0;
  }
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() {
    const Global<Queue> queue;
    queue->items.splice(queue->items.begin(), items);
    --queue->batches;
  }
};

bool Destroy(Retired& item, bool wait) {
  if (!item.device->usable()) return false;
  const SlowScope scope(*item.device);
  if (item.fence && !item.fence->Done()) {
    if (!wait) return false;
    item.fence->Wait();
  }
  item.resource.reset();
  item.fence.reset();
  return true;
}

}  // namespace

Buffer Allocate(Device& device, size_t bytes) {
  Collect();
  const SlowScope scope(device);
  auto allocation = std::make_shared<Allocation>(device, std::max<size_t>(bytes, 1));
  std::byte* data = allocation->data();
  return {data, [&device, allocation = std::move(allocation)](std::byte*) mutable {
            Retire(device, nullptr, std::move(allocation));
          }};
}

void Retire(Device& device, std::shared_ptr<Event> fence, std::shared_ptr<const void> resource) {
  if (device.is_host()) return;
  Global<Queue>()->items.push_back({&device, std::move(fence), std::move(resource)});
}

void Collect(bool wait) {
  // Destroying one resource may retire the buffers that it held.
  for (bool again = true; again;) {
    {
      Batch batch;
      again = batch.items.remove_if([&](Retired& item) { return Destroy(item, wait); }) > 0;
      if (!wait || batch.alone) continue;
    }
    again = true;
    std::this_thread::yield();
  }
}

MemoryStats GetMemoryStats() { return *Global<MemoryStats>(); }

}  // namespace byoblas::runtime
