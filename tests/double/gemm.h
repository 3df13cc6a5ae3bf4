// The matmul that cuBLASLt and cuBLAS share.
#pragma once

#include <cublas_api.h>

#include <cstddef>
#include <cstdint>

#include "tests/double/model.h"

namespace byoblas::fake {

// Serve, for functions that return a cuBLAS status.
cublasStatus_t ServeBlas(const char* function, const Body& body);

struct Matrix {
  cudaDataType type = CUDA_R_32F;
  const void* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 1;
  int64_t column_stride = 0;
  int64_t batch_stride = 0;

  [[nodiscard]] Matrix With(cublasOperation_t operation) const;
};

// d = activation(alpha a b + beta c + bias)
struct Gemm {
  Matrix a, b, c, d;
  Matrix bias;  // Its data may be null.
  int64_t batches = 1;
  float alpha = 1;
  float beta = 0;
  bool relu = false;

  [[nodiscard]] bool IsSupported() const;
  // What splitting k takes; 0 if k is too shallow for that.
  [[nodiscard]] size_t WorkspaceBytes() const;
  void Enqueue(Stream& stream, void* workspace, size_t workspace_bytes) const;
};

}  // namespace byoblas::fake
