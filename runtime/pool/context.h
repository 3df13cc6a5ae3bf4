#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "runtime/device/memory.h"
#include "runtime/pool/handle_set.h"
#include "runtime/pool/lane.h"

namespace byoblas::runtime {

// What one thread holds on one device. Its methods need a DeviceScope and the entry's lock.
class Context {
 public:
  explicit Context(Device& device) : device_(device), handles_(device), stream_handles_(device) {}

  [[nodiscard]] Device& device() const { return device_; }
  [[nodiscard]] HandleSet& handles() { return handles_; }
  [[nodiscard]] const HandleSet& handles() const { return handles_; }
  [[nodiscard]] StreamHandles& stream_handles() { return stream_handles_; }
  [[nodiscard]] const StreamHandles& stream_handles() const { return stream_handles_; }
  // For a kind that is not per stream.
  [[nodiscard]] void* GetHandle(const HandleKind& kind) { return handles_.Get(kind).handle; }

  // These two hand the host a handle bound to `stream`, or scratch that nothing else uses.
  // EndLoans follows the work that used them.
  [[nodiscard]] void* Lend(const HandleKind& kind, Stream stream);
  [[nodiscard]] std::byte* LendScratch(size_t bytes, Stream stream);
  void EndLoans(Stream stream);

  // The stream may not be capturing.
  [[nodiscard]] Lane& LaneOf(Stream stream);

  // Gives the lane a handle of a per-stream kind. Returns the claim that it is under.
  [[nodiscard]] const Claim& LaneHandle(Lane& lane, const HandleKind& kind);

  // Scratch that belongs to the graph being captured, shared only along this stream of it.
  [[nodiscard]] std::byte* CaptureScratch(uint64_t capture_id, Stream stream, size_t bytes,
                                          bool for_host = false);

  // LaneHandle for that graph, likewise.
  [[nodiscard]] Claim CaptureHandle(uint64_t capture_id, Stream stream, const HandleKind& kind);

  // These four never call the driver.
  void ChangeThread();
  void Forget(uint64_t owner);
  void EmptyLanes();
  void DropLanes() { lanes_.clear(); }

  // Waits for the whole device, and ruins any capture that is open in the process.
  void DestroyHandles();

 private:
  // Memory or a claim that the host may be using, in work that no fence follows yet.
  struct Loan {
    uint64_t stream_id;
    const void* purpose;  // The kind whose workspace it is; null for scratch; or stream_handles_.
    std::shared_ptr<const void> lent;
  };

  struct Captured {
    uint64_t capture_id = 0;
    Stream stream = nullptr;
    bool for_host = false;
    size_t bytes = 0;
    std::weak_ptr<std::byte> scratch;
    std::weak_ptr<const void> claim;
  };

  void* LendStreamHandle(const HandleKind& kind, Stream stream);
  template <typename T>
  void Record(Lane& lane, Stream stream, const void* purpose, const std::shared_ptr<T>& lent);
  Captured& CapturedOn(uint64_t capture_id, Stream stream, bool for_host);

  Device& device_;
  const bool reuses_stream_ids_ = device_.info().reuses_stream_ids;
  HandleSet handles_;
  StreamHandles stream_handles_;
  std::list<Lane> lanes_;  // The most recently used first.
  std::vector<Loan> loans_;
  std::vector<Captured> captured_;  // The streams of the latest capture.
};

}  // namespace byoblas::runtime
