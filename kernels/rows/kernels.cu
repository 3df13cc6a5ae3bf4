// The steps that stand between a transformer's matmuls, for aligned rows of f16 or bf16. They last
// a microsecond or two, so the general kernels' dispatch, and the instruction cache misses that
// come with it, would be most of their time.
#include "kernels/common/activations.cuh"
#include "kernels/common/elements.cuh"
#include "kernels/common/norm_overflow.cuh"
#include "kernels/common/pdl.cuh"
#include "kernels/common/warp.cuh"
#include "kernels/rows/params.h"

namespace byoblas::kernels {
namespace {

struct Floats {
  float at[kVectorElements];
};

template <typename T>
__device__ __forceinline__ Floats Unpack(uint4 vector) {
  const float2 a = kernels::Unpack<T>(vector.x), b = kernels::Unpack<T>(vector.y);
  const float2 c = kernels::Unpack<T>(vector.z), d = kernels::Unpack<T>(vector.w);
  return {a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y};
}

template <typename T>
__device__ __forceinline__ uint4 Pack(const Floats& values) {
  const auto pair = [&](int i) { return kernels::Pack<T>({values.at[i], values.at[i + 1]}); };
  return {pair(0), pair(2), pair(4), pair(6)};
}

__device__ __forceinline__ uint4* At(const Rows& rows, uint32_t row, uint32_t column) {
  return static_cast<uint4*>(rows.data) + uint64_t{row} * rows.pitch + column;
}

template <typename T, Activation kActivation>
__device__ __forceinline__ void Gate(const GateParams& params) {
  if (!params.settles) GriddepcontrolLaunchDependents();
  const auto index = [](int i) {
    return (blockIdx.x * kGateVectorsPerThread + i) * kGateThreads + threadIdx.x;
  };
  uint32_t row[kGateVectorsPerThread];
  uint32_t column[kGateVectorsPerThread];
#pragma unroll
  for (int i = 0; i < kGateVectorsPerThread; ++i) {
    row[i] = index(i) / params.row_vectors;
    column[i] = index(i) - row[i] * params.row_vectors;
  }

  WaitThenSettle(params.settles);
  const bool gated = params.up.data != nullptr;
  uint4 x[kGateVectorsPerThread] = {};
  uint4 up[kGateVectorsPerThread] = {};
#pragma unroll
  for (int i = 0; i < kGateVectorsPerThread; ++i) {
    if (index(i) < params.vectors) x[i] = *At(params.x, row[i], column[i]);
    if (index(i) < params.vectors && gated) up[i] = *At(params.up, row[i], column[i]);
  }
#pragma unroll
  for (int i = 0; i < kGateVectorsPerThread; ++i) {
    Floats values = Unpack<T>(x[i]);
#pragma unroll
    for (float& value : values.at) value = Activate(kActivation, value);
    if (gated) {
      const Floats factors = Unpack<T>(up[i]);
#pragma unroll
      for (int j = 0; j < kVectorElements; ++j) values.at[j] *= factors.at[j];
    }
    if (index(i) < params.vectors) *At(params.out, row[i], column[i]) = Pack<T>(values);
  }
}

// Every thread gets the same sum. Each call needs `warp_sums` of its own.
__device__ __forceinline__ float RowSum(float value, float* warp_sums) {
  value = WarpSum(value);
  const unsigned lane = threadIdx.x % 32;
  if (lane == 0) warp_sums[threadIdx.x / 32] = value;
  __syncthreads();
  return WarpSum(lane < blockDim.x / 32 ? warp_sums[lane] : 0);
}

// Takes the row's mean from x, if the norm has one, and returns the mean of the squares.
template <bool kCentred>
__device__ __forceinline__ float CentreAndSquare(const RowNormParams& params, Floats& x,
                                                 float (*warp_sums)[kMaxRowThreads / 32]) {
  if constexpr (kCentred) {
    float sum = 0;
#pragma unroll
    for (const float value : x.at) sum += value;
    sum = RowSum(sum, warp_sums[0]);
    // A mean would be rounded, but the sum of a constant row is exact: its elements have 11 bits at
    // most, and their count 13.
    static_assert(kMaxRowThreads * kVectorElements <= 1 << 13);
    const auto columns = static_cast<float>(params.row_vectors * kVectorElements);
    const float inverse = threadIdx.x < params.row_vectors ? params.inverse_columns : 0;
#pragma unroll
    for (float& value : x.at) value = fmaf(value, columns, -sum) * inverse;
  }
  float squares = 0;
#pragma unroll
  for (const float value : x.at) squares += value * value;
  return RowSum(squares, warp_sums[1]) * params.inverse_columns;
}

// A block takes a row, and each thread one vector of it.
template <typename T, bool kCentred>
__device__ __forceinline__ void NormalizeRow(const RowNormParams& params) {
  __shared__ float warp_sums[4][kMaxRowThreads / 32];
  if (!params.settles) GriddepcontrolLaunchDependents();
  const bool inside = threadIdx.x < params.row_vectors;
  uint4 weight = {};
  uint4 bias = {};
  const auto load_parameters = [&] {
    if (inside && params.weight != nullptr)
      weight = static_cast<const uint4*>(params.weight)[threadIdx.x];
    if (inside && params.bias != nullptr)
      bias = static_cast<const uint4*>(params.bias)[threadIdx.x];
  };
  if (params.stable) load_parameters();

  WaitThenSettle(params.settles);
  const auto load = [&] { return inside ? *At(params.x, blockIdx.x, threadIdx.x) : uint4{}; };
  const uint4 vector = load();
  if (!params.stable) load_parameters();
  Floats x = Unpack<T>(vector);
  float power = CentreAndSquare<kCentred>(params, x, warp_sums) + params.epsilon;
  // No sum of f16 values can overflow.
  if (std::is_same_v<T, __nv_bfloat16> && !isfinite(power)) [[unlikely]] {
    x = Unpack<T>(load());
#pragma unroll
    for (float& value : x.at) value *= kShrink<float>;
    power = CentreAndSquare<kCentred>(params, x, warp_sums + 2) + ShrinkEpsilon(params.epsilon);
  }
  const float scale = rsqrtf(power);

  const Floats weights = Unpack<T>(weight);
  const Floats biases = Unpack<T>(bias);
  const float base = params.zero_centred || params.weight == nullptr ? 1 : 0;
#pragma unroll
  for (int i = 0; i < kVectorElements; ++i) {
    x.at[i] = x.at[i] * scale * (base + weights.at[i]) + biases.at[i];
  }
  if (inside) *At(params.out, blockIdx.x, threadIdx.x) = Pack<T>(x);
}

}  // namespace

#define BYOBLAS_GATE(name, T, activation)                                                    \
  extern "C" __global__ void __launch_bounds__(kGateThreads) name(const GateParams params) { \
    Gate<T, Activation::activation>(params);                                                 \
  }

// With two blocks at once, the rare retry after an overflow cannot take registers that would cost
// occupancy.
#define BYOBLAS_NORM(name, T, centred)                            \
  extern "C" __global__ void __launch_bounds__(kMaxRowThreads, 2) \
      name(const RowNormParams params) {                          \
    NormalizeRow<T, centred>(params);                             \
  }

#define BYOBLAS_KERNELS(type, T)                       \
  BYOBLAS_GATE(byoblas_relu_##type, T, kRelu)          \
  BYOBLAS_GATE(byoblas_gelu_##type, T, kGelu)          \
  BYOBLAS_GATE(byoblas_gelu_tanh_##type, T, kGeluTanh) \
  BYOBLAS_GATE(byoblas_silu_##type, T, kSilu)          \
  BYOBLAS_GATE(byoblas_sigmoid_##type, T, kSigmoid)    \
  BYOBLAS_GATE(byoblas_tanh_##type, T, kTanh)          \
  BYOBLAS_NORM(byoblas_rms_norm_##type, T, false)      \
  BYOBLAS_NORM(byoblas_layer_norm_##type, T, true)

BYOBLAS_KERNELS(float16, __half)
BYOBLAS_KERNELS(bfloat16, __nv_bfloat16)

}  // namespace byoblas::kernels
