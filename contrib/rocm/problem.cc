#include "contrib/rocm/problem.h"

#include <algorithm>

#include "runtime/base/error.h"

namespace byoblas::rocm {
namespace {

using runtime::Activation;

// What gpu::Make needs of a vendor.
struct Library {
  static void Check(Status status, const char* action) { rocm::Check(status, action); }
};

DataType NativeType(runtime::DType type) {
  switch (type) {
    case runtime::DType::kF64:
      return DataType::kF64;
    case runtime::DType::kF32:
      return DataType::kF32;
    case runtime::DType::kF16:
      return DataType::kF16;
    case runtime::DType::kBF16:
      return DataType::kBF16;
    case runtime::DType::kE4M3:
      return DataType::kE4M3;
    case runtime::DType::kE5M2:
      return DataType::kE5M2;
    case runtime::DType::kI8:
      return DataType::kI8;
    case runtime::DType::kI32:
      return DataType::kI32;
    case runtime::DType::kU8:
    case runtime::DType::kU32:
    case runtime::DType::kE8M0:
      break;  // The provider is offered no storage type.
  }
  __builtin_unreachable();
}

ComputeType NativeType(gpu::Arithmetic arithmetic) {
  switch (arithmetic) {
    case gpu::Arithmetic::kF64:
      return ComputeType::kF64;
    case gpu::Arithmetic::kF32:
      return ComputeType::kF32;
    case gpu::Arithmetic::kTf32:
      return ComputeType::kTf32;
    case gpu::Arithmetic::kI32:
      return ComputeType::kI32;
  }
  __builtin_unreachable();
}

Epilogue EpilogueOf(const runtime::Gemm& step) {
  using enum Epilogue;
  switch (step.activation) {
    case Activation::kNone:
    case Activation::kRelu:
      return step.bias ? kBias : kNone;  // ReLU is a kernel of our own, which keeps NaN.
    case Activation::kGeluTanh:
      return step.bias ? kGeluBias : kGelu;
    case Activation::kSilu:
      return step.bias ? kSiluBias : kSilu;
    case Activation::kGelu:
    case Activation::kSigmoid:
    case Activation::kTanh:
      Fail(runtime::ErrorKind::kInternal, "hipBLASLt was given ", step.activation,
           ", which it lacks");
  }
  __builtin_unreachable();
}

Transpose TransposeOf(const gpu::LtMatrix& matrix) {
  return matrix.transposed ? Transpose::kYes : Transpose::kNo;
}

void Set(LtOperation operation, OperationAttribute attribute, auto value) {
  Check(lt().hipblasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof(value)),
        "describe a matmul");
}

void Set(LtLayout layout, LayoutAttribute attribute, auto value) {
  Check(lt().hipblasLtMatrixLayoutSetAttribute(layout, attribute, &value, sizeof(value)),
        "describe a batch");
}

}  // namespace

Problem::Problem(const runtime::Gemm& step, bool fast_math)
    : terms_(step, fast_math),
      layouts_{Describe(terms_.a), Describe(terms_.b), Describe(terms_.c), Describe(terms_.d)} {}

Problem::~Problem() {
  for (const auto& idle : idle_) Operation(idle.load()).reset();
}

Status Problem::WithOperation(const auto& address, const auto& use) const {
  Operation operation;
  for (auto idle = idle_.begin(); !operation && idle != idle_.end(); ++idle) {
    operation.reset(idle->exchange(nullptr));
  }
  if (!operation) operation = NewOperation();

  constexpr std::array kScales = {OperationAttribute::kScalePointerA,
                                  OperationAttribute::kScalePointerB};
  const runtime::Gemm& step = terms_.step;
  if (step.bias) Set(operation.get(), OperationAttribute::kBiasPointer, address(*step.bias));
  for (size_t i = 0; i < step.scales.size(); ++i) {
    Set(operation.get(), kScales[i], address(step.scales[i]));
  }
  const Status status = use(operation.get());

  for (auto idle = idle_.begin(); operation && idle != idle_.end(); ++idle) {
    operation.reset(idle->exchange(operation.release()));
  }
  return status;
}

std::vector<LtSuggestion> Problem::Suggest(LtHandle handle, int count,
                                           size_t workspace_limit) const {
  using Preference =
      gpu::Owned<LtPreference, gpu::Entry<lt, &Lt::hipblasLtMatmulPreferenceDestroy>{}>;
  const auto preference =
      gpu::Make<Library, Preference>("state preferences", lt().hipblasLtMatmulPreferenceCreate);
  const uint64_t limit = workspace_limit;
  Check(lt().hipblasLtMatmulPreferenceSetAttribute(
            preference.get(), PreferenceAttribute::kMaxWorkspaceBytes, &limit, sizeof(limit)),
        "state preferences");

  std::vector<LtSuggestion> suggestions(count);
  int found = 0;
  // It picks kernels with a bias or scales only if it has pointers to them.
  const Status status = WithOperation(gpu::DummyAddress, [&](LtOperation operation) {
    return lt().hipblasLtMatmulAlgoGetHeuristic(
        handle, operation, layouts_.a.get(), layouts_.b.get(), layouts_.c.get(), layouts_.d.get(),
        preference.get(), count, suggestions.data(), &found);
  });
  // What the library has not implemented, it reports as an internal error.
  if (status == Status::kNotSupported || status == Status::kInternalError ||
      status == Status::kInvalidValue) {
    return {};
  }
  Check(status, "ask hipBLASLt for an algorithm");
  suggestions.resize(found);
  // Before ROCm 7.1, it does not check that the workspace is large enough.
  std::erase_if(suggestions, [&](const LtSuggestion& one) {
    return one.status != Status::kSuccess || one.workspace_bytes > workspace_limit;
  });
  return suggestions;
}

void Problem::Enqueue(LtHandle handle, const LtSuggestion& choice,
                      const runtime::Call& call) const {
  const auto address = [&](const runtime::View& view) { return call.Address(view); };
  const auto multiply = [&](LtOperation operation) {
    return terms_.Enqueue<HipStream>(lt().hipblasLtMatmul, handle, operation, layouts_,
                                     choice.algorithm, choice.workspace_bytes, call);
  };
  Check(WithOperation(address, multiply), "run hipblasLtMatmul");
}

Problem::Layout Problem::Describe(const gpu::LtMatrix& matrix) {
  auto layout = gpu::Make<Library, Layout>("describe a matrix", lt().hipblasLtMatrixLayoutCreate,
                                           NativeType(matrix.type), matrix.rows, matrix.columns,
                                           matrix.leading);
  if (matrix.batch > 1) {
    Set(layout.get(), LayoutAttribute::kBatchCount, matrix.batch);
    Set(layout.get(), LayoutAttribute::kBatchStride, matrix.batch_stride);
  }
  return layout;
}

Problem::Operation Problem::NewOperation() const {
  using enum OperationAttribute;
  const runtime::Gemm& step = terms_.step;
  auto operation =
      gpu::Make<Library, Operation>("describe a matmul", lt().hipblasLtMatmulDescCreate,
                                    NativeType(terms_.arithmetic), NativeType(terms_.scale_type));
  Set(operation.get(), kTransposeA, TransposeOf(terms_.a));
  Set(operation.get(), kTransposeB, TransposeOf(terms_.b));
  Set(operation.get(), kEpilogue, EpilogueOf(step));
  // The default has changed between releases.
  if (step.bias) Set(operation.get(), kBiasType, NativeType(step.bias->type));
  if (gpu::HasVectorScales(step)) {
    Set(operation.get(), kScaleModeA, ScaleMode::kOuterVector);
    Set(operation.get(), kScaleModeB, ScaleMode::kOuterVector);
  }
  return operation;
}

}  // namespace byoblas::rocm
