// What the host passes to a matmul kernel. Device code includes this header too.
//
// The product is out[m, n] = a[m, k] * b[k, n]. a is called the input, and b the weights.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/common/divisor.h"
#include "runtime/base/element.h"

namespace byoblas::kernels::small_batch {

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxSplit = 8;

// The input and the weights move in 16-byte vectors.
inline constexpr int kElementBytes = 2;
inline constexpr int kVectorBytes = 16;
inline constexpr int kVectorElements = kVectorBytes / kElementBytes;
inline constexpr int kSumBytes = sizeof(float);

// One mma.m16n8k16 multiplies a tile of 16 along n by a group of 8 along m. The weights take the
// instruction's wide side, so that a small m wastes less of it.
inline constexpr int kTileN = 16;
inline constexpr int kGroupM = 8;

// Added to each row of partial sums, so that a warp's stores fall in different banks.
inline constexpr int kSumPadding = 4;

// The warps of a resident block divide each step along k between them.
inline constexpr int kResidentWarps = 8;
inline constexpr int kStepK = kResidentWarps * 32;

// Each warp of a streaming block multiplies one tile by this much of each chunk's k.
inline constexpr int kWarpK = 64;
inline constexpr int kMaxStreamingWarps = 16;
inline constexpr int kMaxStages = 8;

// The output tile of one thread block, and its split-K factor.
struct BlockTile {
  int m = 0;
  int n = 0;           // Output columns. A gated block reads twice as many columns of weights.
  int split_log2 = 0;  // log2 of the split-K factor, which is the size of the cluster.
  bool early_trigger = false;  // The PDL trigger comes first, even before griddepcontrol.wait.
};

// Partial sums in shared memory, as [parts, m, n].
struct SumLayout {
  int offset = 0;
  int parts = 0;
  int part_bytes = 0;
  int row_bytes = 0;
};

// How a streaming block divides its work and its shared memory, which starts with the weights.
struct Pipeline {
  int chunk_k = 0;
  int chunks = 0;
  int stages = 0;  // The chunks that shared memory holds.
  // The chunks that go to L2 before griddepcontrol.wait, if the weights are not stable.
  int prefetches = 0;
  // The PDL trigger follows this chunk; if it is negative, it follows griddepcontrol.wait.
  int trigger_chunk = 0;

  Divisor tiles;
  Divisor k_vectors;  // The vectors in a chunk's k.
  Divisor n_vectors;  // The vectors in the block's n.
  Divisor n_quads;    // The groups of four columns in the block's n.
  Divisor outputs;

  int input_offset = 0;  // Where the input's ring starts, in bytes.
  int input_pitch = 0;   // Between the rows of the input's ring, in bytes.
  SumLayout warp_sums;
  // With split-K, the sums that the cluster's blocks send to this block; otherwise `warp_sums`.
  SumLayout final_sums;

  // The distance from one output that a thread finishes to its next: along m, and in `final_sums`.
  int finish_rows_apart = 0;
  int finish_bytes_apart = 0;
};

// A factor of the product. Its inner axis is dense, and its strides are in bytes.
struct Matrix {
  const std::byte* data = nullptr;
  int64_t batch_stride = 0;
  int64_t pitch = 0;
};

// A view with the output's shape, absent if `data` is null. Its strides are in bytes.
struct Operand {
  std::byte* data = nullptr;
  uint32_t batch_stride = 0;
  uint32_t m_stride = 0;
  uint32_t n_stride = 0;
  bool is_f32 = false;  // Otherwise it has the factors' type.
};

struct NormArguments {
  runtime::NormKind kind = runtime::NormKind::kRms;
  bool stable = false;  // The weight and the bias may be read before griddepcontrol.wait.
  float epsilon = 0;
  float weight_base = 0;  // 1 for a weight that is centred on zero.
  float inverse_k = 0;
  const std::byte* weight = nullptr;  // Dense, aligned and of the factors' type; or null.
  const std::byte* bias = nullptr;
};

// The members are in the order in which the kernels need them, since each 64 bytes miss the
// constant cache when first read.
struct Arguments {
  BlockTile block_tile;
  int m = 0;
  int n = 0;
  int k = 0;
  bool stable = false;  // Whether b and up may be read before griddepcontrol.wait.
  runtime::Activation activation = runtime::Activation::kNone;
  Matrix b;
  const std::byte* up = nullptr;  // With b's strides, or null.
  Matrix a;
  float alpha = 1;
  int scale_count = 0;
  Operand out;
  Operand bias;
  Operand residual;
  Operand up_bias;
  NormArguments norm;             // For resident kernels only.
  std::array<Operand, 2> scales;  // For streaming kernels only.
  Pipeline pipeline;              // For streaming kernels only.
};

// For the products of one normalised input, such as Q, K and V. blockIdx.z counts them.
using SeveralArguments = std::array<Arguments, 3>;

}  // namespace byoblas::kernels::small_batch
