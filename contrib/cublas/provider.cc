#include "contrib/cublas/provider.h"

#include <algorithm>
#include <utility>

#include "contrib/cublas/algorithms.h"
#include "contrib/cublas/defects.h"
#include "contrib/cublas/estimate.h"
#include "contrib/cublas/handles.h"
#include "contrib/cublas/rules.h"
#include "runtime/base/error.h"

namespace byoblas::cublas {
namespace {

using runtime::Offer;
using runtime::Search;

constexpr int kHeuristicCandidates = 16;
constexpr const char* kReluDropsNan =
    "the ReLU of cuBLASLt's kernel for this problem may turn NaN into 0";

// What a call of cublasLtMatmul costs the host.
constexpr double kLaunchSeconds = 7e-6;

cublasLtHandle_t HandleOf(const runtime::Handles& handles) {
  return static_cast<cublasLtHandle_t>(handles.Get(LtKind()));
}

class Matmul final : public runtime::Implementation {
 public:
  Matmul(std::shared_ptr<const Problem> problem, const Algorithm& algorithm)
      : Implementation({algorithm.name, algorithm.workspace_bytes, &LtKind()}),
        problem_(std::move(problem)),
        algorithm_(algorithm.native) {}

  void Enqueue(const runtime::Call& call) const override {
    const Problem& problem = *problem_;
    auto operation =
        problem.Describe([&](const runtime::View& view) { return call.Address(view); });
    Check(
        problem.terms.Enqueue<cudaStream_t>(lt().cublasLtMatmul, HandleOf(call.handles), &operation,
                                            problem, algorithm_, traits().workspace_bytes, call),
        "run cublasLtMatmul");
  }

 private:
  std::shared_ptr<const Problem> problem_;
  cublasLtMatmulAlgo_t algorithm_;
};

class AssumedMatmul final : public runtime::Implementation {
 public:
  AssumedMatmul() : Implementation({.name = "cublaslt", .handle = &LtKind(), .assumed = true}) {}

  void Enqueue(const runtime::Call& /*call*/) const override {
    Fail(runtime::ErrorKind::kInternal, "a plan for an absent card was run");
  }
};

// Without a card the library cannot be asked, so it is taken to answer with its usual kernels.
Offer AssumeAlgorithm(const runtime::Gemm& step, const runtime::DeviceInfo& device) {
  if (step.activation == runtime::Activation::kRelu && !ReluKeepsNan({.id = kTmaFamily}, device)) {
    return Offer::Decline(runtime::Remedy::kSplitActivation, kReluDropsNan);
  }
  return {{std::make_shared<AssumedMatmul>()}};
}

std::vector<Algorithm> FindAlgorithms(const runtime::Request& request, const Problem& problem) {
  AlgorithmSearch search(HandleOf(request.handles), problem, request.device,
                         request.handles.device().scratch_limit());
  std::vector<Algorithm> algorithms;
  if (request.search == Search::kDefault) algorithms = search.Suggested(1);
  if (algorithms.empty()) algorithms = search.Suggested(kHeuristicCandidates);
  // All may have been of a defective family, which less alignment rules out.
  if (algorithms.empty()) {
    algorithms = search.Suggested(kHeuristicCandidates, runtime::kMaxAlignment / 2);
  }
  if (request.search == Search::kDefault && algorithms.size() > 1) algorithms.resize(1);
  if (request.search == Search::kExhaustive) {
    std::ranges::move(search.Beyond(algorithms), std::back_inserter(algorithms));
  }
  if (!request.wanted.empty() &&
      std::ranges::count(algorithms, request.wanted, &Algorithm::name) == 0) {
    if (auto named = search.Named(request.wanted)) algorithms.push_back(*std::move(named));
  }
  return algorithms;
}

Offer OfferMatmul(const runtime::Request& request) {
  if (request.purpose == runtime::Purpose::kOpenCapture &&
      HeuristicMayRuinCaptures(request.device)) {
    Fail(runtime::ErrorKind::kUnavailable, "this cuBLASLt cannot plan during a capture");
  }
  const runtime::Gemm step = AsGemm(request.step);
  if (auto objection = FindObjection(step, request.device)) return *std::move(objection);
  // A tuner gets both the advice and the candidates, and measures which is better.
  Offer offer = FindSlowLayout(step).value_or(Offer());
  if (offer.remedy != runtime::Remedy::kNone && request.search == Search::kDefault) return offer;
  if (request.device.is_absent) return AssumeAlgorithm(step, request.device);

  const auto problem = std::make_shared<Problem>(step, request.options.fast_math);
  if (request.device.is_part) {
    Problem::Set(problem->operation, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET,
                 int32_t{request.device.multiprocessors});
  }
  const std::vector<Algorithm> algorithms = FindAlgorithms(request, *problem);
  if (algorithms.empty()) return AdviseSimpler(step);
  for (const Algorithm& algorithm : algorithms) {
    if (step.activation != runtime::Activation::kRelu ||
        ReluKeepsNan(algorithm.variant, request.device)) {
      offer.candidates.emplace_back(std::make_shared<Matmul>(problem, algorithm));
    } else if (offer.remedy == runtime::Remedy::kNone) {
      offer.remedy = runtime::Remedy::kSplitActivation;
      offer.reason = kReluDropsNan;
    }
  }
  return offer;
}

std::optional<runtime::Estimate> Estimate(const runtime::Request& request) {
  return EstimateMatmul(AsGemm(request.step), request.ordering, request.device);
}

std::string Version() {
  const size_t version = lt().cublasLtGetVersion();
  return runtime::Concat(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

std::string DescribeWork(const runtime::DeviceInfo& device) {
  return runtime::Concat(
      "cuBLASLt runs the other matmuls", MultipliesBf16(device) ? "" : ", bf16 converted to f32",
      MultipliesFp8(device) ? "" : ", fp8 converted to f16", ", from ", lt().library.File());
}

}  // namespace

runtime::Provider LtProvider() {
  return {.abilities = {.steps = {runtime::StepKind::kMatmul}, .features = runtime::kGemmFeatures},
          .offer = OfferMatmul,
          .estimate = Estimate,
          .launch_seconds = kLaunchSeconds,
          .name = "cuBLASLt",
          .version = Version,
          .describe = DescribeWork};
}

}  // namespace byoblas::cublas
