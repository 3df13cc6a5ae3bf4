#pragma once

#include <array>
#include <optional>
#include <vector>

#include "runtime/step/step.h"

namespace byoblas::runtime {

// An elementwise step under construction, which has no output yet.
class Expression {
 public:
  [[nodiscard]] static Expression Load(const View& view);
  [[nodiscard]] static Expression Constant(double value);

  // Whether any one more operation, with a load and roundings, keeps within a program's limits.
  [[nodiscard]] bool HasRoom() const;
  // The same for an operation on both.
  [[nodiscard]] bool HasRoomFor(const Expression& other) const;

  Expression& Combine(Opcode opcode, Expression other);
  Expression& Activate(Activation activation);
  Expression& Round(DType type);

  // Its two inputs, if it is their product and nothing else.
  [[nodiscard]] std::optional<std::array<View, 2>> Factors() const;
  // Its input, if it is that plus 1 and nothing else.
  [[nodiscard]] std::optional<View> LessOne() const;

  void BroadcastTo(const Dims& shape);
  // Changes nothing, and returns false, if an input would need a copy.
  [[nodiscard]] bool Reshape(const Dims& shape);

  [[nodiscard]] ElementwiseStep Into(const View& out) const;

 private:
  std::vector<View> inputs_;
  std::vector<Instruction> program_;
  int depth_ = 1;
};

// The same work in as few axes as can be, the output's densest last.
[[nodiscard]] ElementwiseStep CollapseAxes(const ElementwiseStep& step);

// One step for each index along that axis.
[[nodiscard]] std::vector<ElementwiseStep> SliceShortestAxis(const ElementwiseStep& step);

}  // namespace byoblas::runtime
