// The feed-forward blocks of whole models, norms and residuals included, each as one graph.
#include <algorithm>
#include <chrono>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include "bench/baselines.h"
#include "bench/sections.h"
#include "bench/stack.h"

namespace byoblas::bench {
namespace {

constexpr int64_t kLargeBatch = 512;

// After work at its power limit the card keeps a low clock, which would slow the next case by a
// third.
constexpr std::chrono::milliseconds kRest{1500};

struct Workload {
  Model model;
  int64_t m;
  Activation gelu = Activation::kGelu;

  [[nodiscard]] bool tanh() const { return gelu == Activation::kGeluTanh; }
  [[nodiscard]] int64_t copies() const { return ColdCopies(model.weight_bytes()); }
  [[nodiscard]] Schedule schedule() const {
    if (m == kLargeBatch) return {.calls = 8, .rounds = 11, .lead_in_milliseconds = 60};
    return {.calls = 20, .rounds = 11};
  }

  [[nodiscard]] Case AsCase(DLDataType dtype) const {
    return {dtype,
            model.name + (", m=" + std::to_string(m)) + (tanh() ? ", tanh GELU" : ""),
            {{"blocks", model.blocks},
             {"width", model.width},
             {"hidden", model.hidden},
             {"gated", model.gated},
             {"m", m},
             {"tanh", tanh()},
             {"copies", copies()},
             {"calls", schedule().calls},
             {"rounds", schedule().rounds},
             {"lead_in_milliseconds", schedule().lead_in_milliseconds}}};
  }

  [[nodiscard]] std::vector<Settings> Variants(bool exhaustive) const {
    Settings settings = {.fast_math = tanh(), .stable = true, .exhaustive = exhaustive};
    std::vector<Settings> variants = {settings};
    if (m == kLargeBatch) {
      settings.capture = true;
      variants.push_back(settings);
      settings.tuned = true;
      variants.push_back(settings);
    }
    return variants;
  }
};

Figures MeasureStack(const Job& job, const Workload& workload) {
  const Model& model = workload.model;
  Stack stack(model, job.dtype, workload.m, workload.gelu);
  Contestants contestants;
  for (const Settings& settings : workload.Variants(job.exhaustive)) {
    contestants.push_back(stack.Enter(settings));
  }
  if (workload.m == 1 && stack.copies() == 1) {
    std::ranges::move(EnterReaders(model.weight_bytes()), std::back_inserter(contestants));
  }
  return WallTime(contestants, workload.schedule());
}

}  // namespace

void Stacks(const Job& job) {
  for (const Model& model : kModels) {
    std::vector<Workload> workloads = {{model, 1}, {model, 16}, {model, kLargeBatch}};
    if (!model.gated) workloads.push_back({model, kLargeBatch, Activation::kGeluTanh});
    for (const Workload& workload : workloads) {
      job.recorder.Record(workload.AsCase(job.dtype), [&] { return MeasureStack(job, workload); });
      if (workload.m == kLargeBatch) std::this_thread::sleep_for(kRest);
    }
  }
}

}  // namespace byoblas::bench
