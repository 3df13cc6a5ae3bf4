// Adds up the warps' sums, in their order, and puts them through the epilogue.
#pragma once

#include "kernels/common/quad_epilogue.cuh"
#include "kernels/quantized/place.cuh"

namespace byoblas::kernels::quantized {

template <typename T>
class Finisher {
 public:
  __device__ Finisher(const Arguments& args, const Place& place)
      : Finisher(args, place, args.quads.Quotient(threadIdx.x),
                 args.quads.Remainder(threadIdx.x) * kQuad) {}

  // Only after griddepcontrol.wait.
  __device__ void Load() { epilogue_.Load(); }

  // By the whole block. The sums are multiplied by `growth` first.
  __device__ void Run(float growth) {
    __syncthreads();
#pragma unroll 1
    while (epilogue_.Has(0)) {
      float4 values[] = {Total(quad_, growth)};
      epilogue_.Finish(values,
                       [&](auto& up) { up[0] = Total(quad_ + kHalfRows * sizeof(float), growth); });
      quad_ += args_.rows_at_once * args_.sum_pitch;
    }
  }

 private:
  __device__ Finisher(const Arguments& args, const Place& place, int row, int column)
      : args_(args),
        quad_(place.memory + args.sums_offset + row * args.sum_pitch +
              IndexOf(place, column) * int{sizeof(float)}),
        epilogue_(
            args.epilogues[place.product], args.gated,
            {.column = place.first_rows[0] + column,
             .first_row = row,
             .rows_apart = args.rows_at_once,
             .rows_left = row < args.rows_at_once && place.first_rows[0] + column < EndOf(place)
                              ? args.m - row
                              : 0}) {}

  // Where a column of the block lies in a row of sums.
  __device__ static int IndexOf(const Place& place, int column) {
    const int eight = column / kHalfRows;
    const int half = eight >= place.tiles;
    return ((eight - half * place.tiles) * 2 + half) * kHalfRows + column % kHalfRows;
  }

  // Of the block's columns of the output.
  __device__ static int EndOf(const Place& place) {
    return min(place.first_rows[1] + place.tiles * kHalfRows, place.n);
  }

  __device__ float4 Total(Shared quad, float growth) const {
    constexpr int kAtOnce = 8;
    float4 total = {};
#pragma unroll 1
    for (int first = 0; first < args_.warps; first += kAtOnce) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, quad += args_.m * args_.sum_pitch) {
        if (i < kFewWarps || args_.warps > kFewWarps) total = total + At<float4>(quad);
      }
    }
    return total * float4{growth, growth, growth, growth};
  }

  const Arguments& args_;
  Shared quad_;  // In the thread's next row, among the first warp's sums.
  QuadEpilogue<T, 1> epilogue_;
};

}  // namespace byoblas::kernels::quantized
