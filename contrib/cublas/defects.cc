#include "contrib/cublas/defects.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace byoblas::cublas {
namespace {

using runtime::DeviceInfo;
using runtime::Gemm;
using runtime::Offer;
using runtime::Remedy;
using runtime::View;

// Kernels for few rows, which multiply each term of the sum by alpha.
constexpr uint32_t kTermScalingFamily = 11;

bool IsPowerOfTwo(double value) {
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) == 0.5;
}

// These are the library's own versions, which are not the toolkit's: CUDA 13.2 has cuBLAS 13.3.0.
bool IsRelease(const DeviceInfo& device, size_t first, size_t mended = SIZE_MAX) {
  constexpr size_t kAssumedRelease = 130100;
  const size_t release = device.is_absent ? kAssumedRelease : lt().cublasLtGetVersion();
  return release >= first && release < mended;
}

bool IsGemv(const Gemm& step) { return step.m() == 1 || step.n() == 1; }

// Whether a matrix of the batch spans more elements than int32 can count.
bool IsVast(const View& view) {
  const auto [begin, end] = view.Slice(0, 0, 1).extent();
  return (end - begin) / SizeOf(view.type) > INT32_MAX;
}

std::optional<Offer> ObjectToGemv(const Gemm& step, const DeviceInfo& device) {
  // CUB-10445.
  if (device.architecture / 10 == 12 && IsRelease(device, 130600) && step.residual &&
      std::max(step.m(), step.n()) > 3'145'680) {
    return Offer::Decline(Remedy::kSplitActivation,
                          "on this card, cuBLASLt can add a residual wrongly to so long a vector");
  }
  if (!IsRelease(device, 0, 120804)) return std::nullopt;
  // 5104822.
  if (step.bias) {
    return Offer::Decline(Remedy::kSplitEpilogue,
                          "before 12.8.4, cuBLASLt can add a bias wrongly where m or n is 1");
  }
  // 5113092. Either the matrix is that large, or the gaps between its rows are.
  const auto avoid = [](const View& vast, Remedy compact) {
    return Offer::Decline(vast.shape[1] * vast.shape[2] > INT32_MAX / 16 ? Remedy::kHalve : compact,
                          "before 12.8.4, cuBLASLt takes 32-bit offsets where m or n is 1");
  };
  if (IsVast(step.a)) return avoid(step.a, Remedy::kCopyA);
  if (IsVast(step.b)) return avoid(step.b, Remedy::kCopyB);
  if (IsVast(step.out) || (step.residual && IsVast(*step.residual))) {
    return avoid(step.out, Remedy::kSplitEpilogue);
  }
  return std::nullopt;
}

std::optional<Offer> ObjectOnSm12x(const Gemm& step, const DeviceInfo& device) {
  // 5846563, which gives no narrower condition.
  if (IsFp8(step.a.type) && IsRelease(device, 0, 130300)) {
    return Offer::Decline(Remedy::kWidenToHalf,
                          "on this card, cuBLASLt before 13.3 can fault on fp8");
  }
  // 6040940.
  const bool operand = BatchesOverlap(step.a) || BatchesOverlap(step.b);
  if (!operand && !(step.residual && BatchesOverlap(*step.residual))) return std::nullopt;
  return Offer::Decline(operand ? Remedy::kRepeat : Remedy::kSplitActivation,
                        "on this card, cuBLASLt can read past a matrix that batches share");
}

}  // namespace

std::optional<Offer> ObjectToDefects(const Gemm& step, const DeviceInfo& device) {
  // CUB-8874.
  if (IsInteger(step.a.type) && IsRelease(device, 130000, 130002)) {
    return Offer::Decline(Remedy::kWiden, "cuBLASLt 13.0.0 can multiply int8 wrongly");
  }
  if (IsGemv(step)) {
    if (std::optional<Offer> objection = ObjectToGemv(step, device)) return objection;
  }
  return device.architecture / 10 == 12 ? ObjectOnSm12x(step, device) : std::nullopt;
}

bool IsDefective(const Variant& variant, const Problem& problem, const DeviceInfo& device) {
  // NVIDIA lists no defect here, but an exact sum would no longer be scaled with one rounding.
  if (variant.id == kTermScalingFamily) return !IsPowerOfTwo(problem.terms.step.alpha);
  if (variant.id != kTmaFamily) return false;
  // 6580689.
  const int64_t k = problem.terms.step.k();
  const bool drops_tail = variant.splits > 1 && k % variant.splits != 0 &&
                          k / variant.splits % variant.stage_depth == 0;
  // CUB-9572.
  const bool overflows = std::max({problem.a.leading_bytes, problem.b.leading_bytes,
                                   problem.c.leading_bytes, problem.d.leading_bytes}) > INT32_MAX;
  // 5807900: it is wrong beside any other user of Tensor Memory, whose streams we cannot know. The
  // patch 13.1.1 mends that, but 13.2 came out before it.
  const bool has_tensor_memory = device.architecture / 10 == 10 || device.architecture / 10 == 11;
  const bool races =
      has_tensor_memory && (IsRelease(device, 120800, 130101) || IsRelease(device, 130200, 130300));
  return drops_tail || overflows || races;
}

// NVIDIA promises only max(x, 0), and the families 20, 21, 23 and 24 do drop NaN. So this is no
// list of defects, but of what //tests/cublas:relu_gpu_test has tried on such a card. That test
// prints what the other families do.
bool ReluKeepsNan(const Variant& variant, const DeviceInfo& device) {
  constexpr std::array kTried = {11U, 13U, 14U, 16U, 22U, 35U, 42U, 43U, 55U, 56U, 63U, kTmaFamily};
  return device.architecture == 90 && IsRelease(device, 130100, 130200) &&
         std::ranges::count(kTried, variant.id) > 0;
}

// 6288786, from CUDA 13.3 on.
bool HeuristicMayRuinCaptures(const DeviceInfo& device) { return IsRelease(device, 130400); }

// In 12.4, a handle that has had a workspace on the per-thread stream refuses every later one.
bool TakesWorkspace(cudaStream_t stream) {
  return stream != cudaStreamPerThread || lt().cublasLtGetVersion() / 100 != 1204;
}

}  // namespace byoblas::cublas
