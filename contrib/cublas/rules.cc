#include "contrib/cublas/rules.h"

#include <algorithm>

#include "contrib/cublas/problem.h"
#include "runtime/base/error.h"

namespace byoblas::cublas {
namespace {

using runtime::Activation;
using runtime::Concat;
using runtime::DType;
using runtime::kMaxAlignment;
using runtime::MatmulStep;
using runtime::Offer;
using runtime::Remedy;
using runtime::View;

// Half of what its int32 could hold, which leaves room for its own rounding up to tiles.
constexpr int64_t kMaxSize = INT32_MAX / 2;

bool HasLayout(const View& view, size_t inner, int alignment = 1) {
  const std::optional<Layout> layout = LayoutOf(view, inner);
  return layout && layout->inner == inner && layout->alignment >= alignment;
}

bool IsAligned(const View& view) {
  return LayoutOf(view, 2).value_or(Layout()).alignment == kMaxAlignment;
}

// Both 8-bit types need k innermost, and this many bytes to divide k, rows and addresses.
int GranuleOf(DType operand) { return IsFp8(operand) ? 16 : IsInteger(operand) ? 4 : 1; }

std::optional<Offer> ObjectToOperands(const MatmulStep& step, const runtime::DeviceInfo& device) {
  const DType type = step.a.type;
  if (IsFp8(type) && device.architecture < 89) {
    return Offer::Decline(Remedy::kWidenToHalf, "this card does not multiply fp8");
  }
  if (type == DType::kE5M2 && step.b.type == DType::kE5M2) {
    return Offer::Decline(Remedy::kWidenToHalf,
                          "cuBLASLt does not multiply two float8_e5m2 operands");
  }
  const int granule = GranuleOf(type);
  if (granule == 1) {
    if (LayoutOf(step.a, 2) && LayoutOf(step.b, 1)) return std::nullopt;
    return Offer::Decline(LayoutOf(step.a, 2) ? Remedy::kCopyB : Remedy::kCopyA,
                          "cuBLASLt needs contiguous rows or columns");
  }
  const int n_multiple = IsFp8(type) && IsHalf(step.out.type) ? 8 : 4;
  if (step.k() % granule != 0 || step.n() % n_multiple != 0) {
    return Offer::Decline(Remedy::kPad,
                          Concat("with ", type, ", cuBLASLt needs k to be a multiple of ", granule,
                                 " and n of ", n_multiple));
  }
  if (HasLayout(step.a, 2, granule) && HasLayout(step.b, 1, granule)) return std::nullopt;
  return Offer::Decline(
      HasLayout(step.a, 2, granule) ? Remedy::kCopyB : Remedy::kCopyA,
      Concat("with ", type, ", cuBLASLt needs k innermost, aligned to ", granule, " bytes"));
}

bool Writes(DType operand, DType out) {
  if (IsFp8(operand)) return IsHalf(out) || out == DType::kF32;
  return out == AccumulatorOf(operand) || (IsHalf(operand) && out == operand);
}

// Why one call cannot compute alpha * scales * product + bias as `out`; empty if it can.
std::string ObjectToLinearPart(const MatmulStep& step, DType out) {
  const DType type = step.a.type;
  if (IsInteger(type) && !step.IsPlain()) return "cuBLASLt has no exact epilogues for int8";
  if (!Writes(type, out)) {
    return AlwaysRounds(out) ? Concat("cuBLASLt would not round to ", out, " as the graph does")
                             : Concat("cuBLASLt does not make ", out, " from ", type);
  }
  if (step.alpha == 0) return "cuBLASLt would skip the product, and lose its NaN, for a scale of 0";
  for (const View& scale : step.scales) {
    if (!IsFp8(type)) return "cuBLASLt reads scales from memory only for fp8";
    if (scale.type != DType::kF32 || scale.Unbroadcast().count() != 1 ||
        scale.alignment() < kMaxAlignment) {
      return "cuBLASLt needs each scale to be one float32, aligned to 16 bytes";
    }
  }
  if (!step.bias) return "";
  const DType bias_type = IsFp8(type) && out == DType::kF32 ? DType::kBF16 : out;
  if (step.bias->type != bias_type) return Concat("cuBLASLt needs this bias as ", bias_type);
  // Its kernels have been seen to fault on a bias that is less aligned.
  if (step.bias->strides != View::Dense(0, out, {1, 1, step.n()}).strides ||
      step.bias->alignment() < kMaxAlignment) {
    return "cuBLASLt needs a bias that is one contiguous row, aligned to 16 bytes";
  }
  return "";
}

// Why the activation and residual need a second kernel; empty if they do not.
std::string ObjectToTail(const MatmulStep& step, int alignment) {
  if (step.activation == Activation::kGelu)
    return "cuBLASLt's GELU is the tanh form, not the erf form";
  if (step.activation == Activation::kSilu) return "cuBLASLt has no SiLU";
  if (step.activation == Activation::kGeluTanh && !IsHalf(step.out.type)) {
    return "cuBLASLt's tanh is only good for 16-bit results";
  }
  if (!step.residual) return "";
  if (step.activation != Activation::kNone) return "cuBLASLt adds a residual before it activates";
  if (step.residual->type != step.out.type || !HasLayout(*step.residual, 2, alignment)) {
    return "cuBLASLt needs a residual of the output's type, in contiguous rows";
  }
  if (step.bias && IsHalf(step.out.type) &&
      !(IsAligned(step.a) && IsAligned(step.b) && IsAligned(step.out) &&
        IsAligned(*step.residual))) {
    return "on misaligned rows, cuBLASLt rounds between the residual and the bias";
  }
  return "";
}

}  // namespace

std::optional<Offer> FindObjection(const MatmulStep& step, const runtime::DeviceInfo& device) {
  if (std::max({step.batch(), step.m(), step.n(), step.k()}) > kMaxSize) {
    return Offer::Decline(Remedy::kHalve, "cuBLASLt takes sizes of 32 bits");
  }
  if (std::optional<Offer> objection = ObjectToOperands(step, device)) return objection;
  const int alignment = GranuleOf(step.a.type);
  const std::string tail = ObjectToTail(step, alignment);
  const std::string linear =
      ObjectToLinearPart(step, tail.empty() ? step.out.type : step.StagedType());
  if (!linear.empty()) return Offer::Decline(Remedy::kSplitEpilogue, linear);
  if (!tail.empty()) return Offer::Decline(Remedy::kSplitActivation, tail);
  if (HasLayout(step.out, 2, alignment)) return std::nullopt;
  return Offer::Decline(Remedy::kSplitEpilogue, "cuBLASLt writes only contiguous, aligned rows");
}

std::optional<Offer> FindSlowLayout(const MatmulStep& step) {
  // Misaligned rows cost the tensor cores a factor of three, and the copy is then the smaller part.
  if (!IsHalf(step.a.type) || std::min({step.m(), step.n(), step.k()}) < 512 ||
      !IsAligned(step.out) || (IsAligned(step.a) && IsAligned(step.b))) {
    return std::nullopt;
  }
  return Offer::Decline(
      step.k() % 8 != 0   ? Remedy::kPad
      : IsAligned(step.a) ? Remedy::kCopyB
                          : Remedy::kCopyA,
      "cuBLASLt is several times slower on rows that are not aligned to 16 bytes");
}

Offer AdviseSimpler(const MatmulStep& step) {
  const auto remedy = [&] {
    const DType type = step.a.type;
    const bool dense = step.out.strides == View::Dense(0, type, step.out.shape).strides;
    if (!step.IsPlain() || step.out.type != AccumulatorOf(type) || !dense ||
        step.out.alignment() < kMaxAlignment) {
      return Remedy::kSplitEpilogue;
    }
    if (step.k() % 16 != 0 || (SizeOf(type) == 1 && step.n() % 16 != 0)) return Remedy::kPad;
    if (!HasLayout(step.a, 2, kMaxAlignment)) return Remedy::kCopyA;
    if (!HasLayout(step.b, 1, kMaxAlignment)) return Remedy::kCopyB;
    // Some releases refuse int8 beyond this many rows.
    if (IsInteger(type) && step.m() > 65536) return Remedy::kHalve;
    if (IsFp8(type)) return Remedy::kWidenToHalf;
    return type == DType::kF64 ? Remedy::kNone : Remedy::kWiden;
  };
  return Offer::Decline(remedy(), "cuBLASLt has no algorithm for this problem");
}

}  // namespace byoblas::cublas
