#pragma once

#include <optional>

#include "runtime/backend/provider.h"
#include "runtime/step/gemm.h"

namespace byoblas::cublas {

// What cuBLASLt's first suggestion is likely to take, found without opening the library. Nothing
// outside of f16 and bf16 on Hopper, where it has not been measured.
[[nodiscard]] std::optional<runtime::Estimate> EstimateMatmul(const runtime::Gemm& step,
                                                              runtime::Ordering ordering,
                                                              const runtime::DeviceInfo& device);

}  // namespace byoblas::cublas
