// Steps: the units of work that a graph lowers to, and that providers implement.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/base/program.h"
#include "runtime/base/view.h"
#include "runtime/step/weight.h"

namespace byoblas::runtime {

struct CustomKernel;

// Whether f32 has the range for a number of the graph's, at its full precision.
[[nodiscard]] bool FitsF32(double number);

// Normalises each row: x / rms(x) * weight, or (x - mean) / deviation * weight + bias.
struct Norm {
  NormKind kind = NormKind::kRms;
  double epsilon = 0;
  std::optional<View> weight;  // [columns]
  std::optional<View> bias;    // [columns]
  bool zero_centred = false;   // There is a weight, and 1 + weight takes its place, as in Gemma.

  bool operator==(const Norm&) const = default;
};

// What is done to the sums of a product, in this order:
//
//   activation(sums * alpha * scales... + bias) + residual
//
// Its views are [batch, m, n], broadcast by strides of 0, and of any type.
struct Epilogue {
  double alpha = 1;
  std::vector<View> scales;   // At most two.
  bool joint_scales = false;  // The scales are multiplied together first, and not in turn.
  std::optional<View> bias;
  Activation activation = Activation::kNone;
  std::optional<View> residual;
  DType staging = DType::kF32;  // The graph's type for the sum of product and bias.

  // The type in which the sum of product and bias may wait for a second kernel.
  [[nodiscard]] DType StagedType(DType factors) const {
    return IsHalf(staging) && !IsInteger(factors) ? staging : AccumulatorOf(factors);
  }

  bool operator==(const Epilogue&) const = default;
};

// The second half of a gated product, as in SwiGLU: a · b + bias, which multiplies the first half
// after its activation and before its residual.
struct Up {
  Weight b;  // It has the shape and type of the first half's.
  std::optional<View> bias;

  bool operator==(const Up&) const = default;
};

// out = epilogue(a · b). `out` is [batch, m, n]. It may be the very view that the residual is, and
// overlaps no other view of the step.
struct Product {
  Weight b;
  std::optional<Up> up;  // With one, the epilogue has no scales, and an alpha of 1.
  Epilogue epilogue;
  View out;

  [[nodiscard]] int64_t n() const { return b.size(2); }
  bool operator==(const Product&) const = default;
};

// One or more products of the same a, such as attention's Q, K and V. No size that reaches a
// provider is 0.
struct MatmulStep {
  View a;                    // [batch, m, k]
  std::optional<Norm> norm;  // Applied to the rows of a first, giving a's type. Batch is then 1.
  std::vector<Product> products;

  [[nodiscard]] int64_t batch() const { return a.shape[0]; }
  [[nodiscard]] int64_t m() const { return a.shape[1]; }
  [[nodiscard]] int64_t k() const { return a.shape[2]; }
  bool operator==(const MatmulStep&) const = default;
};

// x and out are [rows, columns], and may be the same view.
struct NormStep {
  Norm norm;
  View x;
  View out;

  // Whether it must compute in f64.
  [[nodiscard]] bool wide() const;
  bool operator==(const NormStep&) const = default;
};

// Runs `program` for each element. All views have one shape; an input may be the view that out is.
// What reaches a provider has a rank from 1 to kMaxProgramRank.
struct ElementwiseStep {
  std::vector<View> inputs;
  std::vector<Instruction> program;
  View out;

  // Whether it must compute in f64.
  [[nodiscard]] bool wide() const;
  bool operator==(const ElementwiseStep&) const = default;
};

// Writes the values of a quantised weight to `out`, which has their shape and type.
struct DequantizeStep {
  Weight weight;
  View out;

  [[nodiscard]] const Quantization& quantization() const { return weight.quantization.value(); }
  bool operator==(const DequantizeStep&) const = default;
};

// Launches a kernel of the user's. All views are dense and fully aligned, and out overlaps no
// input. No provider is offered it.
struct LaunchStep {
  std::shared_ptr<const CustomKernel> kernel;
  std::vector<View> inputs;
  View out;

  bool operator==(const LaunchStep&) const = default;
};

// Sums `in` over all ranks, or lays theirs end to end. Both views are dense. They overlap only in a
// sum, and are then the same. No provider is offered it.
struct CollectiveStep {
  enum class Kind : uint8_t { kAllReduce, kAllGather };

  Kind kind = Kind::kAllReduce;
  int world_size = 0;  // 0 if any will do.
  View in;
  View out;

  bool operator==(const CollectiveStep&) const = default;
};

using Step =
    std::variant<MatmulStep, NormStep, ElementwiseStep, DequantizeStep, LaunchStep, CollectiveStep>;

[[nodiscard]] ElementwiseStep CopyStep(const View& from, const View& to);

// The distance between the rows or columns of a [batch, rows, columns] view whose axis `inner` is
// contiguous, as BLAS wants it. Nothing if the view is laid out in any other way.
[[nodiscard]] std::optional<int64_t> LeadingDimension(const View& matrix, size_t inner);

// Whether each matrix of such a view begins before the one before it has ended.
[[nodiscard]] bool BatchesOverlap(const View& matrix);

}  // namespace byoblas::runtime
