#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/base/fork_aware_mutex.h"
#include "runtime/exec/launch.h"
#include "runtime/plan/plan.h"
#include "runtime/pool/pool.h"
#include "runtime/tune/tuner.h"

namespace byoblas::runtime {

struct Profile {
  Plan plan;
  std::vector<double> seconds;  // For each task; 0 for those that are not timed.
};

// A loaded graph with its settings and plans. Every method is thread-safe.
class Executor {
 public:
  explicit Executor(Graph graph);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() { Forget(id_); }

  [[nodiscard]] const Graph& graph() const { return graph_; }

  void SetOption(std::string_view name, std::string_view value);
  // Tensors on a device are borrowed, unless there is a stream to copy them after.
  void SetConstants(std::span<const DLTensor> tensors, std::optional<Stream> copy_after = {});
  void ReadConstant(size_t index, std::span<std::byte> dense) const;
  void MarkStable(size_t input);
  // For each input, whether it is marked, by the graph's text or by MarkStable.
  [[nodiscard]] std::vector<bool> stable() const;
  // An empty `kernel` stands for all that have no image of their own.
  void SetImage(const std::string& kernel, std::span<const unsigned char> image);
  void SetCommunicator(std::shared_ptr<Communicator> communicator);

  void Run(const Arguments& arguments, Stream stream) const;
  // Returns 0; or, with nothing enqueued, the scratch that the caller must bring.
  [[nodiscard]] size_t Run(const Arguments& arguments, Stream stream,
                           std::span<std::byte> scratch) const;
  [[nodiscard]] size_t ScratchBytes(const Arguments& arguments, Stream stream) const;
  void Prepare(const Arguments& arguments, Stream stream) const;

  [[nodiscard]] Plan Describe(const Arguments& arguments) const;
  [[nodiscard]] Profile TimeSteps(const Arguments& arguments) const;
  [[nodiscard]] std::vector<TunedProblem> Tune(const Arguments& arguments, bool exhaustive,
                                               const Progress& progress);

 private:
  // What plans are made from, and the plans.
  struct Shared {
    Options options;
    Constants constants;
    std::vector<bool> stable;
    ExternalResources resources;
    std::optional<Choices> choices;  // Read from the tuning file when first needed.
    LruCache<std::shared_ptr<const Plan>> plans{256};
  };

  // Leaves the tensors' addresses in the thread's ExecutorState. Needs the ThreadLock.
  [[nodiscard]] Dispatch LookUp(ThreadState& thread, const Arguments& arguments,
                                Stream stream) const;
  // What LookUp found; or, if the stream is capturing, what is best for that.
  [[nodiscard]] Dispatch ForStream(const Dispatch& dispatch, const Arguments& arguments) const;
  [[nodiscard]] Dispatch ForCaptures(const Dispatch& dispatch, const Arguments& arguments) const;
  // The plan for the signature that is in the thread's ExecutorState. It is one for captures if
  // there is a plan for the same tensors that is `launched`.
  [[nodiscard]] Dispatch Find(ThreadState& thread, const Arguments& arguments, Stream stream,
                              const Plan* launched = nullptr) const;
  [[nodiscard]] bool Submit(const Dispatch& dispatch) const;
  [[nodiscard]] std::shared_ptr<const Plan> FindOrMakePlan(ThreadState& thread,
                                                           const Arguments& arguments,
                                                           Stream stream,
                                                           const Plan* launched) const;
  // Calls `body` with the call's binding and context, under both locks and in a
  // RelaxedCaptureScope.
  template <typename Body>
  auto Study(const Arguments& arguments, const Body& body) const;

  // The caller of NewPlan, RequireResources, BindAll or choices holds `mutex_`.
  [[nodiscard]] Plan NewPlan(const Binding& binding, ThreadDeviceState& device_state, Tuner& tuner,
                             Purpose purpose = Purpose::kLaunch) const;
  void RequireResources(const Task& task, const Device& device) const;
  [[nodiscard]] Binding BindAll(const Arguments& arguments) const;
  [[nodiscard]] Choices& choices() const;

  // For methods that take no ThreadLock. A callback is refused, since its caller may hold `mutex_`.
  [[nodiscard]] std::unique_lock<ForkAwareMutex> LockOutsideCall() const;
  template <typename Change>
  void Reconfigure(const Change& change);

  const Graph graph_;
  const uint64_t id_ = NewId();
  // Part of every plan's key, and replaced whenever the settings change.
  std::atomic<uint64_t> epoch_ = NewId();
  // Taken after the ThreadLock, and never by a call whose thread has the plan.
  mutable ForkAwareMutex mutex_;
  mutable Shared shared_;
};

}  // namespace byoblas::runtime
