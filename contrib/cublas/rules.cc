#include "contrib/cublas/rules.h"

#include <algorithm>

#include "contrib/cublas/defects.h"
#include "contrib/gpu/lt_problem.h"
#include "contrib/gpu/lt_rules.h"
#include "runtime/base/error.h"

namespace byoblas::cublas {
namespace {

using gpu::HasLayout;
using gpu::IsAligned;
using runtime::Activation;
using runtime::Concat;
using runtime::DType;
using runtime::Gemm;
using runtime::kMaxAlignment;
using runtime::Offer;
using runtime::Remedy;

constexpr const char* kLibrary = "cuBLASLt";

// Both 8-bit types need k innermost, and this many bytes to divide k, rows and addresses.
int GranuleOf(DType operand) { return IsFp8(operand) ? 16 : IsInteger(operand) ? 4 : 1; }

std::optional<Offer> ObjectToOperands(const Gemm& step, const runtime::DeviceInfo& device) {
  const DType type = step.a.type;
  if (IsFp8(type) && !MultipliesFp8(device)) {
    return Offer::Decline(Remedy::kWidenToHalf, "this card does not multiply fp8");
  }
  if (type == DType::kBF16 && !MultipliesBf16(device)) {
    return Offer::Decline(Remedy::kWiden, "this card does not multiply bf16");
  }
  if (type == DType::kE5M2 && step.b.type == DType::kE5M2) {
    return Offer::Decline(Remedy::kWidenToHalf,
                          "cuBLASLt does not multiply two float8_e5m2 operands");
  }
  const int granule = GranuleOf(type);
  if (granule == 1) return gpu::ObjectToLayouts(step, kLibrary);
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

DType BiasType(const Gemm& step, DType out) {
  return IsFp8(step.a.type) && out == DType::kF32 ? DType::kBF16 : out;
}

const char* ObjectToActivation(const Gemm& step) {
  switch (step.activation) {
    case Activation::kNone:
    case Activation::kRelu:
      return nullptr;
    case Activation::kGeluTanh:
      return IsHalf(step.out.type) ? nullptr : "'s tanh is only good for 16-bit results";
    case Activation::kGelu:
      return "'s GELU is the tanh form, not the erf form";
    case Activation::kSilu:
      return " has no SiLU";
    case Activation::kSigmoid:
    case Activation::kTanh:
      return " has no sigmoid and no tanh";
  }
  __builtin_unreachable();
}

std::optional<Offer> ObjectToEpilogue(const Gemm& step) {
  return gpu::ObjectToEpilogue(
      step, {.library = kLibrary,
             .row_alignment = GranuleOf(step.a.type),
             // Its kernels have been seen to fault on a bias that is less aligned.
             .vector_alignment = kMaxAlignment,
             .rounds_twice = true,
             .bias_type = BiasType,
             .object_to_activation = ObjectToActivation});
}

}  // namespace

bool FusesEpilogue(const Gemm& step) { return !ObjectToEpilogue(step); }

bool MultipliesBf16(const runtime::DeviceInfo& device) { return device.architecture >= 80; }
bool MultipliesFp8(const runtime::DeviceInfo& device) { return device.architecture >= 89; }

std::optional<Offer> FindObjection(const Gemm& step, const runtime::DeviceInfo& device) {
  if (std::optional<Offer> objection = gpu::ObjectToSizes(step, kLibrary)) return objection;
  if (std::optional<Offer> objection = ObjectToOperands(step, device)) return objection;
  const std::optional<Offer> objection = ObjectToEpilogue(step);
  return objection ? objection : ObjectToDefects(step, device);
}

std::optional<Offer> FindSlowLayout(const Gemm& step) {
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

Offer AdviseSimpler(const Gemm& step) {
  const auto remedy = [&] {
    const DType type = step.a.type;
    if (!step.IsPlain() || step.out.type != AccumulatorOf(type) || !step.out.is_dense() ||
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
