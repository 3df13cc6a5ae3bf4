#include "runtime/lower/pending_matmul.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/step/views.h"

namespace byoblas::runtime {

PendingMatmul::PendingMatmul(View a, Weight b, DType result)
    : a_(std::move(a)),
      b_(std::move(b)),
      type_(result),
      rounded_(AlwaysRounds(result) && result != AccumulatorOf(a_.type)) {
  epilogue_.staging = result;
}

bool PendingMatmul::AbsorbScale(double alpha, DType result) {
  if (!Accepts(result, FitsF32(alpha) ? DType::kF32 : DType::kF64) || !IsOnlyScaled()) return false;
  // Only a sign can join or pass another factor and leave every rounding and overflow as it was.
  const bool first = std::abs(epilogue_.alpha) == 1 && epilogue_.scales.empty();
  if (!first && std::abs(alpha) != 1) return false;
  epilogue_.alpha *= alpha;
  return Become(result);
}

bool PendingMatmul::AbsorbScale(const View& scale, DType result) {
  const std::optional<View> view = scale.Reshaped(shape());
  if (!view || !Accepts(result, scale.type) || !IsOnlyScaled() || epilogue_.scales.size() == 2 ||
      (view->strides[1] != 0 && view->strides[2] != 0)) {
    return false;
  }
  epilogue_.scales.push_back(*view);
  return Become(result);
}

bool PendingMatmul::AbsorbJointScales(const View& first, const View& second, DType result) {
  PendingMatmul scaled = *this;
  if (!scaled.AbsorbScale(first, result) || !scaled.AbsorbScale(second, result)) return false;
  *this = std::move(scaled);
  epilogue_.joint_scales = true;
  return true;
}

bool PendingMatmul::AbsorbAddend(const View& addend, bool whole, bool overwritten, DType result) {
  const std::optional<View> view = addend.Reshaped(shape());
  if (!view || !Accepts(result, addend.type)) return false;
  // The bias is added first, so an addend that was taken for the residual moves up to make room.
  if (epilogue_.residual) {
    if (!IsLinear() || !MakeResidualTheBias()) return false;
    epilogue_.staging = type_;
  }
  if (IsLinear() && !epilogue_.bias && !whole && !overwritten) {
    epilogue_.bias = view;
  } else {
    epilogue_.residual = view;
    residual_overwritten_ = overwritten;
  }
  return Become(result);
}

bool PendingMatmul::AbsorbActivation(Activation activation, DType result) {
  if (!Accepts(result) || !IsLinear() || !MakeResidualTheBias()) return false;
  epilogue_.staging = type_;
  epilogue_.activation = activation;
  return Become(result);
}

bool PendingMatmul::AbsorbCast(DType result) {
  const DType sum = AccumulatorOf(a_.type);
  const bool wraps = !rounded_ && IsInteger(type_) && IsInteger(result);
  if (!wraps && !Accepts(result)) return false;
  Become(result);
  rounded_ = result != sum && !(sum == DType::kI32 && result == DType::kF32);
  return true;
}

bool PendingMatmul::AbsorbUp(PendingMatmul up, DType result) {
  const auto is_unscaled = [](const Epilogue& of) { return of.alpha == 1 && of.scales.empty(); };
  if (!Accepts(result) || epilogue_.activation == Activation::kNone || up_ || epilogue_.residual ||
      !up.Accepts(result) || !up.IsLinear() || !is_unscaled(epilogue_) ||
      !is_unscaled(up.epilogue_) || up.a_ != a_ || up.b_.shape() != b_.shape() ||
      up.b_.type() != b_.type() || !up.MakeResidualTheBias()) {
    return false;
  }
  if (up.type_ != epilogue_.staging) epilogue_.staging = AccumulatorOf(a_.type);
  up_ = {.b = up.b_, .bias = up.epilogue_.bias};
  return Become(result);
}

bool PendingMatmul::CanSlice(const Dims& parts) const {
  int64_t begin = 0;
  for (const int64_t part : parts) {
    if (begin % b_.Granule(2) != 0) return false;
    begin += part;
  }
  return !rounded_ && IsLinear() && epilogue_.alpha == 1 && epilogue_.scales.empty() &&
         begin == b_.size(2);
}

PendingMatmul PendingMatmul::Columns(int64_t begin, int64_t count) const {
  PendingMatmul part = *this;
  part.b_ = b_.Slice(2, begin, count);
  if (epilogue_.bias) part.epilogue_.bias = epilogue_.bias->Slice(2, begin, count);
  if (epilogue_.residual) part.epilogue_.residual = epilogue_.residual->Slice(2, begin, count);
  return part;
}

std::vector<const View*> PendingMatmul::Factors() const {
  std::vector<const View*> factors = {&a_};
  const auto add = [&](Role /*role*/, const View& view) { factors.push_back(&view); };
  ForEachView(b_, add);
  if (up_) ForEachView(up_->b, add);
  return factors;
}

MatmulStep PendingMatmul::Into(const View& out) const {
  MatmulStep step = {.a = a_, .products = {{b_, up_, epilogue_, out}}};
  if (step.batch() == 1) return step;

  // With one weight for the whole batch, a single tall product reads it once.
  MatmulStep tall = step;
  bool folds = true;
  ForEachView(tall, [&](Role role, View& view) {
    if (IsOfWeight(role)) {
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
  return !rounded_ && !IsInteger(result) && (!needs_f64 || a_.type == DType::kF64);
}

bool PendingMatmul::IsLinear() const { return epilogue_.activation == Activation::kNone; }

bool PendingMatmul::IsOnlyScaled() const {
  return IsLinear() && !epilogue_.bias && !epilogue_.residual;
}

bool PendingMatmul::MakeResidualTheBias() {
  if (!epilogue_.residual) return true;
  if (epilogue_.bias || residual_overwritten_) return false;
  std::swap(epilogue_.bias, epilogue_.residual);
  return true;
}

bool PendingMatmul::Become(DType result) {
  type_ = result;
  rounded_ = AlwaysRounds(result);
  if (IsLinear() && !epilogue_.residual) epilogue_.staging = result;
  return true;
}

}  // namespace byoblas::runtime
