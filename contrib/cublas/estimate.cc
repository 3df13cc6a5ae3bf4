// Times are in microseconds here. docs/kernels.md says how the constants were found.
#include "contrib/cublas/estimate.h"

#include <algorithm>
#include <cmath>

#include "contrib/cublas/rules.h"
#include "contrib/gpu/lt_problem.h"
#include "runtime/step/cost.h"

namespace byoblas::cublas {
namespace {

// Rows that are not aligned get kernels that were written for older cards.
struct Kernels {
  double start;
  double walk_along_k;  // For each element, when there are few tiles.
  double longest_walk;  // Beyond this, k is split.
  double memory_share;  // Of the rated bandwidth.
  double flops_share;   // Of the rated arithmetic.
};
constexpr Kernels kAligned = {1.37, 0.00138, 4.35, 0.857, 0.876};
constexpr Kernels kMisaligned = {2.13, 0.0044, 9.4, 0.5, 0.242};
constexpr Kernels kMisalignedGemv = {1.37, 0.00138, 4.35, 0.5, 0.876};

// Between kernels of ours that could have overlapped, its own start is exposed, and the next one's.
constexpr double kLateStart = 2;

}  // namespace

std::optional<runtime::Estimate> EstimateMatmul(const runtime::Gemm& step,
                                                runtime::Ordering ordering,
                                                const runtime::DeviceInfo& device) {
  if (device.architecture != 90 || !IsHalf(step.a.type)) return std::nullopt;
  const bool aligned = gpu::IsAligned(step.a) && gpu::IsAligned(step.b) && gpu::IsAligned(step.out);
  const Kernels& kernels = aligned ? kAligned : step.m() > 1 ? kMisaligned : kMisalignedGemv;
  const auto bytes_of = [](const runtime::View& view) {
    return static_cast<double>(view.Unbroadcast().count() * SizeOf(view.type));
  };
  const auto k = static_cast<double>(step.k());
  const double flops = 2 * static_cast<double>(step.batch() * runtime::RoundUp(step.m(), 8)) *
                       static_cast<double>(step.n()) * k;

  // It has three limits, and suffers from each as it comes near.
  constexpr double kSoftness = 1.67;
  double sum = 0;
  for (const double limit : {std::min(kernels.walk_along_k * k, kernels.longest_walk),
                             1e6 * (bytes_of(step.a) + bytes_of(step.b)) /
                                 (kernels.memory_share * device.bytes_per_second),
                             1e6 * flops / (kernels.flops_share * device.half_flops)}) {
    sum += std::pow(limit, kSoftness);
  }
  const double out_bytes = bytes_of(step.out);
  const double writing = (step.residual ? 0.525e-6 : 0.251e-6) * out_bytes;
  const bool chained = ordering.settled || ordering.must_settle || step.b.stable;
  const double seconds =
      1e-6 * (kernels.start + (chained ? kLateStart : 0) + std::pow(sum, 1 / kSoftness) + writing);
  if (FusesEpilogue(step)) return runtime::Estimate{seconds};
  return runtime::Estimate{seconds + runtime::PassSeconds(2 * out_bytes, device), 2};
}

}  // namespace byoblas::cublas
