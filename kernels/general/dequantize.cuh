// Writes the values of a quantised weight of any format and layout.
#pragma once

#include "kernels/common/elements.cuh"
#include "kernels/common/pdl.cuh"
#include "kernels/general/params.h"
#include "kernels/general/runs.cuh"

namespace byoblas::kernels {

// One matrix of the batch.
template <typename T>
class QuantizedMatrix {
 public:
  __device__ QuantizedMatrix(const DequantizeParams& params, int64_t batch)
      : params_(params), batch_(batch) {}

  // What a block's codes go through.
  struct Affine {
    __device__ T operator()(float code) const { return (code - before) * scale + after; }

    T scale;
    T before;
    T after;
  };

  __device__ int64_t BlockOf(int axis, int64_t index) const {
    if (params_.block[axis] > 1) TakeDigit(index, params_.block[axis]);
    return index;
  }

  __device__ Affine AffineOf(int64_t block_column, int64_t block_row) const {
    const auto load = [&](const Operand<3>& table) {
      return WithStoredElement(table.type, [&]<typename Element>(Element) {
        return Widen<T>(
            static_cast<const Element*>(table.data)[OffsetIn(table, block_column, block_row)]);
      });
    };
    return AffineFrom(load(params_.scales),
                      params_.zeros.data != nullptr ? load(params_.zeros) : 0);
  }

  // Without zeros, `zero` is 0. Integer zeros come with no zero point.
  __device__ Affine AffineFrom(T scale, T zero) const {
    if (params_.float_zeros) return {scale, params_.zero_point, zero};
    return {scale, params_.zero_point + zero, -T(0)};
  }

  // The byte that holds this code.
  __device__ const uint8_t* ByteOf(int64_t column, int64_t row) const {
    const bool along_rows = params_.packed_axis == 0;
    const int64_t index = along_rows ? column : row;
    const int64_t word = index >> params_.word_shift;
    const int within = static_cast<int>(index - (word << params_.word_shift));
    return static_cast<const uint8_t*>(params_.codes.data) + within * BitsOf(params_.format) / 8 +
           OffsetIn(params_.codes, along_rows ? word : column, along_rows ? row : word) *
               params_.word_bytes;
  }

  __device__ T ValueAt(int64_t column, int64_t row) const {
    const int shift = (params_.packed_axis == 0 ? column : row) % 2 * BitsOf(params_.format) % 8;
    return AffineOf(BlockOf(0, column),
                    BlockOf(1, row))(ValueOfCode(params_.format, *ByteOf(column, row) >> shift));
  }

  __device__ int64_t OffsetIn(const Operand<3>& operand, int64_t column, int64_t row) const {
    return column * operand.strides[0] + row * operand.strides[1] + batch_ * operand.strides[2];
  }

 private:
  const DequantizeParams& params_;
  int64_t batch_;
};

// For `whole_runs`. Each choice of a type is made once for all the rows, whose loads then overlap.
__device__ inline void DequantizeWholeRuns(const DequantizeParams& params,
                                           const QuantizedMatrix<float>& matrix, int64_t column,
                                           int64_t first_row) {
  const auto for_each_row = [](auto visit) {
#pragma unroll
    for (int i = 0; i < kDequantizeRows; ++i) visit(i);
  };
  uint32_t codes[kDequantizeRows][2];
  const uint8_t* first = matrix.ByteOf(column, first_row);
  for_each_row([&](int i) {
    const auto* words =
        reinterpret_cast<const uint32_t*>(first + i * params.codes.strides[1] * params.word_bytes);
    codes[i][0] = words[0];
    codes[i][1] = BitsOf(params.format) == 8 ? words[1] : 0;
  });

  float scales[kDequantizeRows];
  float zeros[kDequantizeRows] = {};
  const auto load = [&, block_column = matrix.BlockOf(0, column),
                     block_row = matrix.BlockOf(1, first_row)](const Operand<3>& table,
                                                               float* values) {
    const int64_t step = params.block[1] == 1 ? table.strides[1] : 0;
    WithStoredElement(table.type, [&]<typename Element>(Element) {
      const Element* from =
          static_cast<const Element*>(table.data) + matrix.OffsetIn(table, block_column, block_row);
      for_each_row([&](int i) { values[i] = Widen<float>(from[i * step]); });
    });
  };
  load(params.scales, scales);
  if (params.zeros.data != nullptr) load(params.zeros, zeros);

  auto* out =
      static_cast<uint16_t*>(params.out.data) + matrix.OffsetIn(params.out, column, first_row);
  const auto write = [&](runtime::CodeFormat format) __attribute__((always_inline)) {
    for_each_row([&](int i) {
      const auto affine = matrix.AffineFrom(scales[i], zeros[i]);
      const auto pair = [&](int j) {
        const int bit = 2 * j * BitsOf(format);
        const uint32_t bits = codes[i][bit / 32] >> bit % 32;
        const float2 values = {affine(ValueOfCode(format, bits)),
                               affine(ValueOfCode(format, bits >> BitsOf(format)))};
        return params.out.type == DType::kF16 ? Pack<__half>(values) : Pack<__nv_bfloat16>(values);
      };
      *reinterpret_cast<uint4*>(out + i * params.out.strides[1]) = {pair(0), pair(1), pair(2),
                                                                    pair(3)};
    });
  };
  using enum runtime::CodeFormat;
  static_assert(CountEnumerators<runtime::CodeFormat>() == 7, "a new format needs a case here");
  switch (params.format) {
    case kUint4:
      return write(kUint4);
    case kInt4:
      return write(kInt4);
    case kUint8:
      return write(kUint8);
    case kInt8:
      return write(kInt8);
    case kE2M1:
      return write(kE2M1);
    case kE4M3:
      return write(kE4M3);
    case kE5M2:
      return write(kE5M2);
  }
}

template <typename T>
__device__ void DequantizeRuns(const DequantizeParams& params, int64_t column, int64_t first_row,
                               int64_t batch) {
  const QuantizedMatrix<T> matrix(params, batch);
  const int count = RunCount(params.sizes[0], column);
  const int rows = static_cast<int>(min(params.sizes[1] - first_row, int64_t{kDequantizeRows}));
  if constexpr (std::is_same_v<T, float>) {
    if (params.whole_runs && count == kRunLength && rows == kDequantizeRows) {
      return DequantizeWholeRuns(params, matrix, column, first_row);
    }
  }
#pragma unroll 1
  for (int64_t row = first_row; row < first_row + rows; ++row) {
#pragma unroll 1
    for (int64_t at = column; at < column + count; ++at) {
      Store(params.out, matrix.OffsetIn(params.out, at, row), 1, Run<T>{matrix.ValueAt(at, row)});
    }
  }
}

template <typename T>
__device__ void Dequantize(const DequantizeParams& params) {
  if (!params.settles) GriddepcontrolLaunchDependents();
  WaitThenSettle(params.settles);
  const auto [columns, rows, batch] = params.sizes;
  const int64_t threads = int64_t{gridDim.x} * kElementwiseThreads;
  for (int64_t piece = int64_t{blockIdx.x} * kElementwiseThreads + threadIdx.x;; piece += threads) {
    int64_t rest = piece;
    const int64_t run = TakeDigit(rest, (columns + kRunLength - 1) / kRunLength);
    const int64_t band = TakeDigit(rest, (rows + kDequantizeRows - 1) / kDequantizeRows);
    if (rest >= batch) return;
    DequantizeRuns<T>(params, run * kRunLength, band * kDequantizeRows, rest);
  }
}

}  // namespace byoblas::kernels
