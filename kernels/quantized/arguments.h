// What the host passes to the kernels for quantised weights and few rows. Device code includes this
// header too.
//
// A block takes a few tiles along n, and all of k. A tile is the 16 rows of weights that one mma
// multiplies, eight from each of two halves: the block's first and second half along n, or a
// gate's. The warps take turns at chunks of k, and a unit is one chunk of one tile.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/common/coding.h"
#include "kernels/common/divisor.h"
#include "kernels/common/epilogue.h"

namespace byoblas::kernels::quantized {

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxProducts = 3;
inline constexpr int kVectorBytes = 16;

// The rows of a tile from one half, and also the rows of the input that one mma takes.
inline constexpr int kHalfRows = 8;
inline constexpr int kMaxM = 2 * kHalfRows;

inline constexpr int kChunkBytes = 128;  // Of one row.
inline constexpr int kUnitBytes = 2 * kHalfRows * kChunkBytes;
inline constexpr int kStages = 4;  // The units in a warp's ring.

// With more rows of input, a thread needs twice the registers.
constexpr int MaxWarps(int m) { return m <= kHalfRows ? 16 : 8; }

// For cards whose shared memory cannot hold eight warps' rings and inputs. So few fuse no norm.
inline constexpr int kFewWarps = 4;

// Of one row of the input, for a chunk of codes of this width.
constexpr int InputChunkBytes(int bits) { return kChunkBytes * 8 / bits * kElementBytes; }

// Shared memory starts with the norm's sums, and each warp's ring of units follows.
inline constexpr int kRingOffset = 128;

// How the blocks of one product share its tiles. The first `longer_blocks` have one more.
struct Share {
  int first_block = INT32_MAX;
  int tiles = 0;
  int longer_blocks = 0;
};

// How the scales or the zeros of each half lie in shared memory. Sizes are in bytes.
struct TableLayout {
  int offset = 0;
  int half_bytes = 0;
  int row_bytes = 0;
  int pitch = 0;  // In global memory.
  int shared_pitch = 0;
  uint32_t pitch_inverse = 0;  // 2^32 / pitch, rounded up, if the rows are padded; otherwise 0.
};

// Each stage of a row holds one chunk for each warp.
struct InputRing {
  int offset = 0;
  int pitch = 0;
  int stages = 0;
  int stage_bytes = 0;  // Of a row, as `bytes` is.
  int bytes = 0;
  bool wraps = false;  // Otherwise it holds all of k, as it must for a norm.
};

struct Stored {
  const std::byte* codes = nullptr;
  Tables tables;
};

struct Norm {
  bool present = false;
  bool centres = false;
  bool zero_centred = false;
  float epsilon = 0;
  int thread_shift = 0;  // The logarithm of the threads that share a row.
  int offset = 0;        // Of its weight in shared memory, which its bias follows.
  const std::byte* weight = nullptr;
  const std::byte* bias = nullptr;
};

// A gated launch has one product, and its second weights are the up half.
struct Arguments {
  std::array<Share, kMaxProducts> shares;
  bool gated = false;
  bool reads_early = false;
  int m = 0;
  int k = 0;
  int warps = 0;      // A multiple of 8, or kFewWarps.
  int row_bytes = 0;  // Of codes.
  int pitch = 0;
  int ring_bytes = 0;    // Of a warp. It is shorter than kStages if there are fewer units.
  int trigger_unit = 0;  // The PDL trigger comes once a warp has multiplied so many.
  Coding coding;
  TableLayout scales;
  TableLayout zeros;
  int sums_offset = 0;  // They lie in shared memory as f32 [warps, m, tiles, halves, 8].
  int sum_pitch = 0;
  Divisor quads;  // Of the widest block.
  int rows_at_once = 0;
  std::array<Stored, kMaxProducts> weights;
  Matrix input;
  InputRing input_ring;
  Norm norm;
  std::array<Epilogue, kMaxProducts> epilogues;
};

}  // namespace byoblas::kernels::quantized
