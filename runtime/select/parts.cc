#include "runtime/select/parts.h"

#include <algorithm>
#include <iterator>

namespace byoblas::runtime {

void CheckPartCount(int64_t parts) {
  constexpr int kMaxParts = 4096;
  if (parts <= kMaxParts) return;
  Fail(ErrorKind::kInvalidArgument, "its sizes or its rank would take it past the limit of ",
       kMaxParts, " steps");
}

Expression ApplyEpilogue(Expression sums, const Epilogue& epilogue,
                         const std::optional<Expression>& up) {
  const auto& [alpha, scales, joint_scales, bias, activation, residual, staging] = epilogue;
  if (alpha != 1) sums.Combine(Opcode::kMultiply, Expression::Constant(alpha));
  std::vector<Expression> factors;
  std::ranges::transform(scales, std::back_inserter(factors), Expression::Load);
  if (joint_scales && factors.size() == 2) {
    factors = {factors[0].Combine(Opcode::kMultiply, factors[1])};
  }
  for (const Expression& factor : factors) sums.Combine(Opcode::kMultiply, factor);
  if (bias) sums.Combine(Opcode::kAdd, Expression::Load(*bias));
  sums.Activate(activation);
  if (up) sums.Combine(Opcode::kMultiply, *up);
  if (residual) sums.Combine(Opcode::kAdd, Expression::Load(*residual));
  return sums;
}

}  // namespace byoblas::runtime
