// What the runtime needs of a device. Each back end in contrib/ implements it.
#pragma once

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/tensor_map.h"

namespace byoblas::runtime {

// The vendor's stream handle. Addresses are reused, so only Device::StreamId identifies a stream.
using Stream = void*;
using OwnedStream = std::shared_ptr<void>;

// A kernel of a loaded Module.
using Function = void*;

struct DeviceInfo {
  DLDevice id{};
  std::string name;      // "cuda:0"
  std::string model;     // "NVIDIA H100 80GB HBM3"
  std::string driver;    // Its version, if there is one.
  int architecture = 0;  // 90 for sm_90.
  int multiprocessors = 0;
  size_t memory_bytes = 0;
  size_t cache_bytes = 0;          // The last level.
  size_t shared_memory_bytes = 0;  // The most that one block may ask for.
  double bytes_per_second = 0;     // Rated; 0 if unknown.
  double half_flops = 0;           // Rated dense f16 operations a second; 0 if unknown.
  size_t advised_workspace_bytes = 32 << 20;
  int64_t driver_version = 0;  // 10000 * major + 100 * minor + patch.
  DLDeviceType pinned_type = kDLCPU;
  int warp_threads = 0;
  int max_block_threads = 0;
  int max_multiprocessor_threads = 0;
  std::array<int, 3> max_grid = {};
  std::array<int, 3> max_block = {};
  int max_cluster = 1;  // Blocks. Only a Partition's info tells of more than one.
  // How many multiprocessors clusters of 2, 3 and so on up to 8 blocks can fill, with a block on
  // each. A cluster lies within one group of them, and cards of one model differ in their groups.
  std::array<int, 7> clustered_multiprocessors = {};
  bool is_part = false;    // It describes a Partition that is not the whole device.
  bool is_absent = false;  // It describes an AbsentCard, so no driver or library may be opened.
  // Whether it has AllocateOnStream, in a capture too.
  bool allocates_on_streams = false;
  bool free_stalls = false;  // Whether Free waits for all the work on the device.
  // Whether a new stream may get the id of an old one, whose work may still be in flight.
  bool reuses_stream_ids = false;

  // For clusters of up to max_cluster blocks, and of no more than 8.
  [[nodiscard]] int MultiprocessorsFor(int cluster) const {
    return cluster == 1 ? multiprocessors : clustered_multiprocessors.at(cluster - 2);
  }
};

struct KernelLaunch {
  Function function = nullptr;
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {1, 1, 1};
  uint32_t shared_bytes = 0;
  std::array<uint32_t, 3> cluster = {1, 1, 1};  // In blocks.
  // The kernel waits for its predecessor itself, so it may be started with programmatic dependent
  // launch where the device has that.
  bool pdl = false;
  void** arguments = nullptr;  // Copied before the launch returns.

  [[nodiscard]] uint32_t cluster_blocks() const { return cluster[0] * cluster[1] * cluster[2]; }
};

class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;
};

class Event : public Resource {
 public:
  virtual void Record(Stream stream) = 0;
  // Also true once the device has failed, since no work will run any more.
  [[nodiscard]] virtual bool Done() const noexcept = 0;
  virtual void Wait() const = 0;
  // Later work on `stream`, of the current device, waits for the event.
  virtual void Hold(Stream stream) const = 0;
};

class Module : public Resource {
 public:
  // Loads the kernel now, and lets it use all the shared memory that the device allows.
  [[nodiscard]] virtual Function Find(const char* name) const = 0;
  // The size of each of a kernel's parameters, if the driver can tell.
  [[nodiscard]] virtual std::optional<std::vector<size_t>> ParameterBytes(Function) const {
    return {};
  }
};

// Work that is launched as one.
class Recording : public Resource {
 public:
  virtual void Launch(Stream stream) = 0;
};

// Builds a Recording from a chain of kernels, with no stream capture.
class Recorder : public Resource {
 public:
  virtual void Add(const KernelLaunch& launch) = 0;
  [[nodiscard]] virtual std::unique_ptr<Recording> Finish() = 0;
};

class Device;

// The multiprocessors that a stream's work runs on. That is the whole device, except under a green
// context, which has some of them and shares the device's memory, kernels and events. Partitions
// live as long as the process.
class Partition : public Resource {
 public:
  explicit Partition(Device& device) : device_(device) {}

  [[nodiscard]] Device& device() const { return device_; }
  // The device's, with the limits of this part of it. Needs a RelaxedCaptureScope of this
  // partition.
  [[nodiscard]] virtual const DeviceInfo& info() const;
  // Whether its context is current, and is that of `stream`. This is the usual case, and quicker to
  // confirm than Locate and a DeviceScope are to go through. It may say no in doubt.
  [[nodiscard]] virtual bool IsCurrentFor(Stream stream) const noexcept;
  // As Device::Enter, but no other partition of the device will do.
  [[nodiscard]] virtual std::optional<int> Enter() const;

 private:
  Device& device_;
};

// The bytes of scratch that all threads hold on a device. See runtime/pool/scratch_budget.h.
struct ScratchAccount {
  std::atomic<size_t> kept = 0;
  std::atomic<size_t> captured = 0;
  std::atomic<int64_t> last_sweep = 0;  // In seconds of the steady clock.
};

// A card, as one of the driver's contexts sees it: each context has memory, kernels and events of
// its own, and so is a Device of its own.
//
// Devices live as long as the process, and every method is thread-safe. Methods need a
// DeviceScope, and all but the launches and stream queries need a RelaxedCaptureScope; so does
// destroying a Resource.
class Device : public Resource {
 public:
  // The devices of one card share the settings of the `first`.
  explicit Device(Device* first = nullptr) : first_(first != nullptr ? *first : *this) {}

  [[nodiscard]] virtual const DeviceInfo& info() const noexcept = 0;
  // Work on the host is finished when a call returns, so it has no events or recordings.
  [[nodiscard]] bool is_host() const noexcept { return info().id.device_type == kDLCPU; }

  // The most that a vendor's workspace, or scratch for the application, may be.
  [[nodiscard]] size_t scratch_limit() const noexcept {
    const size_t limit = first_.scratch_limit_.load(std::memory_order_relaxed);
    return limit == kAsAdvised ? info().advised_workspace_bytes : limit;
  }
  void set_scratch_limit(size_t bytes) noexcept {
    first_.scratch_limit_ = std::min(bytes, info().memory_bytes);
  }
  [[nodiscard]] ScratchAccount& scratch_account() noexcept { return scratch_account_; }

  // Where on this card the work on `stream` runs, which may be another Device. A default stream is
  // that of the thread's current context. Needs no scope, and throws if we cannot serve it.
  [[nodiscard]] virtual const Partition& Locate(Stream /*stream*/) { return whole(); }
  // Whatever must outlive a partition is made in a scope of this one.
  [[nodiscard]] virtual const Partition& whole() const noexcept { return whole_; }

  // Whether this thread may use and free what the device holds, unasked. Not in a forked child, nor
  // after a reset, nor in a context of the application's that is not current and so may be gone.
  [[nodiscard]] virtual bool usable() const noexcept { return true; }
  // Throws if a reset has destroyed what the device held. Needs no scope.
  virtual void RefuseIfReset() const {}
  // Makes the device current, unless a partition of it is. If it returns anything, Leave must
  // follow, and be given that.
  [[nodiscard]] virtual std::optional<int> Enter() { return std::nullopt; }
  virtual void Leave(int /*entered*/) noexcept {}
  // Exempts this thread from the rules of open captures; returns the mode to restore.
  [[nodiscard]] virtual int Relax() noexcept { return 0; }
  virtual void Restore(int /*mode*/) noexcept {}

  // 256-byte aligned and usable on any stream. Null if memory has run out.
  [[nodiscard]] virtual void* Allocate(size_t bytes) = 0;
  // No work uses the memory any more. Must not stall the device, unless its info says so.
  virtual void Free(void* data) noexcept = 0;
  // Memory for the work that is put on `stream` between its allocation and FreeOnStream. Neither
  // call waits.
  [[nodiscard]] virtual void* AllocateOnStream(size_t bytes, Stream /*stream*/) {
    return Allocate(bytes);
  }
  virtual void FreeOnStream(void* data, Stream /*stream*/) noexcept { Free(data); }
  // Lets other cards in this process write all of our memory, as they can the application's.
  virtual void OpenMemoryToPeers() {}
  // Hands freed memory back to the system.
  virtual void TrimMemory() {}
  // Host memory that the device can reach; null if that has run out. Freeing may stall the device.
  [[nodiscard]] virtual void* AllocatePinned(size_t bytes);
  virtual void FreePinned(void* /*data*/) noexcept {}
  virtual void Copy(void* to, const void* from, size_t bytes, Stream stream) = 0;

  // A stream that does not synchronise with the legacy one. Lower priorities are more urgent.
  [[nodiscard]] virtual OwnedStream NewStream(int /*priority*/) { return nullptr; }
  virtual void Synchronize(Stream /*stream*/) {}
  // Ruins any capture that is open in the process, so it is only for a trim or a shutdown.
  virtual void SynchronizeAll() {}
  // Calls back once, after the work on the stream, on a thread that may not call the driver.
  virtual void AddCallback(Stream /*stream*/, const std::function<void(bool succeeded)>& callback) {
    callback(true);
  }
  [[nodiscard]] virtual std::unique_ptr<Event> NewEvent() { return nullptr; }
  // The id of the capture that the stream is in. Ask this first: other queries ruin a capture.
  [[nodiscard]] virtual std::optional<uint64_t> CaptureId(Stream /*stream*/) { return {}; }
  [[nodiscard]] virtual uint64_t StreamId(Stream /*stream*/) { return 0; }
  // The graph being captured on `stream` takes a share of `resource`. It lets go on a thread that
  // may not call the driver.
  virtual void KeepForCapture(Stream stream, const std::shared_ptr<const void>& resource);

  [[nodiscard]] virtual std::unique_ptr<Module> Load(std::span<const unsigned char> image);
  virtual void Launch(const KernelLaunch& launch, Stream stream);
  // Like a launch, this needs no RelaxedCaptureScope. `data` is aligned to 16 bytes.
  virtual void Encode(const BoxedTensor& tensor, const void* data, TensorMap& map);
  [[nodiscard]] virtual std::unique_ptr<Recorder> NewRecorder();
  // Records, by stream capture, what `enqueue` puts on the private stream that it is given.
  [[nodiscard]] virtual std::unique_ptr<Recording> Capture(
      const std::function<void(Stream)>& enqueue);

  // The device's time, in seconds, for the `launches` or so that `enqueue` puts on `stream`.
  [[nodiscard]] virtual double Time(Stream stream, int launches,
                                    const std::function<void()>& enqueue) = 0;

  // Named ranges for the vendor's profiler.
  virtual void BeginRange(const char* /*name*/) noexcept {}
  virtual void EndRange() noexcept {}

 private:
  static constexpr size_t kAsAdvised = SIZE_MAX;

  Device& first_;
  std::atomic<size_t> scratch_limit_ = kAsAdvised;
  ScratchAccount scratch_account_;
  const Partition whole_{*this};
};

// Throws if `stream` is capturing. The driver would refuse `action` too, but ruin the capture.
void RefuseCapture(Device& device, Stream stream, const char* action);

// Throws unless the work on `stream` runs on `device`, which `what` was made on.
void RequireSameContext(Device& device, Stream stream, const char* what);

// Makes a device, or one partition of it, current for this thread, then puts back what was current.
class DeviceScope {
 public:
  explicit DeviceScope(Device& device) : device_(device), entered_(device.Enter()) {}
  // Does nothing if the device `is_current` already.
  DeviceScope(Device& device, bool is_current)
      : device_(device), entered_(is_current ? std::nullopt : device.Enter()) {}
  explicit DeviceScope(const Partition& partition)
      : device_(partition.device()), entered_(partition.Enter()) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (entered_) device_.Leave(*entered_);
  }

 private:
  Device& device_;
  std::optional<int> entered_;
};

// Allocating, loading and waiting spoil nobody's capture while this lives.
class CaptureModeScope {
 public:
  explicit CaptureModeScope(Device& device) noexcept : device_(device), mode_(device.Relax()) {}
  CaptureModeScope(const CaptureModeScope&) = delete;
  CaptureModeScope& operator=(const CaptureModeScope&) = delete;
  ~CaptureModeScope() { device_.Restore(mode_); }

 private:
  Device& device_;
  int mode_;
};

// Makes a device or partition current, with the capture mode relaxed. All slow work needs one.
class RelaxedCaptureScope {
 public:
  explicit RelaxedCaptureScope(Device& device) : current_(device), relaxed_(device) {}
  explicit RelaxedCaptureScope(const Partition& partition)
      : current_(partition), relaxed_(partition.device()) {}

 private:
  DeviceScope current_;
  CaptureModeScope relaxed_;
};

class ProfilerRange {
 public:
  ProfilerRange(Device& device, const char* name) : device_(device) { device.BeginRange(name); }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange() { device_.EndRange(); }

 private:
  Device& device_;
};

}  // namespace byoblas::runtime
