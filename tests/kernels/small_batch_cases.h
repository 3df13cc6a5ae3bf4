// The matmuls on which the small-batch kernels are checked.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "kernels/small_batch/rules.h"
#include "tests/kernels/matmul_case.h"

namespace byoblas::test {

// What the provider should make of the step.
[[nodiscard]] kernels::small_batch::Problem ProblemOf(const MatmulCase& matmul);

// The kinds of tiling that one tiling belongs to, each as text.
using Kinds = std::set<std::string>;

// One kind for each field of the tiling and its value, in its family and layout.
[[nodiscard]] Kinds FieldValuesOf(const MatmulCase& matmul,
                                  const kernels::small_batch::Tiling& tiling);
// Those of FieldValuesOf, and the combinations that decide a kernel's addresses and branches.
[[nodiscard]] Kinds KindsOf(const MatmulCase& matmul, const kernels::small_batch::Tiling& tiling);

// Random problems, which are the same for each seed on every machine.
[[nodiscard]] std::vector<MatmulCase> Sweep(unsigned seed);

// A fixed table of shapes, in both types and layouts. Tilings depend on the card, so the table is
// followed by the smallest problems of Sweep(0) that reach each kind which is still missing.
[[nodiscard]] std::vector<MatmulCase> CasesFor(const runtime::DeviceInfo& card);

}  // namespace byoblas::test
