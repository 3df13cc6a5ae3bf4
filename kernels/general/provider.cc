#include "kernels/general/provider.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "kernels/common/family.h"
#include "kernels/common/limits.h"
#include "kernels/general/params.h"
#include "runtime/step/cost.h"

extern "C" const unsigned char byoblas_general_kernels[];
extern "C" const size_t byoblas_general_kernels_size;

namespace byoblas::kernels {
namespace {

using runtime::Call;
using runtime::DequantizeStep;
using runtime::ElementwiseStep;
using runtime::KernelLaunch;
using runtime::NormStep;
using runtime::View;

// The largest grid. The kernels cover any further work with a grid-stride loop.
constexpr int64_t kMaxBlocks = 1 << 20;

KernelFamily General() {
  return {"general", {byoblas_general_kernels, byoblas_general_kernels_size}};
}

int64_t RunsIn(int64_t size) { return (size + kRunLength - 1) / kRunLength; }

template <int kRank>
void Describe(const View& view, Operand<kRank>& operand) {
  operand.type = view.type;
  std::ranges::reverse_copy(view.strides, operand.strides.begin());
}

KernelLaunch LaunchOf(runtime::Device& device, const char* kernel, int64_t blocks,
                      int64_t threads) {
  return {.function = General().Load(device, kernel),
          .grid = {static_cast<uint32_t>(std::min(blocks, kMaxBlocks)), 1, 1},
          .block = {static_cast<uint32_t>(threads), 1, 1},
          .pdl = true};
}

class ElementwiseKernel final : public runtime::Implementation {
 public:
  ElementwiseKernel(runtime::Device& device, const ElementwiseStep& step, bool settles)
      : Implementation({.name = "byoblas elementwise", .settles = settles}), step_(step) {
    const int64_t columns = step.out.shape.back();
    params_.runs = step.out.count() / columns * RunsIn(columns);
    params_.rank = static_cast<int>(step.out.rank());
    params_.settles = settles;
    params_.length = static_cast<int>(step.program.size());
    std::ranges::reverse_copy(step.out.shape, params_.sizes.begin());
    std::ranges::copy(step.program, params_.program.begin());
    Describe(step.out, params_.out);
    for (size_t i = 0; i < step.inputs.size(); ++i) Describe(step.inputs[i], params_.inputs[i]);
    launch_ = LaunchOf(device, step.wide() ? "byoblas_elementwise_f64" : "byoblas_elementwise_f32",
                       (params_.runs - 1) / kElementwiseThreads + 1, kElementwiseThreads);
  }

  void Enqueue(const Call& call) const override {
    ElementwiseParams params = params_;
    params.out.data = call.Address(step_.out);
    for (size_t i = 0; i < step_.inputs.size(); ++i) {
      params.inputs[i].data = call.Address(step_.inputs[i]);
    }
    call.Launch(launch_, params);
  }

 private:
  ElementwiseStep step_;
  ElementwiseParams params_;
  KernelLaunch launch_;
};

class NormKernel final : public runtime::Implementation {
 public:
  NormKernel(runtime::Device& device, const NormStep& step, bool settles)
      : Implementation({.name = "byoblas norm", .settles = settles}),
        step_(step),
        params_{.rows = step.x.shape[0],
                .columns = step.x.shape[1],
                .epsilon = step.norm.epsilon,
                .kind = step.norm.kind,
                .zero_centred = step.norm.zero_centred,
                .settles = settles} {
    Describe(step.x, params_.x);
    Describe(step.out, params_.out);
    if (step.norm.weight) Describe(*step.norm.weight, params_.weight);
    if (step.norm.bias) Describe(*step.norm.bias, params_.bias);
    const int64_t threads = runtime::RoundUp(RunsIn(params_.columns), 32);
    launch_ = LaunchOf(device, step.wide() ? "byoblas_norm_f64" : "byoblas_norm_f32", params_.rows,
                       std::min<int64_t>(threads, kMaxNormThreads));
  }

  void Enqueue(const Call& call) const override {
    NormParams params = params_;
    params.x.data = call.Address(step_.x);
    params.out.data = call.Address(step_.out);
    params.weight.data = call.Address(step_.norm.weight);
    params.bias.data = call.Address(step_.norm.bias);
    call.Launch(launch_, params);
  }

 private:
  NormStep step_;
  NormParams params_;
  KernelLaunch launch_;
};

bool HasWholeRuns(const DequantizeStep& step) {
  const runtime::Quantization& how = step.quantization();
  const View& codes = step.weight.data;
  const auto blocks_hold = [&](size_t axis, int count) {
    return how.block_along(axis) % count == 0 || how.scales.shape[axis] == 1;
  };
  return step.weight.CodesPerWord(1) == 1 && codes.strides[2] == 1 &&
         RowsStartAt(codes, 2, int{sizeof(uint32_t)} / SizeOf(codes.type)) &&
         IsHalf(step.out.type) && step.out.strides[2] == 1 &&
         RowsStartAt(step.out, 2, kRunLength) && blocks_hold(2, kRunLength) &&
         (how.block_along(1) == 1 || blocks_hold(1, kDequantizeRows));
}

class DequantizeKernel final : public runtime::Implementation {
 public:
  DequantizeKernel(runtime::Device& device, const DequantizeStep& step, bool settles)
      : Implementation({.name = "byoblas dequantize", .settles = settles}), step_(step) {
    const runtime::Quantization& how = step.quantization();
    const runtime::Dims& shape = step.out.shape;
    params_ = {.sizes = {shape[2], shape[1], shape[0]},
               .block = {how.block_along(2), how.block_along(1)},
               .format = how.format,
               .packed_axis = static_cast<int>(2 - how.packed_axis),
               .word_bytes = SizeOf(step.weight.data.type),
               .word_shift = std::countr_zero<unsigned>(step.weight.CodesPerWord(how.packed_axis)),
               .whole_runs = HasWholeRuns(step),
               .float_zeros = how.has_float_zeros(),
               .settles = settles,
               .zero_point = static_cast<float>(how.zero_point)};
    Describe(step.weight.data, params_.codes);
    Describe(how.scales, params_.scales);
    if (how.zeros) Describe(*how.zeros, params_.zeros);
    Describe(step.out, params_.out);
    const int64_t threads = shape[0] * ((shape[1] - 1) / kDequantizeRows + 1) * RunsIn(shape[2]);
    launch_ = LaunchOf(device, how.wide() ? "byoblas_dequantize_f64" : "byoblas_dequantize_f32",
                       (threads - 1) / kElementwiseThreads + 1, kElementwiseThreads);
  }

  void Enqueue(const Call& call) const override {
    DequantizeParams params = params_;
    params.codes.data = call.Address(step_.weight.data);
    params.scales.data = call.Address(step_.quantization().scales);
    params.zeros.data = call.Address(step_.quantization().zeros);
    params.out.data = call.Address(step_.out);
    call.Launch(launch_, params);
  }

 private:
  DequantizeStep step_;
  DequantizeParams params_;
  KernelLaunch launch_;
};

runtime::Offer OfferKernel(const runtime::Request& request) {
  return General().OfferIfLoaded([&]() -> runtime::Offer {
    runtime::Device& device = request.handles.device();
    const bool settles = request.ordering.must_settle;
    if (const auto* norm = std::get_if<NormStep>(&request.step)) {
      return {{std::make_shared<NormKernel>(device, *norm, settles)}};
    }
    if (const auto* dequantize = std::get_if<DequantizeStep>(&request.step)) {
      return {{std::make_shared<DequantizeKernel>(device, *dequantize, settles)}};
    }
    const auto& step = std::get<ElementwiseStep>(request.step);
    return {{std::make_shared<ElementwiseKernel>(device, step, settles)}};
  });
}

// Dequantizing is bound by its instructions, and so takes longer than other passes.
std::optional<runtime::Estimate> EstimateKernel(const runtime::Request& request) {
  const auto* step = std::get_if<DequantizeStep>(&request.step);
  if (step == nullptr) return std::nullopt;
  const double bytes = CostOf(request.step).bytes * (HasWholeRuns(*step) ? 3 : 30);
  return runtime::Estimate{PassSeconds(bytes, request.device)};
}

std::string DescribeWork(const runtime::DeviceInfo& /*device*/) {
  return "our general kernels run norms, activations and conversions";
}

}  // namespace

runtime::Provider GeneralProvider() {
  using enum runtime::StepKind;
  return {.abilities = General().OnItsCards({.steps = {kNorm, kElementwise, kDequantize}}),
          .offer = OfferKernel,
          .estimate = EstimateKernel,
          .launch_seconds = kLaunchSeconds,
          .describe = DescribeWork};
}

}  // namespace byoblas::kernels
