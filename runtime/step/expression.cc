#include "runtime/step/expression.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "runtime/base/error.h"

namespace byoblas::runtime {
namespace {

// The most that one operation adds to its operands: three roundings, a load and itself.
constexpr size_t kOperationLength = 5;

template <typename ElementwiseStepOrConst>
auto ViewsOf(ElementwiseStepOrConst& step) {
  std::vector views = {&step.out};
  for (auto& input : step.inputs) views.push_back(&input);
  return views;
}

}  // namespace

Expression Expression::Load(const View& view) {
  Expression expression;
  expression.inputs_ = {view};
  expression.program_ = {{Opcode::kLoad}};
  return expression;
}

Expression Expression::Constant(double value) {
  Expression expression;
  expression.program_ = {{.opcode = Opcode::kConstant, .constant = value}};
  return expression;
}

bool Expression::HasRoom() const {
  return inputs_.size() < kMaxProgramInputs &&
         program_.size() + kOperationLength <= kMaxProgramLength;
}

bool Expression::HasRoomFor(const Expression& other) const {
  return inputs_.size() + other.inputs_.size() <= kMaxProgramInputs &&
         program_.size() + other.program_.size() + kOperationLength - 1 <= kMaxProgramLength &&
         std::min(depth_, other.depth_) < kMaxProgramDepth;
}

Expression& Expression::Combine(Opcode opcode, Expression other) {
  // The deeper operand needs less of the stack if it goes first.
  const bool swapped = other.depth_ > depth_;
  if (swapped) std::swap(*this, other);
  depth_ = std::max(depth_, other.depth_ + 1);
  for (Instruction instruction : other.program_) {
    if (instruction.opcode == Opcode::kLoad) {
      const View& input = other.inputs_[instruction.operand];
      instruction.operand = std::ranges::find(inputs_, input) - inputs_.begin();
      if (instruction.operand == inputs_.size()) inputs_.push_back(input);
    }
    program_.push_back(instruction);
  }
  program_.push_back({opcode, static_cast<uint8_t>(swapped)});
  return *this;
}

Expression& Expression::Activate(Activation activation) {
  if (activation != Activation::kNone) {
    program_.push_back({Opcode::kActivate, static_cast<uint8_t>(activation)});
  }
  return *this;
}

Expression& Expression::Round(DType type) {
  const Instruction round{Opcode::kRound, static_cast<uint8_t>(type)};
  if (program_.back() != round) program_.push_back(round);
  return *this;
}

std::optional<std::array<View, 2>> Expression::Factors() const {
  constexpr std::array kProduct = {Opcode::kLoad, Opcode::kLoad, Opcode::kMultiply};
  if (!std::ranges::equal(program_, kProduct, {}, &Instruction::opcode)) return std::nullopt;
  return std::array{inputs_.front(), inputs_.back()};
}

std::optional<View> Expression::LessOne() const {
  const std::vector<Instruction> sum = {
      {Opcode::kLoad}, {.opcode = Opcode::kConstant, .constant = 1}, {Opcode::kAdd}};
  return program_ == sum ? std::optional(inputs_.front()) : std::nullopt;
}

void Expression::BroadcastTo(const Dims& shape) {
  for (View& input : inputs_) input = input.BroadcastTo(shape);
}

bool Expression::Reshape(const Dims& shape) {
  std::vector<View> reshaped;
  for (const View& input : inputs_) {
    std::optional<View> view = input.Reshaped(shape);
    if (!view) return false;
    reshaped.push_back(*std::move(view));
  }
  inputs_ = std::move(reshaped);
  return true;
}

ElementwiseStep Expression::Into(const View& out) const {
  ElementwiseStep step{inputs_, program_, out};
  // Storing rounds anyway.
  if (step.program.back() == Instruction{Opcode::kRound, static_cast<uint8_t>(out.type)}) {
    step.program.pop_back();
  }
  // Kernels take the program in arrays of these sizes.
  if (step.program.size() > kMaxProgramLength || inputs_.size() > kMaxProgramInputs ||
      depth_ > kMaxProgramDepth) {
    Fail(ErrorKind::kInternal, "an elementwise program has outgrown the limits of the kernels");
  }
  return step;
}

ElementwiseStep CollapseAxes(const ElementwiseStep& step) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < step.out.rank(); ++axis) {
    if (step.out.shape[axis] > 1) axes.push_back(axis);
  }
  std::ranges::sort(axes, std::greater(),
                    [&](size_t axis) { return std::abs(step.out.strides[axis]); });

  const std::vector<const View*> sources = ViewsOf(step);
  Dims shape;
  std::vector<size_t> innermost;  // For each new axis, the old one that gives its stride.
  for (const size_t axis : axes) {
    const int64_t size = step.out.shape[axis];
    const bool merges = !shape.empty() && std::ranges::all_of(sources, [&](const View* view) {
      return view->strides[innermost.back()] == view->strides[axis] * size;
    });
    if (!merges) shape.push_back(1);
    shape.back() *= size;
    (merges ? innermost.back() : innermost.emplace_back()) = axis;
  }

  ElementwiseStep collapsed = step;
  for (View* view : ViewsOf(collapsed)) {
    Dims strides(std::max<size_t>(shape.size(), 1));
    for (size_t axis = 0; axis < shape.size(); ++axis)
      strides[axis] = view->strides[innermost[axis]];
    view->shape = shape.empty() ? Dims{1} : shape;
    view->strides = std::move(strides);
  }
  return collapsed;
}

std::vector<ElementwiseStep> SliceShortestAxis(const ElementwiseStep& step) {
  const Dims& shape = step.out.shape;
  std::vector<ElementwiseStep> parts;
  const size_t shortest = std::ranges::min_element(shape) - shape.begin();
  for (int64_t index = 0; index < shape[shortest]; ++index) {
    for (View* view : ViewsOf(parts.emplace_back(step))) *view = view->Slice(shortest, index, 1);
  }
  return parts;
}

}  // namespace byoblas::runtime
