#pragma once

#include "runtime/backend/provider.h"

namespace byoblas::cpu {

// Products of a few rows with f16, bf16, f32 or quantised weights, which it reads as stored.
[[nodiscard]] runtime::Provider FewRowsProvider();

// Plain f32 and f64 products through OpenBLAS. The planner reduces every other matmul to those.
[[nodiscard]] runtime::Provider BlasProvider();

// Every elementwise, norm and dequantize step.
[[nodiscard]] runtime::Provider GeneralProvider();

}  // namespace byoblas::cpu
