// The activation functions, in f32 and f64.
#pragma once

#include <numbers>

#include "kernels/common/enumerators.cuh"
#include "runtime/base/element.h"

namespace byoblas::kernels {

using runtime::Activation;

// 2^x in one instruction, which gives 0 for what would be subnormal.
__device__ __forceinline__ float Exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// The standard normal distribution function, (1 + erf(x / √2)) / 2.
__device__ __forceinline__ double NormalCdf(double x) { return normcdf(x); }

// NormalCdf in f32. It is as accurate as (1 + erff(x / √2)) / 2 (within 2e-7), in half the
// instructions of erff. The polynomial is a minimax fit to log2 of the tail, and falls steadily to
// minus infinity.
__device__ __forceinline__ float NormalCdf(float x) {
  constexpr float kCoefficients[] = {-1.43668478e-6f, 2.39427591e-5f, -1.19946453e-4f,
                                     -2.78126303e-4f, 7.22167455e-3f, -5.25867306e-2f,
                                     -0.459184825f,   -1.15110719f,   -1.0f};
  float exponent = kCoefficients[0];
#pragma unroll
  for (int i = 1; i < 9; ++i) exponent = fmaf(exponent, fabsf(x), kCoefficients[i]);
  const float tail = Exp2(exponent);
  return x < 0 ? tail : 1 - tail;
}

__device__ __forceinline__ double Sigmoid(double x) { return 1 / (1 + exp(-x)); }
__device__ __forceinline__ float Sigmoid(float x) {
  return __fdividef(1, 1 + Exp2(-std::numbers::log2e_v<float> * x));
}

template <typename T>
__device__ __forceinline__ T Activate(Activation activation, T x) {
  static_assert(CountEnumerators<Activation>() == 7, "a new Activation needs a case here");
  switch (activation) {
    case Activation::kRelu:
      return x < 0 ? 0 : x;  // Keeps NaN, which fmax would drop.
    case Activation::kGelu:
      return x * NormalCdf(x);
    case Activation::kGeluTanh:  // (1 + tanh(y)) / 2 is the sigmoid of 2y.
      return x * Sigmoid(T(1.59576912160573071176) * (x + T(0.044715) * x * x * x));
    case Activation::kSilu:
      return x * Sigmoid(x);
    case Activation::kSigmoid:
      return Sigmoid(x);
    case Activation::kTanh:
      return tanh(x);
    case Activation::kNone:
      break;
  }
  return x;
}

}  // namespace byoblas::kernels
