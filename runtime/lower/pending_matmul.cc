#include "runtime/lower/pending_matmul.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/step/views.h"

namespace byoblas::runtime {

PendingMatmul::PendingMatmul(View a, View b, DType result)
    : step_{.a = std::move(a), .b = std::move(b)},
      type_(result),
      rounded_(AlwaysRounds(result) && result != AccumulatorOf(step_.a.type)) {
  step_.staging = result;
}

bool PendingMatmul::AbsorbScale(double alpha, DType result) {
  if (!Accepts(result, FitsF32(alpha) ? DType::kF32 : DType::kF64) || !IsOnlyScaled()) return false;
  // Only a sign can join or pass another factor and leave every rounding and overflow as it was.
  const bool first = std::abs(step_.alpha) == 1 && step_.scales.empty();
  if (!first && std::abs(alpha) != 1) return false;
  step_.alpha *= alpha;
  return Become(result);
}

bool PendingMatmul::AbsorbScale(const View& scale, DType result) {
  const std::optional<View> view = scale.Reshaped(shape());
  if (!view || !Accepts(result, scale.type) || !IsOnlyScaled() || step_.scales.size() == 2 ||
      (view->strides[1] != 0 && view->strides[2] != 0)) {
    return false;
  }
  step_.scales.push_back(*view);
  return Become(result);
}

bool PendingMatmul::AbsorbJointScales(const View& first, const View& second, DType result) {
  PendingMatmul scaled = *this;
  if (!scaled.AbsorbScale(first, result) || !scaled.AbsorbScale(second, result)) return false;
  *this = std::move(scaled);
  step_.joint_scales = true;
  return true;
}

bool PendingMatmul::AbsorbAddend(const View& addend, bool whole, bool overwritten, DType result) {
  const std::optional<View> view = addend.Reshaped(shape());
  if (!view || !Accepts(result, addend.type)) return false;
  // The bias is added first, so an addend that was taken for the residual moves up to make room.
  if (step_.residual) {
    if (!IsLinear() || !MakeResidualTheBias()) return false;
    step_.staging = type_;
  }
  if (IsLinear() && !step_.bias && !whole && !overwritten) {
    step_.bias = view;
  } else {
    step_.residual = view;
    residual_overwritten_ = overwritten;
  }
  return Become(result);
}

bool PendingMatmul::AbsorbActivation(Activation activation, DType result) {
  if (!Accepts(result) || !IsLinear() || !MakeResidualTheBias()) return false;
  step_.staging = type_;
  step_.activation = activation;
  return Become(result);
}

bool PendingMatmul::AbsorbCast(DType result) {
  const DType sum = AccumulatorOf(step_.a.type);
  const bool wraps = !rounded_ && IsInteger(type_) && IsInteger(result);
  if (!wraps && !Accepts(result)) return false;
  Become(result);
  rounded_ = result != sum && !(sum == DType::kI32 && result == DType::kF32);
  return true;
}

bool PendingMatmul::AbsorbUp(PendingMatmul up, DType result) {
  const auto is_unscaled = [](const Gemm& step) { return step.alpha == 1 && step.scales.empty(); };
  if (!Accepts(result) || step_.activation == Activation::kNone || up_ || step_.residual ||
      !up.Accepts(result) || !up.IsLinear() || !is_unscaled(step_) || !is_unscaled(up.step_) ||
      up.step_.a != step_.a || up.step_.b.shape != step_.b.shape ||
      up.step_.b.type != step_.b.type || !up.MakeResidualTheBias()) {
    return false;
  }
  if (up.type_ != step_.staging) step_.staging = AccumulatorOf(step_.a.type);
  up_ = {.b = {up.step_.b}, .bias = up.step_.bias};
  return Become(result);
}

bool PendingMatmul::CanSlice(int64_t columns) const {
  return !rounded_ && IsLinear() && step_.alpha == 1 && step_.scales.empty() &&
         columns == step_.n();
}

PendingMatmul PendingMatmul::Columns(int64_t begin, int64_t count) const {
  PendingMatmul part = *this;
  part.step_.b = step_.b.Slice(2, begin, count);
  if (step_.bias) part.step_.bias = step_.bias->Slice(2, begin, count);
  if (step_.residual) part.step_.residual = step_.residual->Slice(2, begin, count);
  return part;
}

std::vector<const View*> PendingMatmul::Factors() const {
  return {&step_.a, &step_.b, up_ ? &up_->b.data : &step_.b};
}

MatmulStep PendingMatmul::Into(const View& out) const {
  MatmulStep step = AsStep(step_);
  step.products.front().up = up_;
  step.products.front().out = out;
  if (step.batch() == 1) return step;

  // With one weight for the whole batch, a single tall product reads it once.
  MatmulStep tall = step;
  bool folds = true;
  ForEachView(tall, [&](Role role, View& view) {
    if (role == Role::kWeight) {
      folds = folds && view.strides[0] == 0;
      view = view.Slice(0, 0, 1);
    } else if (auto folded = view.Reshaped({1, step.batch() * step.m(), view.shape[2]})) {
      view = *std::move(folded);
    } else {
      folds = false;
    }
  });
  return folds ? tall : step;
}

// Epilogues work in the floating type of the sums, so integer and wider arithmetic stay outside.
bool PendingMatmul::Accepts(DType result, DType operand) const {
  const bool needs_f64 = NeedsF64(result) || NeedsF64(operand);
  return !rounded_ && !IsInteger(result) && (!needs_f64 || step_.a.type == DType::kF64);
}

bool PendingMatmul::IsLinear() const { return step_.activation == Activation::kNone; }

bool PendingMatmul::IsOnlyScaled() const { return IsLinear() && !step_.bias && !step_.residual; }

bool PendingMatmul::MakeResidualTheBias() {
  if (!step_.residual) return true;
  if (step_.bias || residual_overwritten_) return false;
  std::swap(step_.bias, step_.residual);
  return true;
}

bool PendingMatmul::Become(DType result) {
  type_ = result;
  rounded_ = AlwaysRounds(result);
  if (IsLinear() && !step_.residual) step_.staging = result;
  return true;
}

}  // namespace byoblas::runtime
