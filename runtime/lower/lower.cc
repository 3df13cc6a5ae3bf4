#include "runtime/lower/lower.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <variant>

#include "runtime/lower/fuse_norms.h"
#include "runtime/lower/merge_products.h"
#include "runtime/lower/summation.h"
#include "runtime/lower/values.h"

namespace byoblas::runtime {
namespace {

template <typename Alternative>
bool Is(const Operation* operation) {
  return operation != nullptr && std::holds_alternative<Alternative>(operation->op);
}

bool IsMultiply(const Operation* operation) {
  return Is<op::Binary>(operation) &&
         std::get<op::Binary>(operation->op).opcode == Opcode::kMultiply;
}

// The shape of `matrices` with other batch axes.
Dims InBatch(Dims batch, const View& matrices) {
  batch.push_back(matrices.shape.end()[-2]);
  batch.push_back(matrices.shape.back());
  return batch;
}

// Has one Visit for each alternative of Op, which defines that operation's results.
class Lowering : private Values {
 public:
  Lowering(const Graph& graph, const Binding& binding, const Options& options, Slots& slots)
      : Values(graph, binding, options, slots),
        graph_(graph),
        binding_(binding),
        options_(options),
        slots_(slots) {}

  std::vector<Task> Run() {
    for (const Operation* operation : live()) {
      std::visit([&](const auto& op) { Visit(*operation, op); }, operation->op);
    }
    return TakeTasks();
  }

 private:
  void Visit(const Operation& matmul, const op::Matmul& attributes) {
    const int result = matmul.outputs[0];
    const DType type = TypeOf(result);
    const Dims& left = ShapeOf(matmul.inputs[0]);
    const int64_t k = attributes.transpose_a && left.size() > 1 ? left.end()[-2] : left.back();
    const Summation summation = SummationOf(TypeOf(matmul.inputs[0]), k, type);
    const auto matrix = [&](size_t operand, bool transposed) {
      View view = Store(matmul.inputs[operand]);
      if (summation == Summation::kInF64) view = Widened(view, matmul.node);
      if (view.rank() > 1) return transposed ? view.Transposed() : view;
      view = view.BroadcastTo({1, view.shape[0]});
      return operand == 0 ? view : view.Transposed();
    };
    const Dims& right = ShapeOf(matmul.inputs[1]);
    const Dims batch = Broadcast(BatchOf(left), BatchOf(right));
    const View a = Batched(matrix(0, attributes.transpose_a), batch, matmul);
    const auto* quantized = Pending<Weight>(matmul.inputs[1]);
    if (quantized != nullptr && summation == Summation::kNative) {
      // If the batch needs a copy, that keeps the stored layout, which is the one that kernels
      // read.
      Weight b = *quantized;
      ForEachView(b, [&](Role /*role*/, View& view) {
        view = Batched(view.Reshaped(InBatch(BatchOf(right), view)).value(), batch, matmul);
      });
      if (attributes.transpose_b) b = b.Transposed();
      return Define(result, PendingMatmul(a, std::move(b), type),
                    {graph_.values[matmul.inputs[1]].node, matmul.node});
    }
    const View b = Batched(matrix(1, attributes.transpose_b), batch, matmul);
    if (summation != Summation::kInParts) {
      return Define(result, PendingMatmul(a, {b}, type), {matmul.node});
    }
    std::vector<Step> parts;
    Expression sum = SumInParts(a, b, ShapeOf(result), slots_, parts);
    for (Step& part : parts) Emit(std::move(part), {matmul.node}, "its sums could overflow int32");
    if (AlwaysRounds(type)) sum.Round(type);
    Define(result, std::move(sum), {matmul.node});
  }

  // The matrices of `view`, broadcast to the batch axes that the operation's result starts with,
  // which then become one axis.
  View Batched(const View& view, const Dims& batch, const Operation& operation) {
    const Dims& declared = graph_.shapes[operation.outputs[0]];
    const bool fixed =
        std::count(declared.begin(), declared.begin() + std::ssize(batch), kSymbolic) == 0;
    return ReshapeOrCopy(view.BroadcastTo(InBatch(batch, view)), InBatch({CountOf(batch)}, view),
                         fixed, operation.node, "the operand's batch axes do not step evenly");
  }

  void Visit(const Operation& operation, const op::Dequantize& attributes) {
    const int result = operation.outputs[0];
    const Dims& shape = ShapeOf(result);
    const auto operand = [&](size_t index) {
      View view = Store(operation.inputs[index]);
      if (view.rank() < 2) view = view.BroadcastTo({1, view.count()});
      return Batched(view, BatchOf(shape), operation);
    };
    const auto block = [&](size_t index) {
      const int64_t whole = std::max<int64_t>(shape[shape.size() - 2 + index], 1);
      const int64_t size = attributes.block.at(index);
      return size == op::Dequantize::kWholeAxis ? whole : std::min(size, whole);
    };
    const size_t axis = AxisOf(attributes.axis, shape.size());
    Quantization how = {.format = attributes.format,
                        .type = TypeOf(result),
                        .packed_axis = axis + 1 == shape.size() ? 2U : 1U,
                        .packed_size = shape[axis],
                        .block = {block(0), block(1)},
                        .zero_point = attributes.zero_point,
                        .scales = operand(1)};
    if (operation.inputs.size() > 2) how.zeros = operand(2);
    // The slice drops the words that hold only padding.
    Define(result, Weight{operand(0), how}.Slice(how.packed_axis, 0, how.packed_size));
  }

  View Widened(const View& view, int node) {
    const View source = view.Unbroadcast();
    View wide = NewTemporary(slots_, DType::kF64, source.shape);
    if (IsConstant(slots_, source)) {
      MakeConverted(slots_, wide, ContentOf(slots_, source) + " as dense float64");
    }
    Emit(CopyStep(source, wide), {node}, "its sums are taken in float64");
    return wide.BroadcastTo(view.shape);
  }

  void Visit(const Operation& operation, const op::Norm& norm) {
    const int result = operation.outputs[0];
    const Dims& shape = ShapeOf(result);
    const Dims rows = {CountOf(Dims(shape.begin(), shape.end() - 1)), shape.back()};
    NormStep step{.norm = {.kind = norm.kind, .epsilon = norm.epsilon},
                  .x = ReshapeOrCopy(Store(operation.inputs[0]), rows, /*fixed=*/true,
                                     operation.node, "the rows do not step evenly")};
    std::vector<int> nodes = {operation.node};
    if (operation.inputs.size() > 1) {
      const int weight = operation.inputs[1];
      if (const auto* sum = Pending<Expression>(weight)) step.norm.weight = sum->LessOne();
      step.norm.zero_centred = step.norm.weight && !binding_.IsOverwritten(*step.norm.weight);
      if (step.norm.zero_centred) {
        nodes = TakeNodes({weight}, operation);
      } else {
        step.norm.weight = Store(weight);
      }
    }
    if (operation.inputs.size() > 2) step.norm.bias = Store(operation.inputs[2]);
    Define(result, Write(result, rows, std::move(nodes), [&](const View& out) {
             step.out = out;
             return step;
           }));
  }

  void Visit(const Operation& reshape, const op::Reshape& /*attributes*/) {
    const int input = reshape.inputs[0];
    const int result = reshape.outputs[0];
    auto* expression = Pending<Expression>(input);
    if (MatmulToExtend(input, result) != nullptr ||
        (expression != nullptr && expression->Reshape(ShapeOf(result)))) {
      return Continue(input, reshape);
    }
    const View source = Store(input);
    const View view = ReshapeOrCopy(source, ShapeOf(result), /*fixed=*/true, reshape.node,
                                    "the input's strides do not allow this shape");
    // Named after their sources, a chain of such copies would have ever longer names.
    if (view.slot != source.slot && slots_[source.slot].kind == Slot::Kind::kConverted) {
      slots_[view.slot].content = "a copy for " + ContentOfValue(result);
    }
    Define(result, view);
  }

  void Visit(const Operation& operation, const op::Slice& slice) {
    const int result = operation.outputs[0];
    const View whole = Store(operation.inputs[0]);
    const size_t axis = AxisOf(slice.axis, whole.rank());
    Define(result,
           whole.Slice(axis, SliceBound(slice.begin, whole.shape[axis]), ShapeOf(result)[axis]));
  }

  void Visit(const Operation& split, const op::Split& attributes) {
    const int input = split.inputs[0];
    const size_t axis = AxisOf(attributes.axis, ShapeOf(input).size());
    const auto* matmul = Pending<PendingMatmul>(input);
    Dims sizes;
    for (const int part : split.outputs) sizes.push_back(ShapeOf(part)[axis]);
    if (matmul != nullptr && axis + 1 == ShapeOf(input).size() && matmul->CanSlice(sizes) &&
        (FeedsGate(split) || WritesOutputs(split, *matmul))) {
      const std::vector<int> nodes = TakeNodes({input}, split);
      int64_t begin = 0;
      for (const int part : split.outputs) {
        Define(part, matmul->Columns(begin, ShapeOf(part).back()), nodes);
        begin += ShapeOf(part).back();
      }
      return;
    }
    const View whole = Store(input);
    int64_t begin = 0;
    for (const int part : split.outputs) {
      Define(part, whole.Slice(axis, begin, ShapeOf(part)[axis]));
      begin += ShapeOf(part)[axis];
    }
  }

  void Visit(const Operation& operation, const op::Launch& launch) {
    std::vector<View> inputs;
    inputs.reserve(operation.inputs.size());
    for (const int input : operation.inputs) inputs.push_back(StoreDense(input, operation));
    Define(operation.outputs[0], WriteDense(operation, [&](const View& out) {
             return LaunchStep{launch.kernel, inputs, out};
           }));
  }

  void Visit(const Operation& operation, const op::AllReduce& sum) {
    const View in = StoreDense(operation.inputs[0], operation);
    Define(operation.outputs[0], WriteDense(operation, [&](const View& out) {
             return CollectiveStep{CollectiveStep::Kind::kAllReduce, sum.world_size, in, out};
           }));
  }

  void Visit(const Operation& operation, const op::AllGather& gather) {
    const int result = operation.outputs[0];
    const View in = StoreDense(operation.inputs[0], operation);
    const auto gather_into = [&](const View& out) {
      return CollectiveStep{CollectiveStep::Kind::kAllGather, gather.world_size, in, out};
    };
    const Dims& shape = ShapeOf(operation.inputs[0]);
    const auto axis = shape.begin() + static_cast<ptrdiff_t>(AxisOf(gather.axis, shape.size()));
    const int64_t rows = CountOf(Dims(shape.begin(), axis));
    if (rows == 1 || gather.world_size == 1)
      return Define(result, WriteDense(operation, gather_into));

    // The ranks' parts arrive end to end, but take turns in each row of the result.
    const int64_t columns = CountOf(Dims(axis, shape.end()));
    View parts = NewTemporary(slots_, TypeOf(result), {gather.world_size, rows, columns});
    Emit(gather_into(parts), {operation.node});
    std::swap(parts.shape[0], parts.shape[1]);
    std::swap(parts.strides[0], parts.strides[1]);
    Define(result, Write(result, parts.shape, {operation.node},
                         [&](const View& out) { return CopyStep(parts, out); }));
  }

  void Visit(const Operation& operation, const op::Cast& /*cast*/) {
    const DType type = TypeOf(operation.outputs[0]);
    if (Fold(operation, 0, [&](PendingMatmul& matmul) { return matmul.AbsorbCast(type); })) return;
    DefineElementwise(operation, ExpressionsOf(operation)[0].Round(type));
  }

  void Visit(const Operation& operation, const op::Scale& scale) {
    const DType type = TypeOf(operation.outputs[0]);
    const auto absorb = [&](PendingMatmul& matmul) {
      return matmul.AbsorbScale(scale.factor, type);
    };
    if (Fold(operation, 0, absorb)) return;
    DefineElementwise(operation, ExpressionsOf(operation)[0].Combine(
                                     Opcode::kMultiply, Expression::Constant(scale.factor)));
  }

  void Visit(const Operation& operation, const op::AddScalar& sum) {
    DefineElementwise(operation, ExpressionsOf(operation)[0].Combine(
                                     Opcode::kAdd, Expression::Constant(sum.addend)));
  }

  void Visit(const Operation& operation, const op::Activate& activate) {
    const DType type = TypeOf(operation.outputs[0]);
    const bool approximate = options_.fast_math && activate.activation == Activation::kGelu;
    const Activation activation = approximate ? Activation::kGeluTanh : activate.activation;
    const auto absorb = [&](PendingMatmul& matmul) {
      return matmul.AbsorbActivation(activation, type);
    };
    if (Fold(operation, 0, absorb)) return;
    DefineElementwise(operation, ExpressionsOf(operation)[0].Activate(activation));
  }

  void Visit(const Operation& operation, const op::Binary& binary) {
    const int result = operation.outputs[0];
    if (binary.opcode == Opcode::kMultiply && FoldGate(operation)) return;
    for (const size_t side : {0, 1}) {
      const auto absorb = [&](PendingMatmul& matmul) {
        return Absorb(matmul, operation, binary.opcode, side);
      };
      if (Fold(operation, side, absorb)) return;
    }
    const bool wraps = binary.opcode == Opcode::kMultiply && IsInteger(TypeOf(result)) &&
                       TypeOf(operation.inputs[0]) == DType::kI32 &&
                       TypeOf(operation.inputs[1]) == DType::kI32;
    std::vector<Expression> operands = ExpressionsOf(operation);
    DefineElementwise(
        operation,
        operands[0].Combine(wraps ? Opcode::kMultiplyWrapped : binary.opcode, operands[1]));
  }

  // Whether its two halves meet again as activation(one) * other, and nowhere else.
  [[nodiscard]] bool FeedsGate(const Operation& split) const {
    if (split.outputs.size() != 2 || ShapeOf(split.outputs[0]) != ShapeOf(split.outputs[1]))
      return false;
    return std::ranges::any_of(std::array{0, 1}, [&](int gate) {
      const Operation* activation = OnlyReaderOf(split.outputs[gate]);
      const Operation* product = OnlyReaderOf(split.outputs[1 - gate]);
      return Is<op::Activate>(activation) && IsMultiply(product) &&
             OnlyReaderOf(activation->outputs[0]) == product;
    });
  }

  // Whether its parts are better made as products of their own, which need no copy to reach the
  // graph's outputs, and which MergeProducts will join in one step.
  [[nodiscard]] bool WritesOutputs(const Operation& split, const PendingMatmul& matmul) const {
    const auto is_output = [&](int value) {
      while (Is<op::Reshape>(OnlyReaderOf(value))) value = OnlyReaderOf(value)->outputs[0];
      return IsOutput(value);
    };
    const auto is_overwritten = [&](const View* view) { return binding_.IsOverwritten(*view); };
    // A part that is not aligned would cost far more than its copy.
    const auto is_aligned = [&](int value) {
      return ShapeOf(value).back() * SizeOf(matmul.Factors().front()->type) % kMaxAlignment == 0;
    };
    return split.outputs.size() <= kMaxMergedProducts &&
           std::ranges::all_of(split.outputs, is_aligned) &&
           std::ranges::any_of(split.outputs, is_output) &&
           std::ranges::none_of(matmul.Factors(), is_overwritten) && !matmul.residual_overwritten();
  }

  // If input `side` is a pending matmul, and `absorb` can extend it by the operation, makes that
  // the operation's result.
  bool Fold(const Operation& operation, size_t side, const auto& absorb) {
    PendingMatmul* matmul = MatmulToExtend(operation.inputs[side], operation.outputs[0]);
    if (matmul == nullptr || !absorb(*matmul)) return false;
    Define(operation.outputs[0], std::move(*matmul), TakeNodes(operation.inputs, operation));
    return true;
  }

  bool FoldGate(const Operation& multiply) {
    const int result = multiply.outputs[0];
    return std::ranges::any_of(std::array<size_t, 2>{0, 1}, [&](size_t side) {
      const PendingMatmul* up = MatmulToExtend(multiply.inputs[1 - side], result);
      return up != nullptr && Fold(multiply, side, [&](PendingMatmul& gate) {
               return gate.AbsorbUp(*up, TypeOf(result));
             });
    });
  }

  bool Absorb(PendingMatmul& matmul, const Operation& operation, Opcode opcode, size_t side) {
    // An epilogue has no other arithmetic. For a division, a product with the reciprocal would
    // round twice.
    if (opcode != Opcode::kAdd && opcode != Opcode::kSubtract && opcode != Opcode::kMultiply)
      return false;
    const int result = operation.outputs[0];
    const DType type = TypeOf(result);
    const int other = operation.inputs[1 - side];
    if (opcode == Opcode::kMultiply && AbsorbJointScales(matmul, other, result)) return true;

    // A pending expression would cost a kernel either way, and loses nothing by taking the product.
    const bool whole = ShapeOf(other) == ShapeOf(result);
    if (whole && Pending<Expression>(other) != nullptr) return false;
    // Of two products, the one that is subtracted can take in the other.
    if (opcode == Opcode::kSubtract && side == 0 && Pending<PendingMatmul>(other) != nullptr)
      return false;
    const View operand = Store(other).BroadcastTo(ShapeOf(result));
    const bool overwritten = binding_.IsOverwritten(operand);
    if (opcode == Opcode::kAdd) return matmul.AbsorbAddend(operand, whole, overwritten, type);
    if (opcode == Opcode::kMultiply) return !overwritten && matmul.AbsorbScale(operand, type);

    // An epilogue only adds, so what is subtracted must change its sign at no cost to a call.
    PendingMatmul trial = matmul;
    const bool negatable = side == 1 ? trial.AbsorbScale(-1, TypeOf(operation.inputs[1]))
                                     : IsConstant(slots_, operand) && !IsInteger(operand.type);
    if (!negatable || !trial.AbsorbAddend(operand, whole, overwritten, type)) return false;
    if (side == 0) return matmul.AbsorbAddend(Negated(operand, operation), whole, false, type);
    matmul = std::move(trial);
    return true;
  }

  bool AbsorbJointScales(PendingMatmul& matmul, int scale, int result) {
    const auto* pending = Pending<Expression>(scale);
    std::optional<std::array<View, 2>> factors =
        pending != nullptr ? pending->Factors() : std::nullopt;
    if (!factors) return false;
    for (View& factor : *factors) {
      if (binding_.IsOverwritten(factor)) return false;
      factor = factor.BroadcastTo(ShapeOf(result));
    }
    return matmul.AbsorbJointScales(factors->front(), factors->back(), TypeOf(result));
  }

  View Negated(const View& constant, const Operation& reader) {
    const View source = constant.Unbroadcast();
    View negated = NewTemporary(slots_, source.type, source.shape);
    MakeConverted(slots_, negated, "minus " + ContentOf(slots_, source));
    Emit(
        Expression::Load(source).Combine(Opcode::kMultiply, Expression::Constant(-1)).Into(negated),
        {reader.node});
    return negated.BroadcastTo(constant.shape);
  }

  // The inputs of an elementwise operation, broadcast to its result. They leave room in the program
  // for one Combine or Activate, and a rounding. An operator that needs more must Store its inputs.
  std::vector<Expression> ExpressionsOf(const Operation& operation) {
    const int result = operation.outputs[0];
    const DType type = TypeOf(result);
    const std::vector<int>& inputs = operation.inputs;
    for (const int input : inputs) {
      const auto* pending = Pending<Expression>(input);
      if (pending == nullptr || !pending->HasRoom() ||
          CountOf(ShapeOf(input)) != CountOf(ShapeOf(result))) {
        Store(input);
      }
    }
    if (inputs.size() == 2 && !Peek(inputs[0]).HasRoomFor(Peek(inputs[1]))) Store(inputs[1]);
    std::vector<Expression> operands;
    for (const int input : inputs) {
      Expression& expression = operands.emplace_back(Peek(input));
      expression.BroadcastTo(ShapeOf(result));
      // Truncating would turn extra precision into a difference of 1.
      if (IsInteger(type) && Pending<Expression>(input) != nullptr) expression.Round(TypeOf(input));
    }
    return operands;
  }

  void DefineElementwise(const Operation& operation, Expression expression) {
    const DType type = TypeOf(operation.outputs[0]);
    if (AlwaysRounds(type) || NeedsF64(type)) expression.Round(type);
    Define(operation.outputs[0], std::move(expression), TakeNodes(operation.inputs, operation));
  }

  const Graph& graph_;
  const Binding& binding_;
  const Options& options_;
  Slots& slots_;
};

}  // namespace

std::vector<Task> Lower(const Graph& graph, const Binding& binding, const Options& options,
                        Slots& slots) {
  std::vector<Task> tasks = Lowering(graph, binding, options, slots).Run();
  if (!options.fuse) return tasks;
  MergeProducts(binding, slots, tasks);
  FuseNorms(binding, slots, tasks);
  return tasks;
}

}  // namespace byoblas::runtime
