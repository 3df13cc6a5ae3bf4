#include "contrib/cli/agreement.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace byoblas::cli {
namespace {

// Eight units in the last place of a 16-bit type, which an unfused graph rounds to between nodes.
// In wider types the order of long sums matters more. Fp8 products are summed in about 13 bits.
double ArithmeticTolerance(DLDataType type, bool fast_math) {
  if (type.code == kDLInt) return 0;
  if (type.code == kDLBfloat) return 0x1p-4;
  if (type.bits <= 16 || fast_math) return 0x1p-7;
  return type.bits == 32 ? 0x1p-14 : 0x1p-36;
}

// The least change in a sum can tip its rounding to an 8-bit float by a whole step.
double StepOf(DLDataType type) {
  if (type.code == kDLFloat8_e4m3fn) return 0x1p-3;
  return type.code == kDLFloat8_e5m2 ? 0x1p-2 : 0;
}

}  // namespace

double Difference(const tensor_files::HostTensor& actual,
                  const tensor_files::HostTensor& expected) {
  double largest = 0;
  double difference = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double got = actual.Get(i);
    const double want = expected.Get(i);
    if (std::isfinite(got) && std::isfinite(want)) {
      largest = std::max(largest, std::abs(want));
      difference = std::max(difference, std::abs(got - want));
    } else if (got != want && !(std::isnan(got) && std::isnan(want))) {
      return std::numeric_limits<double>::infinity();
    }
  }
  return difference == 0 ? 0 : difference / largest;
}

double Tolerance(const std::vector<DLDataType>& arguments, DLDataType output, bool fast_math) {
  double tolerance = std::max(StepOf(output), ArithmeticTolerance(output, fast_math));
  for (const DLDataType type : arguments) {
    tolerance = std::max(tolerance, ArithmeticTolerance(type, fast_math));
  }
  return tolerance;
}

}  // namespace byoblas::cli
