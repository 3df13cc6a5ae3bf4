#pragma once

#include <array>
#include <span>

#include "contrib/cpu/elements.h"
#include "contrib/cpu/vector_kernels.h"
#include "runtime/backend/provider.h"

namespace byoblas::cpu {

// In a batch of matrices.
struct Position {
  int64_t batch;
  int64_t row;
  int64_t column;
};

[[nodiscard]] Run RunAt(const runtime::Call& call, const runtime::View& view, Position at,
                        int64_t count);

// Gives the values of a quantised weight of any format and layout, along its rows, in f32 or f64.
template <typename T>
class Decoder {
 public:
  static constexpr int64_t kMostValues = 512;

  explicit Decoder(runtime::Weight weight);

  // `at.column` is even.
  void Decode(const runtime::Call& call, Position at, std::span<T> values) const;

 private:
  void LoadAffines(const runtime::Call& call, Position first, std::span<Affine<T>> affines) const;

  runtime::Weight weight_;
  runtime::Quantization how_;
  bool is_dense_;  // Each row is a CodeRun.
  const VectorKernels& kernels_ = SupportedKernels().front();
};

[[nodiscard]] std::shared_ptr<const runtime::Implementation> ImplementDequantize(
    const runtime::DequantizeStep& step);

}  // namespace byoblas::cpu
