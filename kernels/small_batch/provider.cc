#include "kernels/small_batch/provider.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "kernels/common/family.h"
#include "kernels/common/limits.h"
#include "kernels/small_batch/arguments.h"
#include "kernels/small_batch/rules.h"
#include "kernels/small_batch/tiling.h"
#include "runtime/base/error.h"

extern "C" const unsigned char byoblas_small_batch_kernels[];
extern "C" const size_t byoblas_small_batch_kernels_size;

namespace byoblas::kernels {
namespace small_batch {
namespace {

using runtime::DType;
using runtime::MatmulStep;
using runtime::Ordering;
using runtime::Product;
using runtime::View;

KernelFamily Kernels() {
  return {.name = "matmul",
          .image = {byoblas_small_batch_kernels, byoblas_small_batch_kernels_size},
          .least_architecture = 80};
}

// Whether every row along the axis `inner` is made of whole, aligned 16-byte vectors.
bool HasWholeVectors(const View& view, size_t inner) {
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if ((axis == inner ? view.shape : view.strides)[axis] % kVectorElements != 0) return false;
  }
  return IsDense(view, inner) && view.alignment() >= kVectorBytes;
}

bool FitsOperand(const View& view, DType factors) {
  return (view.type == factors || view.type == DType::kF32) &&
         std::ranges::min(view.strides) >= 0 &&
         view.extent().end - view.offset <= std::numeric_limits<uint32_t>::max();
}

bool FitsNorm(const std::optional<View>& parameter, DType factors) {
  return !parameter || (parameter->type == factors && HasWholeVectors(*parameter, 0));
}

// Nothing if no kernel could take the step.
std::optional<Problem> ProblemOf(const MatmulStep& step, const Product& product,
                                 Ordering ordering) {
  const View& b = product.b.data;
  const DType type = step.a.type;
  if (b.type != type || AlwaysRounds(product.epilogue.staging)) return std::nullopt;
  if (std::max({step.batch(), step.m(), product.n(), step.k()}) > kMaxSize) return std::nullopt;
  const size_t inner = IsDense(b, 1) ? 1 : 2;
  if (!IsDense(step.a, 2) || !IsDense(b, inner)) return std::nullopt;
  const View& up = product.up ? product.up->b.data : b;
  if (up.strides != b.strides) return std::nullopt;
  if (step.norm && !(FitsNorm(step.norm->weight, type) && FitsNorm(step.norm->bias, type))) {
    return std::nullopt;
  }
  bool fits = true;
  bool plain = product.epilogue.scales.empty();
  ForEachView(product, [&](runtime::Role role, const View& view) {
    if (!HasShapeOfOutput(role)) return;
    fits = fits && FitsOperand(view, type);
    plain = plain && view.type == type;
  });
  if (!fits) return std::nullopt;
  return Problem{.batch = static_cast<int>(step.batch()),
                 .m = static_cast<int>(step.m()),
                 .n = static_cast<int>(product.n()),
                 .k = static_cast<int>(step.k()),
                 .k_major = inner == 1,
                 .aligned = HasWholeVectors(step.a, 2) && HasWholeVectors(b, inner) &&
                            HasWholeVectors(up, inner),
                 .stable = ordering.MayReadEarly(b) && ordering.MayReadEarly(up),
                 .settles = ordering.must_settle,
                 .gated = product.up.has_value(),
                 .norm = step.norm.has_value(),
                 .plain = plain,
                 .bf16 = type == DType::kBF16};
}

std::optional<Problem> ProblemOf(const MatmulStep& step, Ordering ordering) {
  std::optional<Problem> all = ProblemOf(step, step.products.front(), ordering);
  if (!all || step.products.size() == 1) return all;
  if (!all->norm || all->gated || step.products.size() > SeveralArguments().size())
    return std::nullopt;
  for (const Product& product : step.products) {
    const std::optional<Problem> one = ProblemOf(step, product, ordering);
    if (!one || one->gated || one->k_major != all->k_major) return std::nullopt;
    all->n = std::max(all->n, one->n);
    all->aligned &= one->aligned;
    all->stable &= one->stable;
    all->plain &= one->plain;
  }
  all->batch = static_cast<int>(step.products.size());
  all->several = true;
  return all;
}

Matrix MatrixOf(const View& view, size_t outer) {
  return {.batch_stride = view.strides[0] * kElementBytes,
          .pitch = view.strides[outer] * kElementBytes};
}

Operand OperandOf(const std::optional<View>& view) {
  if (!view) return {};
  const auto bytes = [&](size_t axis) {
    return static_cast<uint32_t>(view->strides[axis] * SizeOf(view->type));
  };
  return {.batch_stride = bytes(0),
          .m_stride = bytes(1),
          .n_stride = bytes(2),
          .is_f32 = view->type == DType::kF32};
}

// The kernel's arguments, except for the addresses, which Enqueue fills in.
Arguments ArgumentsOf(const MatmulStep& step, const Product& product, Ordering ordering,
                      const Problem& problem, const Schedule& schedule) {
  const auto& [b, up, epilogue, out] = product;
  Arguments args = {.block_tile = schedule.block_tile,
                    .m = problem.m,
                    .n = static_cast<int>(product.n()),
                    .k = problem.k,
                    .stable = problem.stable,
                    .activation = epilogue.activation,
                    .b = MatrixOf(b.data, problem.k_major ? 2 : 1),
                    .a = MatrixOf(step.a, 1),
                    .alpha = static_cast<float>(epilogue.alpha),
                    .out = OperandOf(out),
                    .bias = OperandOf(epilogue.bias),
                    .residual = OperandOf(epilogue.residual),
                    .pipeline = schedule.pipeline};
  if (up) args.up_bias = OperandOf(up->bias);
  if (step.norm) {
    args.norm = {.kind = step.norm->kind,
                 .stable = ordering.MayReadEarly(*step.norm),
                 .epsilon = static_cast<float>(step.norm->epsilon),
                 .weight_base = step.norm->zero_centred ? 1.0F : 0.0F,
                 .inverse_k = 1.0F / static_cast<float>(problem.k)};
  }
  for (const View& scale : epilogue.scales) args.scales.at(args.scale_count++) = OperandOf(scale);
  return args;
}

class MatmulKernel final : public runtime::Implementation {
 public:
  MatmulKernel(const runtime::Request& request, const MatmulStep& step, const Problem& problem,
               const Tiling& tiling)
      : Implementation(
            {.name = Describe(tiling), .reads_early = problem.stable, .settles = problem.settles}),
        step_(step) {
    const Schedule schedule = ScheduleOf(problem, tiling);
    for (const Product& product : step.products) {
      args_.push_back(ArgumentsOf(step, product, request.ordering, problem, schedule));
    }
    launch_ = schedule.launch;
    launch_.function = Kernels().Load(request.handles.device(), KernelName(problem, tiling));
  }

  void Enqueue(const runtime::Call& call) const override {
    if (args_.size() == 1) return call.Launch(launch_, WithAddresses(call, 0));
    SeveralArguments several;
    for (size_t i = 0; i < args_.size(); ++i) several.at(i) = WithAddresses(call, i);
    call.Launch(launch_, several);
  }

 private:
  [[nodiscard]] Arguments WithAddresses(const runtime::Call& call, size_t product) const {
    const auto& [b, up, epilogue, out] = step_.products[product];
    Arguments args = args_[product];
    args.a.data = call.Address(step_.a);
    args.b.data = call.Address(b.data);
    args.out.data = call.Address(out);
    args.bias.data = call.Address(epilogue.bias);
    args.residual.data = call.Address(epilogue.residual);
    for (int i = 0; i < args.scale_count; ++i)
      args.scales[i].data = call.Address(epilogue.scales[i]);
    if (up) {
      args.up = call.Address(up->b.data);
      args.up_bias.data = call.Address(up->bias);
    }
    if (step_.norm) {
      args.norm.weight = call.Address(step_.norm->weight);
      args.norm.bias = call.Address(step_.norm->bias);
    }
    return args;
  }

  MatmulStep step_;
  std::vector<Arguments> args_;  // For each product.
  runtime::KernelLaunch launch_;
};

std::string Caution(const runtime::DeviceInfo& device) {
  return runtime::Concat("our matmul kernels have not been measured on sm_", device.architecture,
                         ", so they take only the smallest problems unless tuning chooses them");
}

runtime::Offer OfferTilings(const runtime::Request& request, const MatmulStep& step,
                            const Problem& problem) {
  const runtime::DeviceInfo& device = request.device;
  std::vector<Tiling> tilings;
  if (request.search != runtime::Search::kDefault) {
    tilings = PlausibleTilings(problem, device);
  } else if (const std::optional<Tiling> tiling = DefaultTiling(problem, device)) {
    if (!IsMeasured(device) && !IsLaunchBound(problem, *tiling, device)) {
      return runtime::Offer::PassOver(Caution(device));
    }
    tilings = {*tiling};
  }
  runtime::Offer offer;
  for (const Tiling& tiling : tilings) {
    if (!request.wanted.empty() && request.wanted != Describe(tiling)) continue;
    offer.candidates.emplace_back(std::make_shared<MatmulKernel>(request, step, problem, tiling));
  }
  return offer;
}

runtime::Offer OfferKernels(const runtime::Request& request) {
  const auto& step = std::get<MatmulStep>(request.step);
  if (!request.options.kernels) return {};
  const std::optional<Problem> problem = ProblemOf(step, request.ordering);
  if (!problem) return {};
  return Kernels().OfferIfLoaded([&] { return OfferTilings(request, step, *problem); });
}

// Where the kernels have not been measured, the rules alone say which problems they take.
std::optional<runtime::Estimate> EstimateDefault(const runtime::Request& request) {
  if (!IsMeasured(request.device)) return std::nullopt;
  const std::optional<Problem> problem =
      ProblemOf(std::get<MatmulStep>(request.step), request.ordering);
  const std::optional<Tiling> tiling =
      problem && request.options.kernels ? DefaultTiling(*problem, request.device) : std::nullopt;
  if (!tiling) return runtime::Estimate::Never();
  return runtime::Estimate{EstimateSeconds(*problem, *tiling, request.device)};
}

runtime::Abilities Abilities() {
  using enum runtime::Feature;
  return Kernels().OnItsCards(
      {.steps = {runtime::StepKind::kMatmul},
       .features = {kNorm, kSeveralProducts, kGate, kScale, kBias, kActivation, kResidual},
       .types = {DType::kF16, DType::kBF16, DType::kF32},
       .factor_types = {DType::kF16, DType::kBF16}});
}

std::string DescribeWork(const runtime::DeviceInfo& device) {
  return IsMeasured(device)
             ? "our matmul kernels run f16 and bf16 wherever they are expected to be faster"
             : Caution(device);
}

}  // namespace
}  // namespace small_batch

runtime::Provider SmallBatchProvider() {
  // The version changes whenever the kernels do enough to make tuning results stale.
  return {.abilities = small_batch::Abilities(),
          .offer = small_batch::OfferKernels,
          .estimate = small_batch::EstimateDefault,
          .launch_seconds = kLaunchSeconds,
          .name = "byoblas kernels",
          .version = [] { return std::string("1"); },
          .describe = small_batch::DescribeWork};
}

}  // namespace byoblas::kernels
