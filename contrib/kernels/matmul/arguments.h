// What the host passes to a matmul kernel. Device code includes this header too.
//
// A token is a row of a, and a feature is a column of b. Depth is the axis that is summed over.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/base/element.h"

namespace byoblas::kernels::matmul {

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxSplit = 8;

// Factors move in pieces of 16 bytes.
inline constexpr int kElementBytes = 2;
inline constexpr int kPieceBytes = 16;
inline constexpr int kPieceElements = kPieceBytes / kElementBytes;
inline constexpr int kSumBytes = sizeof(float);

// The tensor cores multiply a tile of features by a group of tokens.
inline constexpr int kTileFeatures = 16;
inline constexpr int kGroupTokens = 8;

// Added to each row of partial sums, so that a warp's stores fall in different banks.
inline constexpr int kSumPadding = 4;

// The warps of a resident block divide each step of the depth between them.
inline constexpr int kResidentWarps = 8;
inline constexpr int kStepDepth = kResidentWarps * 32;

// Each warp of a streaming block multiplies one tile by this much of each chunk's depth.
inline constexpr int kWarpDepth = 64;
inline constexpr int kMaxStreamingWarps = 16;
inline constexpr int kMaxStages = 8;

// What a block has of the problem.
struct Share {
  int tokens = 0;
  int outputs = 0;     // Of each token: the block's features, or half of them if it is gated.
  int split_log2 = 0;  // Of the blocks in a cluster, which divide the depth between them.
  bool eager = false;  // The successor may start even before the predecessor has ended.
};

// Divides a thread's index with one multiplication. Exact for indices and values up to 1024.
struct Divisor {
  static constexpr int kShift = 20;

  constexpr explicit Divisor(int divisor = 1)
      : value(divisor), inverse(((1 << kShift) + divisor - 1) / divisor) {}
  [[nodiscard]] constexpr int Quotient(int index) const { return index * inverse >> kShift; }
  [[nodiscard]] constexpr int Remainder(int index) const { return index - Quotient(index) * value; }

  int value;
  int inverse;
};

// Partial sums in shared memory, as [parts, tokens, features].
struct SumLayout {
  int offset = 0;
  int parts = 0;
  int part_bytes = 0;
  int row_bytes = 0;
};

// How a streaming block divides its work and its shared memory, which starts with the weights.
struct Pipeline {
  int chunk_depth = 0;
  int chunks = 0;
  int stages = 0;      // The chunks that shared memory holds.
  int prefetches = 0;  // The chunks that go to L2 before the wait, if the weights are not stable.
  int release_chunk = 0;  // The successor may start after this one, or if negative after the wait.

  Divisor tiles;
  Divisor depth_pieces;    // Across a chunk.
  Divisor feature_pieces;  // Across the block's features.
  Divisor feature_quads;   // The same in fours.
  Divisor outputs;

  int tokens_offset = 0;  // In bytes, as is the pitch.
  int token_pitch = 0;
  SumLayout warp_sums;
  SumLayout final_sums;  // The same, or in a cluster those that its blocks send to this one.

  // From one output that a thread finishes to its next.
  int finish_tokens_apart = 0;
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
  uint32_t token_stride = 0;
  uint32_t feature_stride = 0;
  bool is_f32 = false;  // Otherwise it has the factors' type.
};

struct NormArguments {
  runtime::NormKind kind = runtime::NormKind::kRms;
  bool stable = false;  // Of the weight and the bias.
  float epsilon = 0;
  float inverse_depth = 0;
  const std::byte* weight = nullptr;  // Dense, aligned and of the factors' type; or null.
  const std::byte* bias = nullptr;
};

// In the order in which the kernels need them, since each 64 bytes are a miss when first read.
struct Arguments {
  Share share;
  int m = 0;
  int n = 0;
  int k = 0;
  bool stable = false;  // Whether b and up may be read before the predecessor has ended.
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
  std::array<Operand, 2> scales;  // For streaming kernels only, as is the pipeline.
  Pipeline pipeline;
};

}  // namespace byoblas::kernels::matmul
