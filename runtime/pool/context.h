#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "runtime/device/memory.h"
#include "runtime/pool/lane.h"

namespace byoblas::runtime {

// A vendor's handle, owned.
using Handle = std::unique_ptr<void, void (*)(void*)>;

struct HandleKind {
  const char* name;
  Handle (*create)();
  // For handles that carry a stream and a workspace; otherwise both null.
  size_t (*workspace_bytes)(const DeviceInfo& device) = nullptr;
  void (*bind)(void* handle, Stream stream, void* workspace, size_t bytes) = nullptr;
};

// What one thread holds on one device. Its methods need a DeviceScope and the entry's lock.
class Context {
 public:
  explicit Context(Device& device) : device_(device) {}

  [[nodiscard]] Device& device() const { return device_; }

  [[nodiscard]] void* GetHandle(const HandleKind& kind) {
    for (const auto& [its_kind, handle] : handles_) {
      if (its_kind == &kind) return handle.get();
    }
    return CreateHandle(kind);
  }

  // Hands a handle to the host, bound to `stream`. EndLoan follows the work that used it.
  [[nodiscard]] void* Lend(const HandleKind& kind, Stream stream);
  void EndLoan(Stream stream);

  // The stream may not be capturing.
  [[nodiscard]] Lane& LaneOf(Stream stream);

  // Scratch that belongs to the graph being captured, shared only along this stream of it.
  [[nodiscard]] std::byte* CaptureScratch(uint64_t capture_id, Stream stream, size_t bytes);

  // These two never call the driver.
  void Forget(uint64_t owner);
  void DropLanes() { lanes_.clear(); }

  // Waits for the whole device, and ruins any capture that is open in the process.
  void DestroyHandles();

  [[nodiscard]] const auto& handles() const { return handles_; }

 private:
  // A workspace that the host may be using, in work that no fence follows yet.
  struct Loan {
    uint64_t stream_id;
    Buffer workspace;
  };

  struct Captured {
    uint64_t capture_id = 0;
    Stream stream = nullptr;
    size_t bytes = 0;
    std::weak_ptr<std::byte> scratch;
  };

  void* CreateHandle(const HandleKind& kind);

  Device& device_;
  std::vector<std::pair<const HandleKind*, Handle>> handles_;
  std::list<Lane> lanes_;  // The most recently used first.
  std::vector<Loan> loans_;
  std::vector<Captured> captured_;  // The streams of the latest capture.
};

}  // namespace byoblas::runtime
