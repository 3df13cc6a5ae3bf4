#include "kernels/quantized/provider.h"

#include <algorithm>

#include "kernels/common/coding_of.h"
#include "kernels/common/epilogue_of.h"
#include "kernels/common/family.h"
#include "kernels/quantized/search.h"

extern "C" const unsigned char byoblas_quantized_kernels[];
extern "C" const size_t byoblas_quantized_kernels_size;

namespace byoblas::kernels {
namespace quantized {
namespace {

using runtime::Call;
using runtime::Estimate;
using runtime::MatmulStep;
using runtime::Offer;
using runtime::Request;

KernelFamily Kernels() {
  return {.name = "quantised matmul",
          .image = {byoblas_quantized_kernels, byoblas_quantized_kernels_size},
          .least_architecture = 80};
}

class MatmulKernel final : public runtime::Implementation {
 public:
  MatmulKernel(const Request& request, const Problem& problem, const Tiling& tiling)
      : Implementation({.name = Describe(tiling),
                        .reads_early = problem.reads_early,
                        .settles = request.ordering.must_settle}),
        step_(std::get<MatmulStep>(request.step)),
        weights_(WeightsOf(step_)) {
    const Layout layout(problem, tiling);
    args_ = layout.args;
    args_.input = MatrixOf(step_.a);
    if (step_.norm) {
      args_.norm.centres = step_.norm->kind == runtime::NormKind::kLayer;
      args_.norm.zero_centred = step_.norm->zero_centred;
      args_.norm.epsilon = static_cast<float>(step_.norm->epsilon);
    }
    std::ranges::transform(step_.products, args_.epilogues.begin(), EpilogueOf);
    launch_ = {.function = Kernels().Load(request.handles.device(), KernelName(problem)),
               .grid = {static_cast<uint32_t>(layout.blocks), 1, 1},
               .block = {static_cast<uint32_t>(tiling.warps * kWarpSize), 1, 1},
               .shared_bytes = static_cast<uint32_t>(layout.shared_bytes),
               .pdl = true};
  }

  void Enqueue(const Call& call) const override {
    Arguments args = args_;
    args.input.data = call.Address(step_.a);
    if (step_.norm) {
      args.norm.weight = call.Address(step_.norm->weight);
      args.norm.bias = call.Address(step_.norm->bias);
    }
    for (size_t i = 0; i < weights_.size(); ++i) {
      args.weights[i] = {call.Address(weights_[i]->data), TablesOf(call, *weights_[i])};
    }
    for (size_t i = 0; i < step_.products.size(); ++i) {
      FillAddresses(call, step_.products[i], args.epilogues[i]);
    }
    call.Launch(launch_, args);
  }

 private:
  MatmulStep step_;
  std::vector<const runtime::Weight*> weights_;  // Those of step_.
  Arguments args_;
  runtime::KernelLaunch launch_;
};

std::optional<Problem> ProblemFor(const Request& request) {
  if (!request.options.kernels) return std::nullopt;
  return ProblemOf(std::get<MatmulStep>(request.step), request.ordering);
}

std::optional<Estimate> EstimateDefault(const Request& request) {
  const std::optional<Problem> problem = ProblemFor(request);
  if (!problem || !FitsEpilogues(std::get<MatmulStep>(request.step))) return Estimate::Never();
  const std::vector<Rated> rated = PlausibleTilings(*problem, request.device);
  return rated.empty() ? Estimate::Never() : Estimate{rated.front().seconds};
}

Offer OfferKernels(const Request& request) {
  const auto& step = std::get<MatmulStep>(request.step);
  const std::optional<Problem> problem = ProblemFor(request);
  if (!problem) return {};
  std::vector<Rated> rated = PlausibleTilings(*problem, request.device);
  if (rated.empty()) return {};
  if (!FitsEpilogues(step)) return DeclineEpilogue(step);
  if (request.search == runtime::Search::kDefault) rated.resize(1);
  return Kernels().OfferIfLoaded([&] {
    Offer offer;
    for (const auto& [tiling, seconds] : rated) {
      if (!request.wanted.empty() && request.wanted != Describe(tiling)) continue;
      offer.candidates.push_back(std::make_shared<MatmulKernel>(request, *problem, tiling));
    }
    return offer;
  });
}

runtime::Abilities Abilities() {
  using enum runtime::Feature;
  using enum runtime::DType;
  return Kernels().OnItsCards({.steps = {runtime::StepKind::kMatmul},
                               .features = {kNorm, kSeveralProducts, kGate, kQuantization, kScale,
                                            kBias, kActivation, kResidual},
                               .needed_features = {kQuantization},
                               .factor_types = {kF16, kBF16}});
}

}  // namespace
}  // namespace quantized

// It has no version for tuning files, since the name of a tiling says all that there is to it.
runtime::Provider QuantizedProvider() {
  return {.abilities = quantized::Abilities(),
          .offer = quantized::OfferKernels,
          .estimate = quantized::EstimateDefault,
          .launch_seconds = kLaunchSeconds};
}

}  // namespace byoblas::kernels
