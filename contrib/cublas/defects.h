// What cuBLASLt gets wrong, on which cards and in which releases. The numbers in defects.cc are
// those of NVIDIA's release notes.
#pragma once

#include <cstdint>
#include <optional>

#include "contrib/cublas/problem.h"

namespace byoblas::cublas {

// The kernels for aligned operands on Hopper and later.
inline constexpr uint32_t kTmaFamily = 66;

// As much of an algorithm as its defects depend on.
struct Variant {
  uint32_t id = 0;
  int64_t splits = 1;       // Of k.
  int64_t stage_depth = 1;  // Along k.
};

// Advice for a step that no algorithm can be trusted with.
[[nodiscard]] std::optional<runtime::Offer> ObjectToDefects(const runtime::Gemm& step,
                                                            const runtime::DeviceInfo& device);

[[nodiscard]] bool IsDefective(const Variant& variant, const Problem& problem,
                               const runtime::DeviceInfo& device);

// Whether its fused ReLU is known to let NaN through.
[[nodiscard]] bool ReluKeepsNan(const Variant& variant, const runtime::DeviceInfo& device);

// Whether asking for an algorithm while a blocking stream captures may fail, and ruin the capture.
[[nodiscard]] bool HeuristicMayRuinCaptures(const runtime::DeviceInfo& device);

// Whether a cuBLAS handle on this stream may be given a workspace.
[[nodiscard]] bool TakesWorkspace(cudaStream_t stream);

}  // namespace byoblas::cublas
