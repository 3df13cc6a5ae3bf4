#include "kernels/rows/provider.h"

#include <algorithm>
#include <optional>

#include "kernels/common/family.h"
#include "kernels/rows/params.h"
#include "runtime/base/error.h"

extern "C" const unsigned char byoblas_rows_kernels[];
extern "C" const size_t byoblas_rows_kernels_size;

namespace byoblas::kernels {
namespace {

using runtime::Activation;
using runtime::Call;
using runtime::ElementwiseStep;
using runtime::KernelLaunch;
using runtime::NormStep;
using runtime::Opcode;
using runtime::View;

KernelFamily RowKernels() {
  return {"16-bit row", {byoblas_rows_kernels, byoblas_rows_kernels_size}};
}

// In elements; 0 for a single row.
int64_t PitchOf(const View& view) { return view.rank() == 2 ? view.strides[0] : 0; }

bool IsRowsOf(const View& view, runtime::DType type) {
  return view.type == type && view.rank() <= 2 && view.strides.back() == 1 &&
         view.shape.back() % kVectorElements == 0 && view.alignment() == runtime::kMaxAlignment &&
         PitchOf(view) % kVectorElements == 0 && PitchOf(view) >= 0 && PitchOf(view) <= INT32_MAX &&
         view.count() <= INT32_MAX;
}

uint32_t Vectors(int64_t elements) { return static_cast<uint32_t>(elements / kVectorElements); }

Rows RowsOf(const Call& call, const View& view) {
  return {call.Address(view), Vectors(PitchOf(view))};
}

KernelLaunch LaunchOf(runtime::Device& device, const std::string& operation, const View& out,
                      int64_t blocks, int64_t threads) {
  const std::string kernel = runtime::Concat("byoblas_", operation, "_", out.type);
  return {.function = RowKernels().Load(device, kernel),
          .grid = {static_cast<uint32_t>(blocks), 1, 1},
          .block = {static_cast<uint32_t>(threads), 1, 1},
          .pdl = true};
}

struct Gate {
  View x;
  Activation activation;
  std::optional<View> up;
  View out;
};

// Recognises activation(x), and activation(x) * up with the factors in either order.
std::optional<Gate> AsGate(const ElementwiseStep& step) {
  using enum Opcode;
  const auto& program = step.program;
  const auto is = [&](std::initializer_list<Opcode> opcodes) {
    return std::ranges::equal(program, opcodes, {}, &runtime::Instruction::opcode);
  };
  const auto gate = [&](size_t x, std::optional<View> up) {
    return Gate{step.inputs[program[x].operand], static_cast<Activation>(program[x + 1].operand),
                std::move(up), step.out};
  };
  if (is({kLoad, kActivate})) return gate(0, std::nullopt);
  if (is({kLoad, kActivate, kLoad, kMultiply})) return gate(0, step.inputs[program[2].operand]);
  if (is({kLoad, kLoad, kActivate, kMultiply})) return gate(1, step.inputs[program[0].operand]);
  return std::nullopt;
}

class GateKernel final : public runtime::Implementation {
 public:
  GateKernel(runtime::Device& device, Gate gate, bool settles)
      : Implementation(
            {.name = runtime::Concat("byoblas ", gate.activation, " rows"), .settles = settles}),
        gate_(std::move(gate)),
        vectors_(Vectors(gate_.out.count())),
        launch_(LaunchOf(device, runtime::Concat(gate_.activation), gate_.out,
                         (vectors_ - 1) / (kGateThreads * kGateVectorsPerThread) + 1,
                         kGateThreads)) {}

  void Enqueue(const Call& call) const override {
    call.Launch(launch_, GateParams{.x = RowsOf(call, gate_.x),
                                    .up = gate_.up ? RowsOf(call, *gate_.up) : Rows(),
                                    .out = RowsOf(call, gate_.out),
                                    .row_vectors = Vectors(gate_.out.shape.back()),
                                    .vectors = vectors_,
                                    .settles = traits().settles});
  }

 private:
  Gate gate_;
  uint32_t vectors_;
  KernelLaunch launch_;
};

class RowNormKernel final : public runtime::Implementation {
 public:
  RowNormKernel(runtime::Device& device, const NormStep& step, runtime::Ordering ordering)
      : Implementation({.name = "byoblas norm rows",
                        .reads_early = ordering.MayReadEarly(step.norm),
                        .settles = ordering.must_settle}),
        step_(step),
        launch_(LaunchOf(device, NameOf(step.norm.kind), step.out, step.x.shape[0],
                         runtime::RoundUp(Vectors(step.x.shape[1]), 32))) {}

  void Enqueue(const Call& call) const override {
    const runtime::Norm& norm = step_.norm;
    const int64_t columns = step_.x.shape[1];
    call.Launch(launch_, RowNormParams{.x = RowsOf(call, step_.x),
                                       .out = RowsOf(call, step_.out),
                                       .weight = call.Address(norm.weight),
                                       .bias = call.Address(norm.bias),
                                       .row_vectors = Vectors(columns),
                                       .inverse_columns = 1 / static_cast<float>(columns),
                                       .epsilon = static_cast<float>(norm.epsilon),
                                       .zero_centred = norm.zero_centred,
                                       .stable = traits().reads_early,
                                       .settles = traits().settles});
  }

 private:
  NormStep step_;
  KernelLaunch launch_;
};

runtime::Offer OfferKernel(const runtime::Request& request) {
  const View& out = *OutputsOf(request.step).front();
  const auto fits = [&](const View* view) { return IsRowsOf(*view, out.type); };
  if (!std::ranges::all_of(OperandsOf(request.step), fits)) return {};
  runtime::Device& device = request.handles.device();
  const auto* elementwise = std::get_if<ElementwiseStep>(&request.step);
  const std::optional<Gate> gate = elementwise != nullptr ? AsGate(*elementwise) : std::nullopt;
  const auto* norm = std::get_if<NormStep>(&request.step);
  if (!gate && (norm == nullptr || norm->wide() || Vectors(out.shape[1]) > kMaxRowThreads))
    return {};
  return RowKernels().OfferIfLoaded([&]() -> runtime::Offer {
    if (gate) return {{std::make_shared<GateKernel>(device, *gate, request.ordering.must_settle)}};
    return {{std::make_shared<RowNormKernel>(device, *norm, request.ordering)}};
  });
}

}  // namespace

runtime::Provider RowsProvider() {
  using enum runtime::StepKind;
  using enum runtime::DType;
  return {.abilities =
              RowKernels().OnItsCards({.steps = {kNorm, kElementwise}, .types = {kF16, kBF16}}),
          .offer = OfferKernel,
          .launch_seconds = kLaunchSeconds};
}

}  // namespace byoblas::kernels
