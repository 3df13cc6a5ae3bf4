// The feed-forward blocks of whole models, norms and residuals included, each as one graph.
#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "bench/array.h"
#include "bench/baselines.h"
#include "bench/dense.h"
#include "bench/sections.h"
#include "bench/timing.h"

namespace byoblas::bench {
namespace {

constexpr double kEpsilon = 1e-5;
constexpr int64_t kLargeBatch = 512;

// A gated block has an RMS norm, a stacked gate and up weight with SiLU, and no biases. The other
// kind has a layer norm, GELU and biases.
struct Model {
  const char* name;
  int64_t blocks, width, hidden;
  bool gated;

  [[nodiscard]] int64_t up_rows() const { return gated ? 2 * hidden : hidden; }
  [[nodiscard]] int64_t weight_bytes() const {
    return blocks * (up_rows() + hidden) * width * kElementBytes;
  }
};

constexpr Model kModels[] = {{"GPT-2", 12, 768, 3072, false},
                             {"Llama 1B", 16, 2048, 8192, true},
                             {"Llama 8B", 4, 4096, 14336, true}};

// A block's parameters, in the order of the graph's inputs.
enum Parameter : uint8_t { kNorm, kUp, kDown, kNormBias, kUpBias, kDownBias };

std::vector<std::pair<Shape, Distribution>> ParametersOf(const Model& model) {
  const auto weight = [](int64_t n, int64_t k) {
    return std::pair{Shape{n, k}, Distribution{.variance = 1 / static_cast<double>(k)}};
  };
  std::vector<std::pair<Shape, Distribution>> parameters = {
      {{model.width}, {.mean = 1, .variance = 0.02}},
      weight(model.up_rows(), model.width),
      weight(model.width, model.hidden)};
  if (!model.gated) {
    for (const int64_t size : {model.width, model.hidden, model.width}) {
      parameters.emplace_back(Shape{size}, Distribution{.variance = 0.1});
    }
  }
  return parameters;
}

Value AddBranch(Builder& b, const Model& model, Value x, const std::vector<Value>& p) {
  const auto linear = [&](Value input, Parameter weight) {
    return b.Matmul(input, p[weight], {.transpose_b = true});
  };
  if (model.gated) {
    const Value normed = b.RmsNorm(x, {.weight = p[kNorm], .epsilon = kEpsilon});
    const std::vector<Value> halves = b.SplitEvenly(linear(normed, kUp), 2);
    return linear(b.Multiply(b.Silu(halves[0]), halves[1]), kDown);
  }
  const Value normed =
      b.LayerNorm(x, {.weight = p[kNorm], .bias = p[kNormBias], .epsilon = kEpsilon});
  return b.Add(linear(b.Gelu(b.Add(linear(normed, kUp), p[kUpBias])), kDown), p[kDownBias]);
}

std::string StackGraph(const Model& model, DLDataType dtype) {
  Builder builder("stack");
  Value x = builder.Input("x", dtype, {kAnySize, model.width});
  for (int64_t block = 0; block < model.blocks; ++block) {
    std::vector<Value> parameters;
    for (const auto& [shape, distribution] : ParametersOf(model)) {
      parameters.push_back(builder.Input("parameter", dtype, shape));
    }
    x = builder.Add(x, AddBranch(builder, model, x, parameters));
  }
  return builder.Build({x});
}

Rows EvaluateBranch(const Model& model, Activation gelu, const Rows& x, Tensors p) {
  const Rows normed = Multiply(Normalize(model.gated ? x : Center(x), kEpsilon), Sample(p[kNorm]));
  if (model.gated) {
    const Rows both = Product(normed, p[kUp]);
    const Rows gate = Activate(Columns(both, 0, model.hidden), Activation::kSilu);
    return Product(Multiply(gate, Columns(both, model.hidden, model.hidden)), p[kDown]);
  }
  const Rows up = Add(Product(Add(normed, Sample(p[kNormBias])), p[kUp]), Sample(p[kUpBias]));
  return Add(Product(Activate(up, gelu), p[kDown]), Sample(p[kDownBias]));
}

Rows EvaluateStack(const Model& model, Activation gelu, Tensors inputs) {
  const size_t count = ParametersOf(model).size();
  Rows x = Sample(inputs[0]);
  for (size_t first = 1; first < inputs.size(); first += count) {
    x = Add(EvaluateBranch(model, gelu, x, inputs.subspan(first, count)), x);
  }
  return x;
}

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
  const int64_t copies = workload.copies();
  const Array x(job.dtype, {workload.m, model.width}, 1);
  const Array y(job.dtype, {workload.m, model.width}, 1);
  const DLTensor output = y[0];
  std::vector<Array> parameters;
  for (const auto& [shape, distribution] : ParametersOf(model)) {
    parameters.emplace_back(job.dtype, shape, copies * model.blocks, distribution);
  }
  std::vector<std::vector<DLTensor>> inputs(copies, {x[0]});
  for (int64_t block = 0; block < copies * model.blocks; ++block) {
    for (const Array& parameter : parameters) {
      inputs[block / model.blocks].push_back(parameter[block]);
    }
  }

  std::map<int64_t, Rows> expected;  // By copy; slow enough to be worth keeping.
  const auto expect = [&](int64_t call) {
    Rows& rows = expected[call % copies];
    if (rows.empty()) rows = EvaluateStack(model, workload.gelu, inputs[call % copies]);
    return Expectation{output, rows, 2 * model.blocks};
  };
  Contestants contestants;
  for (const Settings& settings : workload.Variants(job.exhaustive)) {
    const auto graph = Load(StackGraph(model, job.dtype), settings, inputs[0], output);
    const auto enqueue = [&, graph](int64_t call, CUstream stream) {
      graph->Run(inputs[call % copies], {output}, stream);
    };
    contestants.push_back(
        {settings.Name(), enqueue, expect, SummarizePlan(graph->Describe(inputs[0], {output}))});
  }
  if (workload.m == 1 && copies == 1) {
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
    }
  }
}

}  // namespace byoblas::bench
