#pragma once

#include <array>
#include <concepts>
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

  // Whether `multiply_codes` can take its rows.
  [[nodiscard]] bool has_whole_steps() const;
  // `count` codes of a dense row, from `at` on, which have at most kMostValues blocks. Their
  // affines are loaded into `affines`.
  [[nodiscard]] CodeRun CodesAt(const runtime::Call& call, Position at, int64_t count,
                                Affine<T>* affines) const
    requires std::same_as<T, float>;

 private:
  // Loads those of the blocks that hold `count` values from `at` on, and returns how many values
  // the first has from there.
  int64_t LoadAffines(const runtime::Call& call, Position at, int64_t count,
                      Affine<T>* affines) const;

  runtime::Weight weight_;
  runtime::Quantization how_;
  bool is_dense_;  // Each row is a CodeRun.
  const VectorKernels& kernels_ = SupportedKernels().front();
};

[[nodiscard]] std::shared_ptr<const runtime::Implementation> ImplementDequantize(
    const runtime::DequantizeStep& step);

}  // namespace byoblas::cpu
