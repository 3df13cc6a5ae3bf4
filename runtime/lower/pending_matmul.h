#pragma once

#include "runtime/step/step.h"

namespace byoblas::runtime {

// A matmul step that has no output yet, and can still take in the operations that follow it. Each
// Absorb method either does so, giving a value of type `result`, or changes nothing observable and
// returns false. Operands come broadcast to the shape of the value.
class PendingMatmul {
 public:
  // a is [batch, m, k] and b is [batch, k, n].
  PendingMatmul(View a, Weight b, DType result);

  [[nodiscard]] bool AbsorbScale(double alpha, DType result);
  [[nodiscard]] bool AbsorbScale(const View& scale, DType result);
  // Multiplies by the product of the two.
  [[nodiscard]] bool AbsorbJointScales(const View& first, const View& second, DType result);
  // `whole`: the operand had the value's shape of its own, as a residual does.
  // `overwritten`: an output is written over it, so that it can only be the residual.
  [[nodiscard]] bool AbsorbAddend(const View& addend, bool whole, bool overwritten, DType result);
  [[nodiscard]] bool AbsorbActivation(Activation activation, DType result);
  [[nodiscard]] bool AbsorbCast(DType result);
  // Multiplies by another product of the same a.
  [[nodiscard]] bool AbsorbUp(PendingMatmul up, DType result);

  // Whether Columns may cut it into parts of these sizes. Only a bias may have been absorbed.
  [[nodiscard]] bool CanSlice(const Dims& parts) const;
  [[nodiscard]] PendingMatmul Columns(int64_t begin, int64_t count) const;
  [[nodiscard]] bool residual_overwritten() const { return residual_overwritten_; }

  // The operands of its products.
  [[nodiscard]] std::vector<const View*> Factors() const;
  // [batch, m, n]
  [[nodiscard]] Dims shape() const { return {a_.shape[0], a_.shape[1], b_.size(2)}; }
  [[nodiscard]] MatmulStep Into(const View& out) const;

 private:
  [[nodiscard]] bool Accepts(DType result, DType operand = DType::kF32) const;
  [[nodiscard]] bool IsLinear() const;
  [[nodiscard]] bool IsOnlyScaled() const;
  [[nodiscard]] bool MakeResidualTheBias();
  bool Become(DType result);

  View a_;
  Weight b_;
  Epilogue epilogue_;
  std::optional<Up> up_;
  DType type_;
  bool rounded_ = false;  // The value must be rounded to its type before anything else is done.
  bool residual_overwritten_ = false;
};

}  // namespace byoblas::runtime
