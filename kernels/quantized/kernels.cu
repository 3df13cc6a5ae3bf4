// The matmul kernels for quantised weights and few rows. docs/kernels.md says how they work, and
// KernelName in tiling.cc spells their names.
#include "kernels/common/pdl.cuh"
#include "kernels/quantized/finisher.cuh"
#include "kernels/quantized/multiplier.cuh"
#include "kernels/quantized/norm.cuh"

namespace byoblas::kernels::quantized {
namespace {

template <typename T, Variant kVariant, int kGroups>
__device__ void RunMatmul(const Arguments& args) {
  extern __shared__ __align__(kChunkBytes) std::byte dynamic_memory[];
  const Place place(args, SharedAddress(dynamic_memory));
  const bool has_norm = kGroups == 1 && args.norm.present;
  Multiplier<T, kVariant, kGroups> multiplier(args, place);
  if (args.reads_early) {
    multiplier.RequestWeights();
  } else {
    multiplier.PrefetchWeights();
  }
  if (has_norm)
    ForEachNormVector(args, place, [](Shared, const std::byte* from) { PrefetchToL2(from); });
  multiplier.ClearSums();
  typename decltype(multiplier)::InputRows input(args, place);
  Finisher<T> finisher(args, place);
  GriddepcontrolWait();
  if (args.trigger_unit == 0) GriddepcontrolLaunchDependents();

  // Copies complete in order, so the input's go before any of weights that are still to be
  // requested.
  input.Fill();
  if (has_norm) {
    ForEachNormVector(args, place, [](Shared to, const std::byte* from) {
      CopyAsync<Reuse::kOften>(to, from, true);
    });
  }
  if (args.reads_early) {
    CommitCopies();
  } else {
    multiplier.RequestWeights();
  }
  finisher.Load();
  args.reads_early ? AwaitCopies<0>() : AwaitCopies<kStages>();
  __syncthreads();
  if (has_norm) {
    Normalizer<T>(args, place).Run();
    __syncthreads();
  }
  multiplier.Run(input);
  finisher.Run(decltype(multiplier)::kGrowth);
}

}  // namespace

#define BYOBLAS_KERNEL(name, T, m, ...)                                        \
  extern "C" __global__ void __launch_bounds__(MaxWarps(m) * kWarpSize, 1)     \
      byoblas_quantized_##name##_##m(const __grid_constant__ Arguments args) { \
    RunMatmul<T, Variant{__VA_ARGS__}, m / kHalfRows>(args);                   \
  }

#define BYOBLAS_VARIANT(name, ...)                           \
  BYOBLAS_KERNEL(name##_f16, __half, 8, __VA_ARGS__)         \
  BYOBLAS_KERNEL(name##_f16, __half, 16, __VA_ARGS__)        \
  BYOBLAS_KERNEL(name##_bf16, __nv_bfloat16, 8, __VA_ARGS__) \
  BYOBLAS_KERNEL(name##_bf16, __nv_bfloat16, 16, __VA_ARGS__)

BYOBLAS_VARIANT(i4_g32, Codes::kInteger4, 32)
BYOBLAS_VARIANT(i4_g32_zeros, Codes::kInteger4, 32, true)
BYOBLAS_VARIANT(i4_g128, Codes::kInteger4, 128)
BYOBLAS_VARIANT(i4_g128_zeros, Codes::kInteger4, 128, true)
BYOBLAS_VARIANT(i4, Codes::kInteger4)
BYOBLAS_VARIANT(i8, Codes::kInteger8)
BYOBLAS_VARIANT(e2m1, Codes::kE2M1)
BYOBLAS_VARIANT(e4m3, Codes::kE4M3)
BYOBLAS_VARIANT(e5m2, Codes::kE5M2)

}  // namespace byoblas::kernels::quantized
