// Which quantised weights have a Coding.
#pragma once

#include <optional>
#include <vector>

#include "kernels/common/coding.h"
#include "runtime/backend/provider.h"

namespace byoblas::kernels {

// The weights of each product in turn, a gate's up half after its first.
[[nodiscard]] std::vector<const runtime::Weight*> WeightsOf(const runtime::MatmulStep& step);

// Nothing unless all the step's weights have one and the same.
[[nodiscard]] std::optional<Coding> CodingOf(const runtime::MatmulStep& step);

[[nodiscard]] Tables TablesOf(const runtime::Call& call, const runtime::Weight& quantized);

}  // namespace byoblas::kernels
