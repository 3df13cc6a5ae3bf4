#include "contrib/cublas/problem.h"

#include "runtime/base/error.h"

namespace byoblas::cublas {
namespace {

using runtime::Activation;
using runtime::DType;

cudaDataType_t NativeType(DType type) {
  switch (type) {
    case DType::kF64:
      return CUDA_R_64F;
    case DType::kF32:
      return CUDA_R_32F;
    case DType::kF16:
      return CUDA_R_16F;
    case DType::kBF16:
      return CUDA_R_16BF;
    case DType::kE4M3:
      return CUDA_R_8F_E4M3;
    case DType::kE5M2:
      return CUDA_R_8F_E5M2;
    case DType::kI8:
      return CUDA_R_8I;
    case DType::kI32:
      return CUDA_R_32I;
    case DType::kU8:
    case DType::kU32:
    case DType::kE8M0:
      break;  // The provider is offered no storage type.
  }
  __builtin_unreachable();
}

cublasComputeType_t ComputeType(gpu::Arithmetic arithmetic) {
  switch (arithmetic) {
    case gpu::Arithmetic::kF64:
      return CUBLAS_COMPUTE_64F;
    case gpu::Arithmetic::kF32:
      return CUBLAS_COMPUTE_32F;
    case gpu::Arithmetic::kTf32:
      return CUBLAS_COMPUTE_32F_FAST_TF32;
    case gpu::Arithmetic::kI32:
      return CUBLAS_COMPUTE_32I;
  }
  __builtin_unreachable();
}

cublasLtEpilogue_t EpilogueOf(const runtime::Gemm& step) {
  switch (step.activation) {
    case Activation::kNone:
      return step.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
    case Activation::kRelu:
      return step.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::kGeluTanh:
      return step.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    case Activation::kGelu:
    case Activation::kSilu:
    case Activation::kSigmoid:
    case Activation::kTanh:
      Fail(runtime::ErrorKind::kInternal, "cuBLASLt was given ", step.activation,
           ", which it lacks");
  }
  __builtin_unreachable();
}

}  // namespace

Problem::Matrix::Matrix(const gpu::LtMatrix& matrix)
    : type(NativeType(matrix.type)),
      alignment(matrix.alignment),
      leading_bytes(matrix.leading * SizeOf(matrix.type)) {
  Check(lt().cublasLtMatrixLayoutInit_internal(get(), sizeof(descriptor), type, matrix.rows,
                                               matrix.columns, matrix.leading),
        "describe a matrix");
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    Check(lt().cublasLtMatrixLayoutSetAttribute(get(), attribute, &value, sizeof(value)),
          "describe a batch");
  };
  if (matrix.batch > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, matrix.batch);
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  }
}

Problem::Problem(const runtime::Gemm& step, bool fast_math)
    : terms(step, fast_math),
      compute_type(ComputeType(terms.arithmetic)),
      scale_type(NativeType(terms.scale_type)),
      a(terms.a),
      b(terms.b),
      c(terms.c),
      d(terms.d) {
  Check(
      lt().cublasLtMatmulDescInit_internal(&operation, sizeof(operation), compute_type, scale_type),
      "describe a matmul");
  Set(operation, CUBLASLT_MATMUL_DESC_TRANSA, terms.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  Set(operation, CUBLASLT_MATMUL_DESC_TRANSB, terms.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, EpilogueOf(step));
}

}  // namespace byoblas::cublas
