// The problems on which the kernels for quantised weights are checked.
#pragma once

#include <vector>

#include "tests/kernels/matmul_case.h"

namespace byoblas::test {

// For kernels/quantized, and for the decoding kernels of kernels/hopper.
[[nodiscard]] std::vector<MatmulCase> FewRowsQuantizedCases();
[[nodiscard]] std::vector<MatmulCase> HopperQuantizedCases();

}  // namespace byoblas::test
