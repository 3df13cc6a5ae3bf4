#include "runtime/select/expansions.h"

#include <optional>
#include <utility>

#include "runtime/select/dequantize_first.h"
#include "runtime/select/parts.h"
#include "runtime/select/remedies.h"

namespace byoblas::runtime {
namespace {

// The whole of a product's work after its sums.
ElementwiseStep Finish(const Product& product, Expression sums, Expression up_sums) {
  std::optional<Expression> up;
  if (product.up) up = ApplyEpilogue(std::move(up_sums), {.bias = product.up->bias});
  return ApplyEpilogue(std::move(sums), product.epilogue, up).Into(product.out);
}

std::vector<Task> ExpandNorm(const Task& task, MatmulStep step, Slots& slots) {
  Parts parts(task, "no kernel takes this matmul together with its norm");
  const View rows = NewTemporary(slots, step.a.type, {step.m(), step.k()});
  View x = step.a;
  x.shape = rows.shape;
  x.strides.erase(x.strides.begin());
  parts.AddExtra(NormStep{.norm = *std::exchange(step.norm, std::nullopt), .x = x, .out = rows});
  step.a = rows.BroadcastTo(step.a.shape);
  parts.AddMatmul(std::move(step));
  std::vector<Task> tasks = parts.Take();
  tasks.back().nodes_of_products = task.nodes_of_products;
  return tasks;
}

std::vector<Task> ExpandProducts(const Task& task, MatmulStep step) {
  std::vector<Task> parts;
  for (Product& product : std::exchange(step.products, {})) {
    step.products = {std::move(product)};
    const bool is_known = parts.size() < task.nodes_of_products.size();
    parts.push_back({step, is_known ? task.nodes_of_products[parts.size()] : task.nodes});
  }
  parts.back().reason = "no kernel takes these products of one input at once";
  return parts;
}

// Whether `second` is the columns that follow `first` in one stacked weight.
bool Follows(const Weight& second, const Weight& first) {
  const int64_t n = first.data.shape[2];
  return n > 1 && !first.quantization && !second.quantization &&
         first.data.Slice(2, n, n) == second.data;
}

std::vector<Task> ExpandGate(const Task& task, const MatmulStep& step, Slots& slots) {
  Parts parts(task, "no kernel takes both halves of this gate at once");
  const Product& gated = step.products.front();
  const Up& up = *gated.up;
  const int64_t n = gated.n();
  const DType type = gated.epilogue.bias || up.bias ? AccumulatorOf(step.a.type)
                                                    : gated.epilogue.StagedType(step.a.type);
  const auto multiply = [&](const Weight& b) {
    View sums = NewTemporary(slots, type, {step.batch(), step.m(), b.size(2)});
    MatmulStep half = step;
    half.products = {{.b = b, .epilogue = {.staging = type}, .out = sums}};
    parts.AddMatmul(std::move(half));
    return sums;
  };
  // Halves of one stacked weight, in either order, are still one product.
  const bool gate_first = Follows(up.b, gated.b);
  View gate_sums;
  View up_sums;
  if (gate_first || Follows(gated.b, up.b)) {
    const View both = multiply({(gate_first ? gated.b : up.b).data.Slice(2, 0, 2 * n)});
    gate_sums = both.Slice(2, gate_first ? 0 : n, n);
    up_sums = both.Slice(2, gate_first ? n : 0, n);
  } else {
    gate_sums = multiply(gated.b);
    up_sums = multiply(up.b);
  }
  parts.AddExtra(Finish(gated, Expression::Load(gate_sums), Expression::Load(up_sums)));
  return parts.Take();
}

}  // namespace

std::vector<Task> Expand(const Task& task, Feature feature, Slots& slots) {
  const auto& step = std::get<MatmulStep>(task.step);
  switch (feature) {
    case Feature::kNorm:
      return ExpandNorm(task, step, slots);
    case Feature::kSeveralProducts:
      return ExpandProducts(task, step);
    case Feature::kGate:
      return ExpandGate(task, step, slots);
    case Feature::kQuantization:
      return DequantizeFirst(task, slots);
    case Feature::kScale:
    case Feature::kBias:
    case Feature::kActivation:
    case Feature::kResidual:
      return ApplyRemedy(task, Remedy::kSplitEpilogue, "no kernel takes this epilogue", slots);
  }
  __builtin_unreachable();
}

std::vector<Task> SplitEpilogue(const Task& task, const std::string& reason, Slots& slots) {
  Parts parts(task, reason);
  MatmulStep step = std::get<MatmulStep>(task.step);
  const Product whole = step.products.front();
  const View sums = NewTemporary(slots, AccumulatorOf(step.a.type), whole.out.shape);
  step.products = {{.b = whole.b, .out = sums}};
  parts.AddMatmul(std::move(step));
  parts.AddExtra(ApplyEpilogue(Expression::Load(sums), whole.epilogue).Into(whole.out));
  return parts.Take();
}

std::vector<Task> SkipProducts(const Task& task) {
  Parts parts(task, "k is 0, so there is nothing to multiply");
  for (const Product& product : std::get<MatmulStep>(task.step).products) {
    parts.AddExtra(Finish(product, Expression::Constant(0), Expression::Constant(0)));
  }
  return parts.Take();
}

}  // namespace byoblas::runtime
