// From finished sums to the output, for one quad of columns in a few rows at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/common/activations.cuh"
#include "kernels/common/elements.cuh"
#include "kernels/common/epilogue.h"
#include "kernels/common/global_memory.cuh"
#include "kernels/common/registers.cuh"

namespace byoblas::kernels {

// The outputs that one thread finishes.
struct Quads {
  int batch;
  int column;
  int first_row;
  int rows_apart;
  int rows_left;  // From the first to the end; it has no outputs unless this is positive.
};

// All addresses are worked out, and the first terms requested, before the sums are taken. Terms
// stay as raw bits until they are used, since converting them would wait for their loads.
template <typename T, int kRows>
class QuadEpilogue {
 public:
  using Sums = float4[kRows];

  // By whole warps.
  __device__ QuadEpilogue(const Epilogue& epilogue, bool gated, Quads quads)
      : epilogue_(epilogue),
        column_(quads.column),
        rows_left_(KeepInRegister(quads.rows_left)),
        rows_apart_(quads.rows_apart),
        alpha_(KeepInRegister(epilogue.alpha)),
        out_(epilogue.out, quads, epilogue.f32_out ? sizeof(float) : kElementBytes) {
    if (epilogue.residual.data != nullptr) residual_ = {epilogue.residual, quads, kElementBytes};
    flags_ =
        KeepInRegister(static_cast<uint32_t>(epilogue.activation) | (gated ? kGated : 0) |
                       (epilogue.residual.data != nullptr ? kHasResidual : 0) |
                       (epilogue.whole_quads ? 0 : kByElements) | (epilogue.f32_out ? kF32Out : 0));
  }

  // Only after griddepcontrol.wait.
  __device__ void Load() {
    const int offset = column_ * kElementBytes;
    if (epilogue_.bias != nullptr) bias_ = LoadQuad(epilogue_.bias + offset, Has(0));
    if (epilogue_.up_bias != nullptr) up_bias_ = LoadQuad(epilogue_.up_bias + offset, Has(0));
    if (Is(kHasResidual)) LoadResiduals(0);
  }

  // Whether the next call of Finish has this many rows, and one more.
  __device__ bool Has(int row) const { return row * rows_apart_ < rows_left_; }

  // `read_up_half(sums)` is called for those of a gate's up half.
  __device__ void Finish(Sums& values, auto read_up_half) {
    const float4 bias = Widen(bias_);
#pragma unroll
    for (float4& sum : values) {
      sum = {alpha_ * sum.x + bias.x, alpha_ * sum.y + bias.y, alpha_ * sum.z + bias.z,
             alpha_ * sum.w + bias.w};
    }
    if (flags_ == kPlain) {
      StoreQuads(values);
    } else {
      FinishInFull(values, read_up_half);
    }
    rows_left_ -= kRows * rows_apart_;
  }

 private:
  __device__ void FinishInFull(Sums& values, auto read_up_half) {
    if (Is(kActivation)) Activate(values);
    if (Is(kGated)) {
      Sums up_sums;
      read_up_half(up_sums);
#pragma unroll
      for (int i = 0; i < kRows; ++i) values[i] = values[i] * (up_sums[i] + Widen(up_bias_));
    }
    if (Is(kHasResidual)) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) values[i] = values[i] + Widen(residuals_[i]);
      if (Has(kRows)) LoadResiduals(kRows);
    }
    Store(values);
  }

  using Bits = Words<2>;

  enum Flag : uint32_t {
    kPlain = 0,
    kActivation = 7,  // These bits hold it.
    kGated = 1 << 3,
    kHasResidual = 1 << 4,
    kByElements = 1 << 5,
    kF32Out = 1 << 6,
  };
  __device__ bool Is(uint32_t flags) const { return (flags_ & flags) != 0; }

  // The thread's quad in each of its rows in turn.
  class Cursor {
   public:
    Cursor() = default;
    __device__ Cursor(const Matrix& matrix, Quads quads, int element_bytes)
        : at_(KeepInRegister(matrix.data + quads.batch * matrix.batch_stride +
                             quads.first_row * matrix.pitch + quads.column * element_bytes)),
          step_(KeepInRegister(static_cast<uint32_t>(quads.rows_apart * matrix.pitch))) {}

    __device__ std::byte* Next() {
      std::byte* current = at_;
      at_ += step_;
      return current;
    }

   private:
    std::byte* at_;
    uint32_t step_;
  };

  __device__ static float4 Widen(Bits bits) {
    const float2 low = Unpack<T>(bits.of[0]);
    const float2 high = Unpack<T>(bits.of[1]);
    return {low.x, low.y, high.x, high.y};
  }

  // One branch for all the values, so that their instructions interleave.
  __device__ void Activate(Sums& sums) const {
    const auto apply = [&](Activation activation) {
      const auto of = [&](float sum) { return kernels::Activate(activation, sum); };
#pragma unroll
      for (float4& sum : sums) sum = {of(sum.x), of(sum.y), of(sum.z), of(sum.w)};
    };
    static_assert(CountEnumerators<Activation>() == 7, "a new Activation needs a case here");
    const auto activation = static_cast<Activation>(flags_ & kActivation);
    if (activation == Activation::kSilu) return apply(Activation::kSilu);
    if (activation == Activation::kGelu) return apply(Activation::kGelu);
    if (activation == Activation::kGeluTanh) return apply(Activation::kGeluTanh);
    if (activation == Activation::kRelu) return apply(Activation::kRelu);
    // The rare ones take one value at a time, which rotates to the end. Interleaved like the
    // others, they would make every kernel spill.
#pragma unroll 1
    for (int i = 0; i < 4 * kRows; ++i) {
      const float last = activation == Activation::kTanh ? tanhf(sums[0].x) : Sigmoid(sums[0].x);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const float4 sum = sums[row];
        sums[row] = {sum.y, sum.z, sum.w, row + 1 < kRows ? sums[row + 1].x : last};
      }
    }
  }

  // From the quad's first to the end of its row. Only odd sizes need this, so the compiler is kept
  // from working it out for all, ahead of the loop.
  __device__ int Columns() const {
    int column = column_;
    asm volatile("" : "+r"(column));
    return epilogue_.n - column;
  }

  // What is not there is zero.
  __device__ Bits LoadQuad(const std::byte* from, bool present) const {
    if (!Is(kByElements)) return LoadWords<2>(from, present);
    const int columns = Columns();
    const auto at = [&](int j) {
      return LoadElement(from + j * kElementBytes, present && j < columns);
    };
    return {at(0) | at(1) << 16, at(2) | at(3) << 16};
  }

  __device__ void LoadResiduals(int first) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) residuals_[i] = LoadQuad(residual_.Next(), Has(first + i));
  }

  __device__ void StoreQuads(const Sums& values) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const auto [x, y, z, w] = values[i];
      StoreWords(out_.Next(), Bits{Pack<T>({x, y}), Pack<T>({z, w})}, Has(i));
    }
  }

  __device__ void Store(const Sums& values) {
    const auto for_each_row = [&](auto store) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) store(out_.Next(), values[i], Has(i));
    };
    if (!Is(kByElements | kF32Out)) {
      StoreQuads(values);
    } else if (Is(kF32Out)) {
      for_each_row([](std::byte* to, float4 quad, bool inside) {
        StoreWords(to, __builtin_bit_cast(Vector, quad), inside);
      });
    } else {
      const int columns = Columns();
      for_each_row([&](std::byte* to, float4 quad, bool inside) {
        const float each[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
        for (int j = 0; j < kQuad; ++j) {
          StoreElement(to + j * kElementBytes, Pack<T>({each[j], 0}), inside && j < columns);
        }
      });
    }
  }

  const Epilogue& epilogue_;
  int column_;
  int rows_left_;
  int rows_apart_;
  float alpha_;
  Cursor residual_;
  Cursor out_;
  uint32_t flags_;
  Bits bias_ = {};
  Bits up_bias_ = {};
  Bits residuals_[kRows] = {};
};

}  // namespace byoblas::kernels
