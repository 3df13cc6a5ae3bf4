#include "runtime/exec/executor.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/base/log.h"
#include "runtime/base/tensor.h"
#include "runtime/collective/communicator.h"
#include "runtime/device/module_cache.h"
#include "runtime/exec/launch.h"
#include "runtime/exec/signature.h"
#include "runtime/tune/step_benchmark.h"

namespace byoblas::runtime {
namespace {

uint64_t KeyOf(const std::vector<int64_t>& signature) { return Hash<int64_t>(0, signature); }

void LogPlan(const Graph& graph, const Plan& plan, bool for_captures) {
  std::vector<std::string> lines = {Concat(graph.name, ": new plan ",
                                           for_captures ? "for captures " : "", "on ",
                                           plan.device->info().name, ", ", plan.scratch_bytes,
                                           " bytes of scratch", plan.replay ? ", replayed" : "")};
  for (const Task& task : plan.tasks) {
    lines.push_back(Concat("  ", task.summary, ": ", task.implementation->traits().name,
                           RunsOnce(task, plan.slots) ? ", once" : "",
                           task.reason.empty() ? "" : " (" + task.reason + ")"));
  }
  LogLines(lines);
}

std::shared_ptr<const void> NeedsOf(const Plan& plan) {
  if (plan.constants.memory.empty() && !plan.communicator) return nullptr;
  using Needs = std::pair<std::vector<Buffer>, std::shared_ptr<Communicator>>;
  return std::make_shared<Needs>(plan.constants.memory, plan.communicator);
}

// With room to align it, so that any memory of the caller's will do.
size_t CallersScratchBytes(const Plan& plan) {
  return plan.scratch_bytes == 0 ? 0 : plan.scratch_bytes + kBufferAlignment - 1;
}

double MedianSeconds(ThreadDeviceState& device_state, const Options& options, const Task& task,
                     const Slots& slots) {
  StepBenchmark benchmark(device_state, options, task.step);
  std::array<double, 5> seconds{};
  for (double& sample : seconds) sample = benchmark.Time({&task, 1}, slots);
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

}  // namespace

Executor::Executor(Graph graph)
    : graph_(std::move(graph)),
      shared_{Options::FromEnvironment(), Constants(graph_),
              std::vector<bool>(graph_.inputs.size())} {
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    shared_.stable[i] = graph_.values[graph_.inputs[i]].stable;
  }
}

std::unique_lock<ForkAwareMutex> Executor::LockOutsideCall() const {
  RefuseCallback();
  return std::unique_lock(mutex_);
}

template <typename Change>
void Executor::Reconfigure(const Change& change) {
  {
    const std::unique_lock lock = LockOutsideCall();
    change();
    shared_.plans.Clear();
    epoch_ = NewId();
  }
  Forget(id_);
}

void Executor::SetOption(std::string_view name, std::string_view value) {
  Reconfigure([&] {
    const std::string file = shared_.options.tuning_file;
    shared_.options.Set(name, value);
    if (shared_.options.tuning_file != file) shared_.choices.reset();
  });
}

void Executor::SetConstants(std::span<const DLTensor> tensors, std::optional<Stream> copy_after) {
  Constants constants(graph_, tensors, copy_after);
  Reconfigure([&] { shared_.constants = std::move(constants); });
}

void Executor::ReadConstant(size_t index, std::span<std::byte> dense) const {
  const std::unique_lock lock = LockOutsideCall();
  shared_.constants.Read(index, dense);
}

std::vector<bool> Executor::stable() const {
  const std::unique_lock lock = LockOutsideCall();
  return shared_.stable;
}

void Executor::MarkStable(size_t input) {
  if (input >= graph_.inputs.size()) {
    Fail(ErrorKind::kInvalidArgument, "input index ", input, " is out of range: the graph has ",
         graph_.inputs.size(), " inputs");
  }
  Reconfigure([&] { shared_.stable[input] = true; });
}

void Executor::SetImage(const std::string& kernel, std::span<const unsigned char> image) {
  CheckImage(image);
  const auto launches_it = [&](const Operation& operation) {
    const auto* launch = std::get_if<op::Launch>(&operation.op);
    return launch != nullptr && launch->kernel->name == kernel;
  };
  if (!kernel.empty() && std::ranges::none_of(graph_.operations, launches_it)) {
    Fail(ErrorKind::kInvalidArgument, "no node launches a kernel named \"", kernel, '"');
  }
  ExternalResources::Image copy(image.begin(), image.end());
  Reconfigure([&] { shared_.resources.images[kernel] = std::move(copy); });
}

void Executor::SetCommunicator(std::shared_ptr<Communicator> communicator) {
  Reconfigure([&] { shared_.resources.communicator = std::move(communicator); });
}

void Executor::Run(const Arguments& arguments, Stream stream) const {
  ThreadState& thread = ThisThread();
  const ThreadLock lock(thread);
  const Dispatch dispatch = ForStream(LookUp(thread, arguments, stream), arguments);
  CheckAddresses(graph_, dispatch.plan, dispatch.state);
  std::ignore = Submit(dispatch);
}

size_t Executor::Run(const Arguments& arguments, Stream stream,
                     std::span<std::byte> scratch) const {
  ThreadState& thread = ThisThread();
  const ThreadLock lock(thread);
  const Dispatch launched = LookUp(thread, arguments, stream);
  const Dispatch best = ForStream(launched, arguments);
  // The caller may have sized its scratch before the capture began.
  const auto fits = [&](const Plan& plan) { return CallersScratchBytes(plan) <= scratch.size(); };
  Dispatch dispatch = fits(launched.plan) && !fits(best.plan) ? launched : best;
  const Plan& plan = dispatch.plan;
  CheckAddresses(graph_, plan, dispatch.state);
  dispatch.caller_allocates = true;
  if (scratch.data() != nullptr && plan.scratch_bytes > 0) {
    dispatch.scratch = PlaceInScratch(graph_, plan, dispatch.state, scratch);
    if (dispatch.scratch == nullptr) return CallersScratchBytes(plan);
  }
  return Submit(dispatch) ? 0 : CallersScratchBytes(plan);
}

bool Executor::Submit(const Dispatch& dispatch) const {
  const ProfilerRange range(*dispatch.plan.device, graph_.name.c_str());
  if (!dispatch.plan.communicator) return Launch(dispatch);
  bool launched = false;
  dispatch.plan.communicator->TakeTurn(dispatch.stream, [&] { launched = Launch(dispatch); });
  return launched;
}

size_t Executor::ScratchBytes(const Arguments& arguments, Stream stream) const {
  ThreadState& thread = ThisThread();
  const ThreadLock lock(thread);
  return CallersScratchBytes(LookUp(thread, arguments, stream).plan);
}

void Executor::Prepare(const Arguments& arguments, Stream stream) const {
  ThreadState& thread = ThisThread();
  const ThreadLock lock(thread);
  const Dispatch dispatch = LookUp(thread, arguments, stream);
  Reserve(dispatch);
  if (dispatch.plan.differs_in_capture) Reserve(ForCaptures(dispatch, arguments));
}

Dispatch Executor::LookUp(ThreadState& thread, const Arguments& arguments, Stream stream) const {
  ExecutorState& state = ExecutorState::Of(thread);
  ReadSignature(arguments, stream != nullptr, state);
  state.signature.push_back(static_cast<int64_t>(epoch_.load(std::memory_order_relaxed)));
  // Only a plan says which card to ask about the stream. So the first plan for these tensors has
  // their plain signature, and those for other contexts add their partition to it.
  Dispatch first = Find(thread, arguments, stream);
  const Plan& plan = first.plan;
  first.is_current = plan.partition->IsCurrentFor(stream);
  if (first.is_current) return first;
  const Partition& partition =
      IsPortable(plan.place) ? Locate(plan.place, stream) : plan.device->Locate(stream);
  if (&partition == plan.partition) return first;
  state.signature.push_back(reinterpret_cast<intptr_t>(&partition));
  return Find(thread, arguments, stream);
}

Dispatch Executor::ForStream(const Dispatch& dispatch, const Arguments& arguments) const {
  if (!dispatch.plan.differs_in_capture) return dispatch;
  const DeviceScope scope(*dispatch.plan.device, dispatch.is_current);
  return dispatch.plan.device->CaptureId(dispatch.stream) ? ForCaptures(dispatch, arguments)
                                                          : dispatch;
}

Dispatch Executor::ForCaptures(const Dispatch& dispatch, const Arguments& arguments) const {
  constexpr int64_t kCaptured = -1;
  dispatch.state.signature.push_back(kCaptured);
  return Find(dispatch.thread, arguments, dispatch.stream, &dispatch.plan);
}

Dispatch Executor::Find(ThreadState& thread, const Arguments& arguments, Stream stream,
                        const Plan* launched) const {
  ExecutorState& state = ExecutorState::Of(thread);
  const uint64_t key = KeyOf(state.signature);
  const ExecutorState::CachedPlan* cached = state.plans.Find(key);
  if (cached == nullptr || cached->plan->signature != state.signature) {
    state.plans.Insert(key, {id_, FindOrMakePlan(thread, arguments, stream, launched)});
    cached = state.plans.Find(key);
  }
  return {thread, state, *cached->plan, id_, stream};
}

std::shared_ptr<const Plan> Executor::FindOrMakePlan(ThreadState& thread,
                                                     const Arguments& arguments, Stream stream,
                                                     const Plan* launched) const {
  const std::lock_guard lock(mutex_);
  ExecutorState& state = ExecutorState::Of(thread);
  const uint64_t key = KeyOf(state.signature);
  if (const auto* known = shared_.plans.Find(key);
      known != nullptr && (*known)->signature == state.signature) {
    return *known;
  }

  const Binding binding = BindAll(arguments);
  const DLDevice place = DeviceOf(graph_, arguments);
  const Partition& partition = Locate(place, stream);
  Device& device = partition.device();
  Collect();
  const RelaxedCaptureScope scope(partition);
  ThreadDeviceState& device_state = thread.StateOn(device);
  const bool capturing = device.CaptureId(stream).has_value();
  const auto make = [&](Tuner::Mode mode, Purpose purpose) {
    Tuner tuner(choices(), mode);
    Plan plan = NewPlan(binding, device_state, tuner, purpose);
    if (!tuner.results().empty()) Collect();  // Its buffers are large, and no warm call frees them.
    for (const Task& task : plan.tasks) RequireResources(task, device);
    plan.constants = shared_.constants.Place(device_state, plan.tasks, plan.slots);
    plan.needs = {id_, NeedsOf(plan)};
    return std::make_shared<Plan>(std::move(plan));
  };
  std::shared_ptr<Plan> plan;
  if (launched == nullptr) {
    const bool tunes = shared_.options.tune && !capturing;
    plan = make(tunes ? Tuner::Mode::kFirstUse : Tuner::Mode::kFollow, Purpose::kLaunch);
  } else {
    try {
      plan = make(Tuner::Mode::kFollow, capturing ? Purpose::kOpenCapture : Purpose::kLaterCapture);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable && error.kind() != ErrorKind::kOutOfMemory) throw;
      plan = std::make_shared<Plan>(*launched);
    }
  }
  plan->signature = state.signature;
  plan->place = place;
  if (shared_.options.log) LogPlan(graph_, *plan, launched != nullptr);
  if (!device.is_host()) OutrankExitHandlers();
  ++state.counters.plans;
  shared_.plans.Insert(key, plan);
  return plan;
}

template <typename Body>
auto Executor::Study(const Arguments& arguments, const Body& body) const {
  ThreadState& thread = ThisThread();
  const ThreadLock thread_lock(thread);
  const std::lock_guard lock(mutex_);
  const Binding binding = BindAll(arguments);
  const Partition& partition = Locate(DeviceOf(graph_, arguments), nullptr);
  const RelaxedCaptureScope scope(partition);
  return body(binding, thread.StateOn(partition.device()));
}

Plan Executor::Describe(const Arguments& arguments) const {
  if (const std::unique_lock lock = LockOutsideCall(); !shared_.options.card.empty()) {
    // With no chooser, since a tuned choice holds only for the libraries that are installed.
    ThreadDeviceState device_state(FindNamedCard(shared_.options.card));
    return MakePlan(graph_, BindAll(arguments), shared_.resources, device_state, shared_.options,
                    nullptr, Purpose::kLaunch);
  }
  return Study(arguments, [&](const Binding& binding, ThreadDeviceState& device_state) {
    Tuner tuner(choices(), Tuner::Mode::kFollow);
    return NewPlan(binding, device_state, tuner);
  });
}

Profile Executor::TimeSteps(const Arguments& arguments) const {
  return Study(arguments, [&](const Binding& binding, ThreadDeviceState& device_state) {
    Tuner tuner(choices(), Tuner::Mode::kFollow);
    Profile profile{NewPlan(binding, device_state, tuner)};
    for (const Task& task : profile.plan.tasks) {
      double& seconds = profile.seconds.emplace_back();
      if (!IsTimed(task, profile.plan.slots)) continue;
      RequireResources(task, device_state.device());
      seconds = MedianSeconds(device_state, shared_.options, task, profile.plan.slots);
    }
    Collect();
    return profile;
  });
}

std::vector<TunedProblem> Executor::Tune(const Arguments& arguments, bool exhaustive,
                                         const Progress& progress) {
  std::vector<TunedProblem> results;
  std::exception_ptr failure;
  try {
    Study(arguments, [&](const Binding& binding, ThreadDeviceState& device_state) {
      const Options& options = shared_.options;
      // A damaged file is an error here, and better found before the work than after it.
      if (!options.tuning_file.empty()) std::ignore = ReadTuningFile(options.tuning_file);
      Tuner tuner(choices(), exhaustive ? Tuner::Mode::kExhaustive : Tuner::Mode::kAll, progress);
      std::ignore = NewPlan(binding, device_state, tuner);
      results = tuner.results();
    });
  } catch (const Error&) {
    failure = std::current_exception();  // What was tuned before it still counts.
  }
  Reconfigure([] {});
  Collect();
  if (failure) std::rethrow_exception(failure);
  return results;
}

Plan Executor::NewPlan(const Binding& binding, ThreadDeviceState& device_state, Tuner& tuner,
                       Purpose purpose) const {
  return MakePlan(graph_, binding, shared_.resources, device_state, shared_.options, &tuner,
                  purpose);
}

void Executor::RequireResources(const Task& task, const Device& device) const {
  WithErrorPrefix([&] { return graph_.Describe(task.nodes.front()); },
                  [&] { shared_.resources.Require(task.step, device); });
}

Binding Executor::BindAll(const Arguments& arguments) const {
  Binding binding = Bind(graph_, arguments);
  binding.constants = shared_.constants.views();
  for (View& input : binding.inputs) {
    input.read_only = !binding.IsOverwritten(input);
    input.stable = input.read_only && shared_.stable[input.slot];
  }
  return binding;
}

Choices& Executor::choices() const {
  if (!shared_.choices) shared_.choices = LoadChoices(shared_.options);
  return *shared_.choices;
}

}  // namespace byoblas::runtime
