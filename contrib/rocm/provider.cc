#include "contrib/rocm/provider.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "contrib/gpu/lt_rules.h"
#include "contrib/rocm/handles.h"
#include "contrib/rocm/problem.h"
#include "contrib/rocm/relu.h"
#include "runtime/base/error.h"

namespace byoblas::rocm {
namespace {

using runtime::Activation;
using runtime::Concat;
using runtime::DType;
using runtime::Gemm;
using runtime::Offer;
using runtime::Search;

constexpr const char* kLibrary = "hipBLASLt";
constexpr int kHeuristicCandidates = 16;
// Asked for more than its heuristic has, the library goes on with every solution that is valid.
constexpr int kExhaustiveCandidates = 600;

Offer Refuse(std::string reason) {
  return Offer::Decline(runtime::Remedy::kNone, std::move(reason));
}

// The output's type will do, and so will that of the sums.
DType BiasType(const Gemm& step, DType out) {
  return step.bias->type == AccumulatorOf(step.a.type) ? step.bias->type : out;
}

const char* ObjectToActivation(const Gemm& step) {
  const char* inexact = step.a.type == DType::kF64 ? " has only ReLU for float64" : nullptr;
  switch (step.activation) {
    case Activation::kNone:
    case Activation::kRelu:
      return nullptr;
    case Activation::kGelu:
      return "'s GELU is the tanh form, which only the fast_math option allows";
    case Activation::kGeluTanh:
      return inexact;
    case Activation::kSilu:
      return hip().major() < 7 ? " has no SiLU before ROCm 7" : inexact;
    case Activation::kSigmoid:
    case Activation::kTanh:
      return " is not relied on for a sigmoid or a tanh";
  }
  __builtin_unreachable();
}

std::optional<Offer> ObjectToOperands(const Gemm& step, const runtime::DeviceInfo& device) {
  const bool has_ocp_fp8 = device.architecture == 95 || device.architecture >= 120;
  if (IsFp8(step.a.type) && !has_ocp_fp8) {
    return Refuse(
        Concat(device.model, " does not multiply ", step.a.type,
               ", which needs gfx950 or gfx12; the FNUZ types of gfx942 are not the same"));
  }
  const runtime::Step whole = AsStep(step);
  for (const runtime::View* view : OperandsOf(whole)) {
    if (view->strides[0] > INT32_MAX) return Refuse("hipBLASLt takes batch strides of 32 bits");
  }
  return gpu::ObjectToLayouts(step, kLibrary);
}

std::optional<Offer> FindObjection(const Gemm& step, const runtime::DeviceInfo& device) {
  if (std::optional<Offer> objection = gpu::ObjectToSizes(step, kLibrary)) return objection;
  if (std::optional<Offer> objection = ObjectToOperands(step, device)) return objection;
  if (const char* lack = ObjectToActivation(step)) return Refuse(Concat(kLibrary, lack));
  return gpu::ObjectToEpilogue(step, {.library = kLibrary,
                                      .vector_scales = hip().major() >= 7,
                                      .bias_type = BiasType,
                                      .object_to_activation = ObjectToActivation});
}

std::string NameOf(const LtSuggestion& suggestion) {
  return Concat("hipblaslt solution=", suggestion.algorithm.solution);
}

class Matmul final : public runtime::Implementation {
 public:
  Matmul(std::shared_ptr<const Problem> problem, const LtSuggestion& choice,
         std::optional<Relu> relu)
      : Implementation({NameOf(choice), choice.workspace_bytes, &LtKind()}),
        problem_(std::move(problem)),
        choice_(choice),
        relu_(std::move(relu)) {}

  void Enqueue(const runtime::Call& call) const override {
    problem_->Enqueue(call.handles.Get(LtKind()), choice_, call);
    if (relu_) relu_->Enqueue(call);
  }

 private:
  std::shared_ptr<const Problem> problem_;
  LtSuggestion choice_;
  std::optional<Relu> relu_;
};

std::vector<LtSuggestion> FindAlgorithms(const runtime::Request& request, const Problem& problem,
                                         LtHandle handle) {
  const auto suggest = [&](int count) {
    return problem.Suggest(handle, count, request.handles.device().scratch_limit());
  };
  if (request.search == Search::kExhaustive) return suggest(kExhaustiveCandidates);
  std::vector<LtSuggestion> found;
  if (request.search == Search::kDefault) found = suggest(1);
  if (found.empty()) found = suggest(kHeuristicCandidates);
  // The C API cannot make an algorithm from its index.
  const bool missing =
      !request.wanted.empty() && std::ranges::count(found, request.wanted, NameOf) == 0;
  return missing ? suggest(kExhaustiveCandidates) : found;
}

Offer OfferCalls(const runtime::Request& request, const Gemm& step, bool tf32) {
  LtHandle handle = request.handles.Get(LtKind());
  // Freeing a graph must not call the library.
  const auto problem = runtime::RetireOnRelease(request.handles.device(),
                                                std::make_shared<const Problem>(step, tf32));
  std::optional<Relu> relu;
  if (step.activation == Activation::kRelu) relu.emplace(request.handles.device(), step.out);
  Offer offer;
  for (const LtSuggestion& choice : FindAlgorithms(request, *problem, handle)) {
    offer.candidates.emplace_back(std::make_shared<Matmul>(problem, choice, relu));
  }
  return offer;
}

Offer OfferMatmul(const runtime::Request& request) {
  const Gemm step = AsGemm(request.step);
  const runtime::DeviceInfo& device = request.handles.device().info();
  if (auto objection = FindObjection(step, device)) return Refuse(std::move(objection->reason));

  const bool tf32 = request.options.fast_math && step.a.type == DType::kF32;
  Offer offer = OfferCalls(request, step, tf32);
  if (offer.candidates.empty() && tf32) offer = OfferCalls(request, step, false);  // Few chips can.
  if (!offer.candidates.empty()) return offer;
  return Refuse(Concat("hipBLASLt has no algorithm for it on ", device.model));
}

}  // namespace

runtime::Provider LtProvider() {
  return {.abilities = {.steps = {runtime::StepKind::kMatmul}, .features = runtime::kGemmFeatures},
          .offer = OfferMatmul,
          .name = kLibrary,
          .version = LtVersion};
}

}  // namespace byoblas::rocm
