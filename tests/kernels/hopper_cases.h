// The matmuls on which the Hopper kernels are checked, and the tilings that they are given.
#pragma once

#include <random>
#include <vector>

#include "kernels/hopper/tiling.h"
#include "tests/kernels/matmul_case.h"

namespace byoblas::test {

// A table of edges in both types and layouts, and then random problems of 1 to 512 rows.
[[nodiscard]] std::vector<MatmulCase> HopperCases();

// Up to `count` of the tilings that a tuning file could name for the problem, however slow.
[[nodiscard]] std::vector<kernels::hopper::Tiling> RandomTilings(
    const kernels::hopper::Problem& problem, const runtime::DeviceInfo& card, size_t count,
    std::mt19937& random);

}  // namespace byoblas::test
