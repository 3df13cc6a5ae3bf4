#pragma once

#include "runtime/backend/provider.h"

namespace byoblas::kernels {

// f16 and bf16 matmuls with all of their epilogue, on the wgmma and TMA of sm_90.
[[nodiscard]] runtime::Provider HopperProvider();

}  // namespace byoblas::kernels
