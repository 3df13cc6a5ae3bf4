// The primitive operations: the attributes of each, and the shapes of its results given those of
// its inputs. operators.cc reads them from JSON, and runtime/lower/lower.cc turns them into steps.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/base/program.h"
#include "runtime/graph/dequantize.h"
#include "runtime/graph/shape_rules.h"

namespace byoblas::runtime {

inline constexpr size_t kMaxKernelInputs = 16;

// A kernel of the user's, as its node describes it.
struct CustomKernel {
  std::string name;
  std::optional<std::array<int64_t, 3>> grid;  // Otherwise one block for each row of the output.
  std::array<int64_t, 3> block = {1, 1, 1};
  int64_t shared_bytes = 0;
  size_t like = 0;  // The input whose shape the output has.
};

namespace op {

using Shapes = std::vector<Dims>;

struct Matmul {
  bool transpose_a = false;
  bool transpose_b = false;

  [[nodiscard]] Shapes Infer(const Shapes& in) const {
    return {MatmulShape(in[0], in[1], transpose_a, transpose_b)};
  }
};

struct Binary {
  Opcode opcode = Opcode::kAdd;

  [[nodiscard]] Shapes Infer(const Shapes& in) const { return {Broadcast(in[0], in[1])}; }
};

struct Scale {
  double factor = 1;

  [[nodiscard]] Shapes Infer(const Shapes& in) const { return in; }
};

struct AddScalar {
  double addend = 0;

  [[nodiscard]] Shapes Infer(const Shapes& in) const { return in; }
};

struct Activate {
  Activation activation = Activation::kNone;

  [[nodiscard]] Shapes Infer(const Shapes& in) const { return in; }
};

// To the type of its result.
struct Cast {
  [[nodiscard]] Shapes Infer(const Shapes& in) const { return in; }
};

struct Norm {
  NormKind kind = NormKind::kRms;
  double epsilon = 0;

  [[nodiscard]] Shapes Infer(const Shapes& in) const { return {NormShape(in)}; }
};

// A second input lends only its shape.
struct Reshape {
  Dims shape;  // A 0 copies the last input's size, and a -1 stands for what is left.

  [[nodiscard]] Shapes Infer(const Shapes& in) const {
    return {in.size() == 1 ? ReshapeShape(in[0], shape) : ReshapeShapeLike(in[0], shape, in[1])};
  }
};

// As Python's `begin:end` along one axis.
struct Slice {
  int64_t axis = -1;
  int64_t begin = 0;
  int64_t end = INT64_MAX;

  [[nodiscard]] Shapes Infer(const Shapes& in) const {
    return {SlicedShape(in[0], axis, begin, end)};
  }
};

struct Split {
  int64_t axis = -1;
  Dims sizes;  // Empty if the parts are equal.
  int64_t count = 1;

  [[nodiscard]] Shapes Infer(const Shapes& in) const {
    return SplitShapes(in[0], axis, sizes, count);
  }
};

struct Launch {
  std::shared_ptr<const CustomKernel> kernel;

  [[nodiscard]] Shapes Infer(const Shapes& in) const { return {in[kernel->like]}; }
};

struct AllReduce {
  int world_size = 0;  // 0 if any will do.

  [[nodiscard]] Shapes Infer(const Shapes& in) const { return in; }
};

struct AllGather {
  int world_size = 1;
  int64_t axis = -1;

  [[nodiscard]] Shapes Infer(const Shapes& in) const {
    return {GatheredShape(in[0], axis, world_size)};
  }
};

}  // namespace op

using Op = std::variant<op::Matmul, op::Binary, op::Scale, op::AddScalar, op::Activate, op::Cast,
                        op::Norm, op::Dequantize, op::Reshape, op::Slice, op::Split, op::Launch,
                        op::AllReduce, op::AllGather>;

}  // namespace byoblas::runtime
