// Kernels that take any type and layout: an elementwise interpreter, the row norms and dequantize.
#include "kernels/common/activations.cuh"
#include "kernels/common/elements.cuh"
#include "kernels/common/enumerators.cuh"
#include "kernels/common/norm_overflow.cuh"
#include "kernels/common/pdl.cuh"
#include "kernels/general/dequantize.cuh"
#include "kernels/general/params.h"
#include "kernels/general/runs.cuh"

namespace byoblas::kernels {
namespace {

using runtime::Opcode;

template <typename T>
__device__ __forceinline__ Run<T> Combine(const runtime::Instruction& instruction,
                                          const Run<T>& second, const Run<T>& top) {
  const auto with = [&](auto operation) {
    return MakeRun<T>([&](int i) { return operation(second.at[i], top.at[i]); });
  };
  const bool swapped = instruction.operand == 1;
  static_assert(CountEnumerators<Opcode>() == 9, "a new Opcode needs a case here and in Interpret");
  switch (instruction.opcode) {
    case Opcode::kAdd:
      return with([](T a, T b) { return a + b; });
    case Opcode::kSubtract:
      return with([&](T a, T b) { return swapped ? b - a : a - b; });
    case Opcode::kMultiply:
      return with([](T a, T b) { return a * b; });
    case Opcode::kDivide:
      return with([&](T a, T b) { return (swapped ? b : a) / (swapped ? a : b); });
    case Opcode::kMultiplyWrapped:
      return with([](T a, T b) {
        return static_cast<int32_t>(static_cast<int64_t>(a) * static_cast<int64_t>(b));
      });
    case Opcode::kLoad:
    case Opcode::kConstant:
    case Opcode::kActivate:
    case Opcode::kRound:
      break;  // Interpret runs the opcodes that do not take two values.
  }
  __builtin_unreachable();
}

template <typename T>
__device__ __forceinline__ Run<T> ActivateRun(Activation activation, const Run<T>& run) {
  // A constant activation keeps the choice out of the loop.
  const auto with = [&](Activation constant) {
    return MakeRun<T>([&](int i) { return Activate(constant, run.at[i]); });
  };
  static_assert(CountEnumerators<Activation>() == 7, "a new Activation needs a case here");
  switch (activation) {
    case Activation::kNone:
      return run;
    case Activation::kRelu:
      return with(Activation::kRelu);
    case Activation::kGelu:
      return with(Activation::kGelu);
    case Activation::kGeluTanh:
      return with(Activation::kGeluTanh);
    case Activation::kSilu:
      return with(Activation::kSilu);
    case Activation::kSigmoid:
      return with(Activation::kSigmoid);
    case Activation::kTanh:
      return with(Activation::kTanh);
  }
  __builtin_unreachable();
}

template <typename T>
__device__ __forceinline__ void Interpret(const ElementwiseParams& params, int64_t run) {
  int64_t position[runtime::kMaxProgramRank];
  position[0] = TakeDigit(run, (params.sizes[0] + kRunLength - 1) / kRunLength) * kRunLength;
#pragma unroll
  for (int axis = 1; axis < runtime::kMaxProgramRank; ++axis) {
    position[axis] = axis < params.rank - 1 ? TakeDigit(run, params.sizes[axis]) : run;
  }
  const int count = RunCount(params.sizes[0], position[0]);
  const auto offset_in = [&](const auto& operand) {
    int64_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < runtime::kMaxProgramRank; ++axis) {
      if (axis == params.rank) break;
      offset += position[axis] * operand.strides[axis];
    }
    return offset;
  };

  // The stack shifts as a whole, since an index into it would move it out of the registers.
  static_assert(runtime::kMaxProgramDepth == 3);
  Run<T> top{}, second{}, third{};
  for (int counter = 0; counter < params.length; ++counter) {
    const runtime::Instruction& instruction = params.program[counter];
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::kLoad || opcode == Opcode::kConstant) {
      third = second;
      second = top;
      const auto& input = params.inputs[instruction.operand];
      top = opcode == Opcode::kLoad ? Load<T>(input, offset_in(input), count)
                                    : MakeRun<T>([&](int) { return T(instruction.constant); });
    } else if (opcode == Opcode::kActivate) {
      top = ActivateRun(static_cast<Activation>(instruction.operand), top);
    } else if (opcode == Opcode::kRound) {
      top = WithElement(static_cast<DType>(instruction.operand), [&]<typename Element>(Element) {
        return MakeRun<T>([&](int i) { return Widen<T>(Narrow<Element>(top.at[i])); });
      });
    } else {
      top = Combine(instruction, second, top);
      second = third;
    }
  }
  Store(params.out, offset_in(params.out), count, top);
}

template <typename T>
__device__ __forceinline__ void Elementwise(const ElementwiseParams& params) {
  if (!params.settles) GriddepcontrolLaunchDependents();
  WaitThenSettle(params.settles);
  const int64_t threads = int64_t{gridDim.x} * kElementwiseThreads;
  for (int64_t run = int64_t{blockIdx.x} * kElementwiseThreads + threadIdx.x; run < params.runs;
       run += threads) {
    Interpret<T>(params, run);
  }
}

// Every thread gets the same sums, taken in a fixed order.
template <typename T, size_t kCount>
__device__ __forceinline__ std::array<T, kCount> BlockSums(std::array<T, kCount> values) {
  __shared__ std::array<T, kCount> warp_sums[kMaxNormThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2) {
    for (T& value : values) value += __shfl_xor_sync(~0u, value, distance);
  }
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = values;
  __syncthreads();
  std::array<T, kCount> sums{};
  for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) {
    for (size_t i = 0; i < kCount; ++i) sums[i] += warp_sums[warp][i];
  }
  __syncthreads();
  return sums;
}

template <typename T>
__device__ __forceinline__ void NormalizeRow(const NormParams& params, int64_t row) {
  const int64_t first_column = threadIdx.x * kRunLength;
  const auto load = [&](const auto& operand, int64_t row_offset, int64_t column) {
    return Load<T>(operand, row_offset + column * operand.strides[0],
                   max(RunCount(params.columns, column), 0));
  };
  const auto load_or = [&](const Operand<1>& operand, int64_t column, T absent) {
    return operand.data != nullptr ? load(operand, 0, column)
                                   : MakeRun<T>([&](int) { return absent; });
  };
  // Most rows take one run a thread, which is loaded up front and stays in registers.
  const Run<T> first = load(params.x, row * params.x.strides[1], first_column);
  Run<T> weight = load_or(params.weight, first_column, 1);
  Run<T> bias = load_or(params.bias, first_column, 0);
  static_assert(CountEnumerators<runtime::NormKind>() == 2, "a new NormKind needs a case here");
  const bool centred = params.kind == runtime::NormKind::kLayer;
  const T pivot = centred ? LoadOne<T>(params.x, row * params.x.strides[1]) : T(0);
  const auto for_each_run = [&](auto visit) {
    for (int64_t column = first_column; column < params.columns;
         column += blockDim.x * kRunLength) {
      visit(column,
            column == first_column ? first : load(params.x, row * params.x.strides[1], column));
    }
  };
  const auto means_of = [&](auto terms_of) {
    decltype(terms_of(T())) sums{};
    for_each_run([&](int64_t column, const Run<T>& x) {
      const int count = RunCount(params.columns, column);
#pragma unroll
      for (int i = 0; i < kRunLength; ++i) {
        const auto terms = terms_of(x.at[i]);
        for (size_t j = 0; j < sums.size(); ++j) sums[j] += i < count ? terms[j] : T(0);
      }
    });
    sums = BlockSums(sums);
    for (T& sum : sums) sum /= static_cast<T>(params.columns);
    return sums;
  };

  // Taken about one of the row's own elements, the mean of a constant row is exact. `rest` is what
  // rounding took from the mean, which counts where the row spreads over only a few last places.
  T shrink = 1;
  T epsilon = static_cast<T>(params.epsilon);
  T mean = 0;
  T rest = 0;
  T power = 0;
#pragma unroll 1
  for (;; shrink = kShrink<T>, epsilon = ShrinkEpsilon(epsilon)) {
    if (centred) {
      const T origin = pivot * shrink;
      mean = origin + means_of([&](T x) { return std::array{fma(x, shrink, -origin)}; })[0];
    }
    const auto moments = means_of([&](T x) {
      const T deviation = fma(x, shrink, -mean);
      return std::array{deviation, deviation * deviation};
    });
    if (centred) rest = moments[0];
    power = moments[1] - rest * rest + epsilon;
    if (isfinite(power) || shrink != 1) break;
  }

  const T scale = rsqrt(power);
  const T base = params.zero_centred ? 1 : 0;
  for_each_run([&](int64_t column, const Run<T>& x) {
    if (column != first_column) {
      weight = load_or(params.weight, column, 1);
      bias = load_or(params.bias, column, 0);
    }
    Store(params.out, row * params.out.strides[1] + column * params.out.strides[0],
          RunCount(params.columns, column), MakeRun<T>([&](int i) {
            return (fma(x.at[i], shrink, -mean) - rest) * scale * (base + weight.at[i]) +
                   bias.at[i];
          }));
  });
}

template <typename T>
__device__ __forceinline__ void Normalize(const NormParams& params) {
  if (!params.settles) GriddepcontrolLaunchDependents();
  WaitThenSettle(params.settles);
  for (int64_t row = blockIdx.x; row < params.rows; row += gridDim.x) NormalizeRow<T>(params, row);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kElementwiseThreads)
    byoblas_elementwise_f32(const __grid_constant__ ElementwiseParams params) {
  Elementwise<float>(params);
}

extern "C" __global__ void __launch_bounds__(kElementwiseThreads)
    byoblas_elementwise_f64(const __grid_constant__ ElementwiseParams params) {
  Elementwise<double>(params);
}

extern "C" __global__ void __launch_bounds__(kMaxNormThreads, 2)
    byoblas_norm_f32(const __grid_constant__ NormParams params) {
  Normalize<float>(params);
}

extern "C" __global__ void __launch_bounds__(kMaxNormThreads)
    byoblas_norm_f64(const __grid_constant__ NormParams params) {
  Normalize<double>(params);
}

extern "C" __global__ void __launch_bounds__(kElementwiseThreads)
    byoblas_dequantize_f32(const __grid_constant__ DequantizeParams params) {
  Dequantize<float>(params);
}

extern "C" __global__ void __launch_bounds__(kElementwiseThreads)
    byoblas_dequantize_f64(const __grid_constant__ DequantizeParams params) {
  Dequantize<double>(params);
}

}  // namespace byoblas::kernels
