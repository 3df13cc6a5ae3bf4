#include "runtime/lower/values.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "runtime/base/error.h"

namespace byoblas::runtime {
namespace {

// A kernel may use vector loads, but a collective takes any address.
bool IsDenseEnough(const View& view, const Operation& operation) {
  return view.count() == 0 ||
         (view.is_dense() &&
          (!std::holds_alternative<op::Launch>(operation.op) || view.alignment() == kMaxAlignment));
}

}  // namespace

Values::Values(const Graph& graph, const Binding& binding, const Options& options, Slots& slots)
    : graph_(graph),
      binding_(binding),
      options_(options),
      slots_(slots),
      states_(graph.values.size()),
      in_place_(binding.overwritten_by.begin(), binding.overwritten_by.end()) {
  for (size_t i = 0; i < graph_.outputs.size(); ++i) {
    states_[graph_.outputs[i]].heads.push_back(static_cast<int>(i));
  }
  FindLive();
  for (size_t i = 0; i < graph_.inputs.size(); ++i) Define(graph_.inputs[i], binding_.inputs[i]);
  for (size_t i = 0; i < graph_.constants.size(); ++i) {
    Define(graph_.constants[i], binding_.constants[i]);
  }
}

void Values::FindLive() {
  const auto is_used = [&](int value) {
    return !states_[value].readers.empty() || !states_[value].heads.empty();
  };
  for (const Operation& operation : std::views::reverse(graph_.operations)) {
    if (std::ranges::none_of(operation.outputs, is_used)) continue;
    live_.push_back(&operation);
    // A reshape needs only the shape of a second input, and so does not keep that from being fused.
    const bool reshapes = std::holds_alternative<op::Reshape>(operation.op);
    for (const int input :
         std::span(operation.inputs).first(reshapes ? 1 : operation.inputs.size())) {
      states_[input].readers.push_back(&operation);
    }
  }
  std::ranges::reverse(live_);
}

const Operation* Values::OnlyReaderOf(int value) const {
  const State& state = states_[value];
  const bool may_fuse = options_.fuse || graph_.values[value].internal;
  return may_fuse && state.readers.size() == 1 && state.heads.empty() ? state.readers[0] : nullptr;
}

Expression Values::Peek(int value) {
  const auto* pending = Pending<Expression>(value);
  return pending != nullptr ? *pending : Expression::Load(Store(value));
}

PendingMatmul* Values::MatmulToExtend(int value, int result) {
  auto* matmul = Pending<PendingMatmul>(value);
  if (matmul == nullptr || CountOf(ShapeOf(value)) != CountOf(ShapeOf(result))) return nullptr;
  const std::vector<int>& heads = states_[result].heads;
  if (heads.empty() || graph_.values[value].internal) return matmul;
  // As in x + x · w written over x, which only separate steps get right.
  const auto clobbered = [&](const View* operand) { return Overwrites(heads[0], *operand); };
  return std::ranges::any_of(matmul->Factors(), clobbered) ? nullptr : matmul;
}

void Values::Continue(int value, const Operation& operation) {
  Define(operation.outputs[0], std::move(states_[value].form), TakeNodes({value}, operation));
}

std::vector<int> Values::TakeNodes(const std::vector<int>& values, const Operation& operation) {
  std::vector<int> nodes = {operation.node};
  for (const int value : values) {
    pending_.erase(value);
    std::vector<int> more = std::exchange(states_[value].nodes, {});
    if (more.size() > nodes.size()) nodes.swap(more);
    nodes.insert(nodes.end(), more.begin(), more.end());
  }
  return nodes;
}

void Values::Define(int value, Form form, std::vector<int> nodes) {
  State& state = states_[value];
  state.form = std::move(form);
  state.nodes = std::move(nodes);
  // Even without fusion, since its values would take the memory that it is there to save.
  const bool stays_quantized = Pending<Weight>(value) != nullptr && state.heads.empty();
  if (stays_quantized || OnlyReaderOf(value) != nullptr) {
    if (!stays_quantized || ReadsOverwritten(*Pending<Weight>(value))) pending_.insert(value);
    return;
  }
  const View view = Store(value);
  for (const int head : state.heads) {
    if (view.slot == binding_.outputs[head].slot) continue;
    Emit(CopyStep(view, binding_.outputs[head]), {graph_.values[value].node},
         "the output is a view of another tensor");
  }
}

View Values::Store(int value) {
  State& state = states_[value];
  pending_.erase(value);
  if (const auto* matmul = Pending<PendingMatmul>(value)) {
    state.form = Write(value, matmul->shape(), std::exchange(state.nodes, {}),
                       [&](const View& out) { return matmul->Into(out); });
  } else if (const auto* expression = Pending<Expression>(value)) {
    state.form = Write(value, ShapeOf(value), std::exchange(state.nodes, {}),
                       [&](const View& out) { return expression->Into(out); });
  } else if (const auto* weight = Pending<Weight>(value)) {
    state.form = Write(value, weight->shape(), {graph_.values[value].node},
                       [&](const View& out) { return DequantizeStep{*weight, out}; });
  }
  return std::get<View>(state.form);
}

// Emits the step that `make` builds around an output of `shape`; returns where the value lies.
View Values::Write(int value, const Dims& shape, std::vector<int> nodes,
                   const std::function<Step(const View&)>& make) {
  const std::vector<int>& heads = states_[value].heads;
  if (!heads.empty()) {
    if (const std::optional<View> out = binding_.outputs[heads[0]].Reshaped(shape)) {
      Emit(make(*out), std::move(nodes));
      return binding_.outputs[heads[0]];
    }
  }
  View out = NewTemporary(slots_, TypeOf(value), shape);
  Step step = make(out);
  if (IsOfConstants(step)) MakeConverted(slots_, out, ContentOfValue(value));
  Emit(std::move(step), std::move(nodes));
  return out.Reshaped(ShapeOf(value)).value();
}

View Values::ReshapeOrCopy(const View& view, const Dims& shape, bool fixed, int node,
                           const char* reason) {
  if (std::optional<View> reshaped = view.Reshaped(shape)) return *std::move(reshaped);
  return DenseCopy(view, fixed, node, reason).Reshaped(shape).value();
}

View Values::DenseCopy(const View& view, bool fixed, int node, const char* reason) {
  View dense = NewTemporary(slots_, view.type, view.shape);
  if (fixed && IsConstant(slots_, view)) MakeConverted(slots_, dense, ContentOf(slots_, view));
  Emit(CopyStep(view, dense), {node}, reason);
  return dense;
}

View Values::StoreDense(int value, const Operation& reader) {
  View view = Store(value);
  if (IsDenseEnough(view, reader)) return view;
  return DenseCopy(view, /*fixed=*/true, reader.node, "the node reads dense, aligned memory");
}

View Values::WriteDense(const Operation& operation, const std::function<Step(const View&)>& make) {
  const int value = operation.outputs[0];
  const std::vector<int>& heads = states_[value].heads;
  const bool direct = !heads.empty() && IsDenseEnough(binding_.outputs[heads[0]], operation) &&
                      std::ranges::none_of(operation.inputs, [&](int input) {
                        return !std::holds_alternative<op::AllReduce>(operation.op) &&
                               Overwrites(heads[0], Store(input));
                      });
  View out =
      direct ? binding_.outputs[heads[0]] : NewTemporary(slots_, TypeOf(value), ShapeOf(value));
  Emit(make(out), {operation.node});
  if (direct || heads.empty()) return out;
  Emit(CopyStep(out, binding_.outputs[heads[0]]), {operation.node},
       "the node writes dense, aligned memory that it does not read");
  return binding_.outputs[heads[0]];
}

bool Values::Overwrites(int head, const View& view) const {
  return binding_.IsOverwritten(view) && binding_.overwritten_by[view.slot] == head;
}

bool Values::ReadsOverwritten(const Weight& weight) const {
  bool reads = false;
  ForEachView(weight,
              [&](Role /*role*/, const View& view) { reads |= binding_.IsOverwritten(view); });
  return reads;
}

std::string Values::ContentOfValue(int value) const {
  return Concat("value ", value, " under ", options_.fuse, options_.fast_math);
}

bool Values::IsOfConstants(const Step& step) const {
  return std::holds_alternative<ElementwiseStep>(step) &&
         std::ranges::all_of(InputsOf(step),
                             [&](const View* input) { return IsConstant(slots_, *input); });
}

void Values::Emit(Step step, std::vector<int> nodes, const char* reason) {
  const View& out = *OutputsOf(step).front();  // Lowering makes no step with several.
  if (out.count() == 0) return;
  // Pending values may have yet to read what this step overwrites.
  const int head = out.slot - static_cast<int>(binding_.inputs.size());
  if (slots_[out.slot].kind == Slot::Kind::kArgument && in_place_.contains(head)) {
    while (!pending_.empty()) Store(*pending_.begin());
  }
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  tasks_.push_back({.step = std::move(step), .nodes = std::move(nodes), .reason = reason});
}

}  // namespace byoblas::runtime
