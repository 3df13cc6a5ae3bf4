// Where a block's operands are.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/common/elements.cuh"
#include "kernels/small_batch/arguments.h"

namespace byoblas::kernels::small_batch {

// The part of the output that is this block's, and this thread's place in the block.
struct Place {
  __device__ explicit Place(const Arguments& args)
      : split_log2(args.block_tile.split_log2),
        rank(blockIdx.x & (split() - 1)),
        first_n((blockIdx.x >> split_log2) * args.block_tile.n),
        first_m(blockIdx.y * args.block_tile.m),
        rows(min(args.block_tile.m, args.m - first_m)),
        lane(threadIdx.x % kWarpSize),
        warp(threadIdx.x / kWarpSize) {}

  __device__ int split() const { return 1 << split_log2; }
  // With split-K, the blocks of a cluster take turns at finishing a row of the output.
  __device__ int OwnerOf(int m) const { return m & (split() - 1); }
  __device__ int owned_rows() const { return (rows - rank + split() - 1) >> split_log2; }

  int split_log2;
  int rank;  // In the cluster.
  int first_n;
  int first_m;
  int rows;  // The block's extent along m, which is less at the edge of the output.
  int lane;
  int warp;
};

// Maps an index along the block's n to a column of the weights. In a gated block, the second half
// of the indices map to `up`.
struct Column {
  __device__ Column(const Arguments& args, const Place& place, int n)
      : is_up(n >= args.block_tile.n), index(place.first_n + n - (is_up ? args.block_tile.n : 0)) {}

  bool is_up;
  int index;  // May be past the last column.
};

template <bool kKMajor>
__device__ const std::byte* WeightAt(const Arguments& args, Column column, int k) {
  return (column.is_up ? args.up : args.b.data) + blockIdx.z * args.b.batch_stride +
         (kKMajor ? column.index : k) * args.b.pitch +
         int64_t{kKMajor ? k : column.index} * kElementBytes;
}

// `m` counts from the block's first row.
__device__ inline const std::byte* InputAt(const Arguments& args, const Place& place, int m,
                                           int k) {
  return args.a.data + blockIdx.z * args.a.batch_stride + (place.first_m + m) * args.a.pitch +
         int64_t{k} * kElementBytes;
}

__device__ inline std::byte* ElementAt(const Operand& operand, uint32_t m, uint32_t column) {
  return operand.data +
         (blockIdx.z * operand.batch_stride + m * operand.m_stride + column * operand.n_stride);
}

}  // namespace byoblas::kernels::small_batch
