#include "contrib/cublas/problem.h"

#include <algorithm>

#include "runtime/base/error.h"

namespace byoblas::cublas {
namespace {

using runtime::Activation;
using runtime::DType;
using runtime::View;

cudaDataType_t NativeType(DType type) {
  constexpr std::array kTypes = {CUDA_R_64F,     CUDA_R_32F,     CUDA_R_16F, CUDA_R_16BF,
                                 CUDA_R_8F_E4M3, CUDA_R_8F_E5M2, CUDA_R_8I,  CUDA_R_32I};
  return kTypes[static_cast<size_t>(type)];
}

cublasComputeType_t ComputeType(DType operand, bool fast_math) {
  if (operand == DType::kF64) return CUBLAS_COMPUTE_64F;
  if (IsInteger(operand)) return CUBLAS_COMPUTE_32I;
  // Asked of any other type, TF32 makes some releases misread the operands.
  return fast_math && operand == DType::kF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasLtEpilogue_t EpilogueOf(const runtime::MatmulStep& step) {
  if (step.activation == Activation::kRelu)
    return step.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (step.activation == Activation::kGeluTanh)
    return step.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return step.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

// Returns what turns the matrix, as it is stored, into the transpose of the view.
cublasOperation_t DescribeMatrix(const View& view, size_t preferred, Problem::Matrix& matrix) {
  const std::optional<Layout> layout = LayoutOf(view, preferred);
  if (!layout)
    Fail(runtime::ErrorKind::kInternal, "a matrix that cuBLASLt cannot read was let pass");
  matrix.type = NativeType(view.type);
  matrix.alignment = layout->alignment;
  matrix.leading_bytes = layout->leading * SizeOf(view.type);
  Check(lt().cublasLtMatrixLayoutInit_internal(matrix.get(), sizeof(matrix.descriptor), matrix.type,
                                               view.shape[layout->inner],
                                               view.shape[3 - layout->inner], layout->leading),
        "describe a matrix");
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    Check(lt().cublasLtMatrixLayoutSetAttribute(matrix.get(), attribute, &value, sizeof(value)),
          "describe a batch");
  };
  if (view.shape[0] > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(view.shape[0]));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, view.strides[0]);
  }
  return layout->inner == 2 ? CUBLAS_OP_N : CUBLAS_OP_T;
}

}  // namespace

std::optional<Layout> LayoutOf(const View& view, size_t preferred) {
  for (const size_t inner : {preferred, 3 - preferred}) {
    if (const std::optional<int64_t> leading = LeadingDimension(view, inner)) {
      const int steps = runtime::AlignmentOf((*leading | view.strides[0]) * SizeOf(view.type));
      return Layout{inner, *leading, std::min(view.alignment(), steps)};
    }
  }
  return std::nullopt;
}

Problem::Problem(const runtime::MatmulStep& step, bool fast_math)
    : step(step),
      compute_type(ComputeType(step.a.type, fast_math)),
      scale_type(NativeType(AccumulatorOf(step.a.type))),
      epilogue(EpilogueOf(step)) {
  Check(
      lt().cublasLtMatmulDescInit_internal(&operation, sizeof(operation), compute_type, scale_type),
      "describe a matmul");
  Set(operation, CUBLASLT_MATMUL_DESC_TRANSA, DescribeMatrix(step.b, 1, a));
  Set(operation, CUBLASLT_MATMUL_DESC_TRANSB, DescribeMatrix(step.a, 2, b));
  DescribeMatrix(step.residual.value_or(step.out), 2, c);
  DescribeMatrix(step.out, 2, d);
  Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
}

}  // namespace byoblas::cublas
