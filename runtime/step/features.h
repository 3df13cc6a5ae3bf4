// What a step needs of the provider that runs it.
#pragma once

#include <cstdint>

#include "runtime/base/enum_set.h"
#include "runtime/step/step.h"

namespace byoblas::runtime {

enum class StepKind : uint8_t { kMatmul, kNorm, kElementwise, kDequantize, kLaunch, kCollective };

// Whatever a matmul does beyond a · b. If no provider takes a step whole, the first of its features
// in this order is expanded: see runtime/select/expansions.h.
enum class Feature : uint8_t {
  kNorm,
  kSeveralProducts,
  kGate,
  kQuantization,
  kScale,
  kBias,
  kActivation,
  kResidual,
};
using Features = EnumSet<Feature>;

// All that a Gemm can hold.
inline constexpr Features kGemmFeatures = {Feature::kScale, Feature::kBias, Feature::kActivation,
                                           Feature::kResidual};

[[nodiscard]] StepKind KindOf(const Step& step);

[[nodiscard]] Features FeaturesOf(const Epilogue& epilogue);
[[nodiscard]] Features FeaturesOf(const MatmulStep& step);
[[nodiscard]] Features FeaturesOf(const Step& step);

}  // namespace byoblas::runtime
