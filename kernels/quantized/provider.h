#pragma once

#include "runtime/backend/provider.h"

namespace byoblas::kernels {

// Products of up to 16 rows of f16 or bf16 with quantised weights, which it reads as stored.
[[nodiscard]] runtime::Provider QuantizedProvider();

}  // namespace byoblas::kernels
