#include "runtime/step/step.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace byoblas::runtime {

bool FitsF32(double number) {
  using Limits = std::numeric_limits<float>;
  return number == 0 || (std::abs(number) >= Limits::min() && std::abs(number) <= Limits::max());
}

bool NormStep::wide() const {
  return NeedsF64(x.type) || NeedsF64(out.type) || !FitsF32(norm.epsilon) ||
         (norm.weight && NeedsF64(norm.weight->type)) || (norm.bias && NeedsF64(norm.bias->type));
}

bool ElementwiseStep::wide() const {
  return NeedsF64(out.type) || std::ranges::any_of(inputs, NeedsF64, &View::type) ||
         std::ranges::any_of(program, [](const Instruction& instruction) {
           return instruction.opcode == Opcode::kMultiplyWrapped ||
                  !FitsF32(instruction.constant) ||
                  (instruction.opcode == Opcode::kRound &&
                   NeedsF64(static_cast<DType>(instruction.operand)));
         });
}

ElementwiseStep CopyStep(const View& from, const View& to) {
  ElementwiseStep copy = {.inputs = {from}, .program = {{Opcode::kLoad}}, .out = to};
  // No program takes a storage type, but a signed integer carries the same bits.
  if (IsStorage(to.type)) {
    copy.out.type = SizeOf(to.type) == 1 ? DType::kI8 : DType::kI32;
    if (from.type == to.type) copy.inputs[0].type = copy.out.type;
  }
  return copy;
}

std::optional<int64_t> LeadingDimension(const View& matrix, size_t inner) {
  const size_t outer = 3 - inner;
  if (matrix.strides[0] < 0 || (matrix.shape[inner] > 1 && matrix.strides[inner] != 1)) return {};
  if (matrix.shape[outer] == 1) return matrix.shape[inner];
  if (matrix.strides[outer] < matrix.shape[inner] || matrix.strides[outer] > INT32_MAX) return {};
  return matrix.strides[outer];
}

bool BatchesOverlap(const View& matrix) {
  const auto [begin, end] = matrix.Slice(0, 0, 1).extent();
  return matrix.shape[0] > 1 && std::abs(matrix.strides[0]) * SizeOf(matrix.type) < end - begin;
}

}  // namespace byoblas::runtime
