#include "bench/stack.h"

namespace byoblas::bench {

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

Stack::Stack(const Model& model, DLDataType dtype, int64_t m, Activation gelu)
    : model_(model),
      dtype_(dtype),
      gelu_(gelu),
      x_(dtype, {m, model.width}, 1),
      y_(dtype, {m, model.width}, 1),
      inputs_(ColdCopies(model.weight_bytes()), {x_[0]}) {
  for (const auto& [shape, distribution] : ParametersOf(model)) {
    parameters_.emplace_back(dtype, shape, copies() * model.blocks, distribution);
  }
  for (int64_t block = 0; block < copies() * model.blocks; ++block) {
    for (const Array& parameter : parameters_) {
      inputs_[block / model.blocks].push_back(parameter[block]);
    }
  }
}

Contestant Stack::Enter(const Settings& settings) {
  const auto graph = Load(StackGraph(model_, dtype_), settings, inputs(0), output());
  return {
      .name = settings.Name(),
      .enqueue = [this, graph](int64_t call,
                               CUstream stream) { graph->Run(inputs(call), {output()}, stream); },
      .expect =
          [this](int64_t call) { return Expectation{output(), Expected(call), 2 * model_.blocks}; },
      .note = SummarizePlan(graph->Describe(inputs(0), {output()}))};
}

const Rows& Stack::Expected(int64_t call) {
  Rows& x = expected_[call % copies()];
  if (!x.empty()) return x;
  x = Sample(x_[0]);
  for (size_t first = 1; first < inputs(call).size(); first += parameters_.size()) {
    x = Add(EvaluateBranch(model_, gelu_, x, inputs(call).subspan(first, parameters_.size())), x);
  }
  return x;
}

}  // namespace byoblas::bench
