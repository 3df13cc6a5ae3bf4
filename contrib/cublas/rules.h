// What one cuBLASLt call can do without changing a step's meaning.
#pragma once

#include <optional>

#include "runtime/backend/provider.h"
#include "runtime/step/gemm.h"

namespace byoblas::cublas {

[[nodiscard]] bool MultipliesBf16(const runtime::DeviceInfo& device);
[[nodiscard]] bool MultipliesFp8(const runtime::DeviceInfo& device);

// Nothing if the step can be described to cuBLASLt as it is.
[[nodiscard]] std::optional<runtime::Offer> FindObjection(const runtime::Gemm& step,
                                                          const runtime::DeviceInfo& device);

// Advice for a step that cuBLASLt can take, but runs faster after a copy.
[[nodiscard]] std::optional<runtime::Offer> FindSlowLayout(const runtime::Gemm& step);

// Advice for a step that is within the rules, but for which the library has no algorithm.
[[nodiscard]] runtime::Offer AdviseSimpler(const runtime::Gemm& step);

[[nodiscard]] bool FusesEpilogue(const runtime::Gemm& step);

}  // namespace byoblas::cublas
