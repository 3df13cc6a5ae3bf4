#include "runtime/tune/step_benchmark.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <utility>

#include "runtime/step/cost.h"
#include "runtime/step/expression.h"

namespace byoblas::runtime {
namespace {

constexpr int64_t kMaxCopies = 4096;
constexpr int64_t kSampleSide = 96;

// Up to kSampleSide evenly spaced indices on each axis, ending on the last, where tiles are
// partial.
View SampleOf(View view) {
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    const int64_t wanted = axis + 2 < view.rank() ? 2 : kSampleSide;
    const int64_t size = std::min(view.shape[axis], wanted);
    const int64_t step = size > 1 ? (view.shape[axis] - 1) / (size - 1) : 1;
    view = view.Slice(axis, view.shape[axis] - 1 - (size - 1) * step, size);
    view.strides[axis] *= step;
  }
  return view;
}

void EnqueueElementwise(const ElementwiseStep& step, const Options& options,
                        ThreadDeviceState& device_state, Stream stream,
                        const std::vector<std::byte*>& addresses) {
  Slots slots(addresses.size());
  Resolver resolver(BackendOf(device_state.device().info().id), device_state, options, slots);
  for (const Task& task : resolver.Resolve({step})) {
    task.implementation->Enqueue({device_state, stream, addresses.data()});
  }
}

}  // namespace

std::byte* StepBenchmark::Region::Address(int64_t turn) const {
  // As misaligned as the tensor that it stands for.
  return memory.get() + turn % copies * pitch + RoundUp(-extent.begin, kBufferAlignment) +
         alignment % kMaxAlignment;
}

StepBenchmark::StepBenchmark(ThreadDeviceState& device_state, const Options& options,
                             const Step& step)
    : device_state_(device_state),
      options_(options),

      least_seconds_(LeastSeconds(step, device_state.device().info())),
      stream_(device_state.device()) {
  std::map<int, std::pair<Region, DType>> needed;
  for (const View* view : OperandsOf(step)) {
    auto& [region, type] = needed[view->slot];
    region.extent = {std::min(region.extent.begin, view->extent().begin),
                     std::max(region.extent.end, view->extent().end)};
    region.alignment = view->slot_alignment;
    type = view->type;
  }
  std::set<int> weights;
  ForEachView(step, [&](Role role, const View& view) {
    if (IsOfWeight(role)) weights.insert(view.slot);
    if (role == Role::kOutput) outputs_.push_back(view);
  });
  for (const View& output : outputs_) weights.erase(output.slot);
  for (const auto& [slot, need] : needed) {
    Provide(slot, need.first, weights.contains(slot));
    // A kernel of the user's may take integers for indices, of which 0 is the safest.
    const float integer_bound = std::holds_alternative<LaunchStep>(step) ? 0.0F : 8.0F;
    FillWithRandom(regions_[slot], need.second, IsInteger(need.second) ? integer_bound : 0.25F);
  }
}

double StepBenchmark::Time(std::span<const Task> tasks, const Slots& slots, bool rough) {
  Prepare(tasks, slots);
  Device& device = device_state_.device();
  // A close measurement lasts until a card under load has settled at its power limit.
  const double span = rough ? 200e-6 : 3e-3;
  const double guess = device.is_host() ? CostOf(tasks.back().step).flops / 1e10 : least_seconds_;
  const int passes = static_cast<int>(std::clamp(span / (guess + 3e-6), 2.0, 48.0));
  const auto enqueue = [&] {
    for (int pass = 0; pass < passes; ++pass) Enqueue(tasks, slots, ++turn_, /*once=*/false);
  };
  return device.Time(stream_.get(), passes * static_cast<int>(tasks.size()), enqueue) / passes;
}

StepBenchmark::Samples StepBenchmark::Evaluate(std::span<const Task> tasks, const Slots& slots) {
  Prepare(tasks, slots);
  std::vector<std::byte*> addresses(addresses_.size());
  for (const View& out : outputs_) {
    addresses[out.slot] = regions_[out.slot].Address(0);
    RunElementwise(Expression::Constant(NAN).Into(out), addresses);
  }
  Enqueue(tasks, slots, 0, /*once=*/false);

  Samples samples;
  for (const View& out : outputs_) {
    View sample = SampleOf(out);
    sample.slot = 0;
    const size_t bytes = sample.count() * sizeof(double);
    const Buffer gathered = Allocate(device_state_.device(), bytes);
    RunElementwise(CopyStep(sample, View::Dense(1, DType::kF64, sample.shape)),
                   {addresses[out.slot], gathered.get()});
    device_state_.device().Copy(samples.emplace_back(sample.count()).data(), gathered.get(), bytes,
                                stream_.get());
    stream_.Wait();
  }
  return samples;
}

void StepBenchmark::Provide(int slot, Region region, bool weight) {
  region.pitch = RoundUp(-region.extent.begin, kBufferAlignment) +
                 RoundUp(region.extent.end + kMaxAlignment, kBufferAlignment);
  const auto cache_bytes = static_cast<int64_t>(device_state_.device().info().cache_bytes);
  if (weight) region.copies = std::min(3 * cache_bytes / region.pitch + 1, kMaxCopies);
  region.memory = Allocate(device_state_.device(), region.copies * region.pitch);
  regions_[slot] = std::move(region);
  addresses_.resize(std::max<size_t>(addresses_.size(), slot + 1));
}

void StepBenchmark::FillWithRandom(const Region& region, DType type, float bound) {
  constexpr int64_t kPeriod = 16381;  // A prime, so that rows of any length differ.
  std::minstd_rand random(regions_.size());
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> pattern(kPeriod);
  // An e8m0 is written as its bits, and those of 2^-5 are 122.
  for (float& value : pattern) value = type == DType::kE8M0 ? 122 : uniform(random) * bound;
  const Buffer source = Allocate(device_state_.device(), kPeriod * sizeof(float));
  device_state_.device().Copy(source.get(), pattern.data(), kPeriod * sizeof(float), stream_.get());

  const int64_t count = region.copies * region.pitch / SizeOf(type);
  for (const auto& [begin, shape] : {std::pair<int64_t, Dims>(0, {count / kPeriod, kPeriod}),
                                     {count / kPeriod * kPeriod, {1, count % kPeriod}}}) {
    if (CountOf(shape) == 0) continue;
    RunElementwise(CopyStep(View::Dense(0, DType::kF32, {shape[1]}).BroadcastTo(shape),
                            View::Dense(1, type, shape)),
                   {source.get(), region.memory.get() + begin * SizeOf(type)});
  }
}

// Provides what the tasks need beyond the step's own operands.
void StepBenchmark::Prepare(std::span<const Task> tasks, const Slots& slots) {
  int64_t turns_to_convert = 0;
  for (const Task& task : tasks) {
    for (const View* output : OutputsOf(task.step)) {
      const int slot = output->slot;
      if (regions_.contains(slot)) continue;
      const bool converted = slots[slot].kind == Slot::Kind::kConverted;
      Provide(slot, {.extent = {0, slots[slot].bytes}}, converted);
      if (converted) turns_to_convert = std::max(turns_to_convert, regions_[slot].copies);
    }
    if (task.implementation->traits().workspace_bytes > workspace_bytes_) {
      stream_.Wait();
      workspace_bytes_ = task.implementation->traits().workspace_bytes;
      workspace_ = Allocate(device_state_.device(), workspace_bytes_);
    }
  }
  for (int64_t turn = 0; turn < turns_to_convert; ++turn)
    Enqueue(tasks, slots, turn, /*once=*/true);
  stream_.Wait();
}

void StepBenchmark::Enqueue(std::span<const Task> tasks, const Slots& slots, int64_t turn,
                            bool once) {
  for (const auto& [slot, region] : regions_) addresses_[slot] = region.Address(turn);
  for (const Task& task : tasks) {
    if (RunsOnce(task, slots) != once) continue;
    task.implementation->Enqueue(
        {{device_state_, &token_}, stream_.get(), addresses_.data(), workspace_.get()});
  }
}

void StepBenchmark::RunElementwise(const ElementwiseStep& step,
                                   const std::vector<std::byte*>& addresses) {
  if (!BackendOf(device_state_.device().info().id).Runs(StepKind::kElementwise))
    return RunOnHost(step, addresses);
  EnqueueElementwise(step, options_, device_state_, stream_.get(), addresses);
  stream_.Wait();
}

// On copies of the operands, each of which has a slot of its own.
void StepBenchmark::RunOnHost(const ElementwiseStep& step,
                              const std::vector<std::byte*>& addresses) {
  ThreadDeviceState host(OpenDevice({kDLCPU, 0}));
  std::vector<Buffer> copies;
  std::vector<std::byte*> mirrors(addresses.size());
  const auto copy = [&](const View& view, const auto& to, const auto& from) {
    const auto [begin, end] = view.extent();
    device_state_.device().Copy(to[view.slot] + begin, from[view.slot] + begin, end - begin,
                                stream_.get());
    stream_.Wait();
  };
  const Step whole = step;
  for (const View* view : OperandsOf(whole)) {
    const auto [begin, end] = view->extent();
    mirrors[view->slot] = copies.emplace_back(Allocate(host.device(), end - begin)).get() - begin;
    copy(*view, mirrors, addresses);
  }
  EnqueueElementwise(step, options_, host, nullptr, mirrors);
  copy(step.out, addresses, mirrors);
}

}  // namespace byoblas::runtime
