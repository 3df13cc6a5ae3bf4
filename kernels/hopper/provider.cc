#include "kernels/hopper/provider.h"

#include <algorithm>
#include <array>

#include "kernels/common/epilogue_of.h"
#include "kernels/hopper/matmul.h"
#include "kernels/hopper/problem.h"
#include "kernels/hopper/search.h"
#include "runtime/base/global.h"
#include "runtime/base/lru_cache.h"

namespace byoblas::kernels {
namespace hopper {
namespace {

using runtime::DeviceInfo;
using runtime::Estimate;
using runtime::Offer;
using runtime::Request;

// Later cards have neither wgmma nor code that their driver could compile.
bool IsHopper(const DeviceInfo& device) { return device.architecture == 90; }

std::optional<Problem> ProblemFor(const Request& request) {
  if (!request.options.kernels || !IsHopper(request.device)) return std::nullopt;
  const std::optional<Problem> problem =
      ProblemOf(std::get<runtime::MatmulStep>(request.step), request.ordering);
  const auto most_bytes = static_cast<double>(request.handles.device().scratch_limit());
  return problem && problem->copied_bytes() <= most_bytes ? problem : std::nullopt;
}

// DefaultTiling, remembered: a model's layers all pose the same few problems.
std::optional<Rated> KnownDefault(const Problem& problem, const DeviceInfo& device) {
  struct Entry {
    Problem problem;
    const DeviceInfo* device;  // It lives as long as the process.
    std::optional<Rated> rated;
  };
  struct Known : runtime::LruCache<Entry> {
    Known() : LruCache(256) {}
  };
  const uint64_t key = runtime::Hash<int64_t>(
      problem.chained, std::array<int64_t, 4>{problem.m, problem.weight_columns(),
                                              int64_t{problem.k} * 32 + problem.weight_bits,
                                              problem.batch * 2 + (problem.reads_early ? 1 : 0)});
  {
    const runtime::Global<Known> known;
    const Entry* entry = known->Find(key);
    if (entry != nullptr && entry->problem == problem && entry->device == &device) {
      return entry->rated;
    }
  }
  const std::optional<Rated> rated = DefaultTiling(problem, device);
  runtime::Global<Known>()->Insert(key, {problem, &device, rated});
  return rated;
}

// The share by which an estimate must beat the vendor's to be believed.
double DoubtOf(const Problem& problem, double seconds) {
  if (problem.decodes()) return 0;  // The vendor has no such kernel.
  // Long runs of arithmetic reach the card's power limit. The vendor's kernels then keep a higher
  // clock, probably since they multicast their loads, and only a pass that we save makes up for it.
  if (problem.m > 256 && seconds > 40e-6) return problem.activates ? 0.15 : 0.3;
  // With many rows, the estimates of ours and of the vendor's are each off by up to a tenth, and
  // the least of many is more often too low. In a chain of our kernels, the overlap outweighs that.
  return problem.chained ? 0 : 0.06 * std::clamp((problem.m - 32) / 96.0, 0.0, 1.0);
}

std::optional<Estimate> EstimateDefault(const Request& request) {
  const std::optional<Problem> problem = ProblemFor(request);
  if (!problem || !FitsEpilogues(std::get<runtime::MatmulStep>(request.step)))
    return Estimate::Never();
  const std::optional<Rated> rated = KnownDefault(*problem, request.device);
  if (!rated) return Estimate::Never();
  return Estimate{.seconds = rated->seconds * (1 + DoubtOf(*problem, rated->seconds)),
                  .launches = 1 + (problem->copies() ? 1 : 0) + (rated->tiling.spread > 1 ? 1 : 0)};
}

std::vector<Tiling> TilingsFor(const Request& request, const Problem& problem) {
  if (!request.wanted.empty()) {
    const std::optional<Tiling> named = TilingNamed(request.wanted);
    return named && CanRun(problem, *named, request.device) ? std::vector{*named}
                                                            : std::vector<Tiling>();
  }
  if (request.search != runtime::Search::kDefault) return PlausibleTilings(problem, request.device);
  const std::optional<Rated> rated = KnownDefault(problem, request.device);
  return rated ? std::vector{rated->tiling} : std::vector<Tiling>();
}

Offer OfferKernels(const Request& request) {
  const std::optional<Problem> problem = ProblemFor(request);
  if (!problem) return {};
  const auto& step = std::get<runtime::MatmulStep>(request.step);
  if (!FitsEpilogues(step)) return DeclineEpilogue(step);
  return Kernels().OfferIfLoaded([&] {
    Offer offer;
    for (const Tiling& tiling : TilingsFor(request, *problem)) {
      auto candidate = Implement(request, *problem, tiling);
      if (candidate->traits().workspace_bytes > request.handles.device().scratch_limit()) continue;
      offer.candidates.push_back(std::move(candidate));
    }
    return offer;
  });
}

// No report mentions this family on other cards, where nothing is lost without it.
runtime::Abilities Abilities() {
  using enum runtime::Feature;
  using enum runtime::DType;
  return {
      .steps = {runtime::StepKind::kMatmul},
      .features = {kSeveralProducts, kGate, kQuantization, kScale, kBias, kActivation, kResidual},
      .factor_types = {kF16, kBF16}};
}

}  // namespace
}  // namespace hopper

// It has no version for tuning files, since the name of a tiling says all that there is to it.
runtime::Provider HopperProvider() {
  return {.abilities = hopper::Abilities(),
          .offer = hopper::OfferKernels,
          .estimate = hopper::EstimateDefault,
          .launch_seconds = kLaunchSeconds};
}

}  // namespace byoblas::kernels
