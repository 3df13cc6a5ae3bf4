// What the host passes to the Hopper kernels. Device code includes this header too.
//
// A product is out[m, n] = input[m, k] * weights[k, n]. The kernels compute its transpose: the
// weights take wgmma's side of 64, and the input the side that can be as narrow as 8.
//
// A warp that runs alone spends about five cycles on each instruction, so whatever the host can
// work out is here, ready to use.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/common/coding.h"
#include "kernels/common/divisor.h"
#include "kernels/common/epilogue.h"
#include "runtime/base/tensor_map.h"

namespace byoblas::kernels::hopper {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpgroupThreads = 4 * kWarpSize;
inline constexpr int kMaxProducts = 3;
inline constexpr int kMaxStages = 16;

// A slab is 64 along k of one factor. In shared memory it is made of lines of 128 bytes, which are
// swizzled in groups of eight.
inline constexpr int kSlabK = 64;
inline constexpr int kLineBytes = kSlabK * kElementBytes;
inline constexpr int kSwizzleLines = 8;
inline constexpr int kBoxColumns = kLineBytes / kElementBytes;

// Shared memory starts with the barriers, and the ring follows at the swizzle's alignment.
inline constexpr int kInboxBarrierOffset = 512;
inline constexpr int kRingOffset = kSwizzleLines * kLineBytes;

// The most along n that one warpgroup multiplies.
inline constexpr int kWarpgroupN = 64;

// A warpgroup's sums come in groups of eight rows, of which each thread has four.
inline constexpr int kGroupRows = 8;

// One warp loads the weights, and another the input.
inline constexpr int kLoaderWarps = 2;

// A kernel's width is the most along m that its blocks take. Wider sums need more registers.
constexpr int MaxWarpgroups(int width) { return width <= 128 ? 4 : 2; }

// A chunk of quantised weights is a line of 4-bit codes, or two of 8-bit ones.
inline constexpr int kCodeChunkK = 256;
inline constexpr int kCodeBarriersOffset = kInboxBarrierOffset / 2;

// The decoded weights need registers too.
constexpr int MaxDecodingWarpgroups(int width) { return width <= 64 ? 4 : width <= 128 ? 3 : 2; }

// Of the kernel that adds up parts: its threads, and how many of them share a quad.
inline constexpr int kSummingThreads = 128;
inline constexpr int kSummingLanes = 8;

// Of the kernel that aligns factors: its threads, and the part of a row that one warp copies.
inline constexpr int kAligningThreads = 256;
inline constexpr int kSegmentElements = 512;

// How the blocks divide the work.
struct Blocking {
  std::array<int, kMaxProducts - 1> later_tiles = {};  // Where products 1 and 2 start along n.
  // Of the parts that k is split into, the first `longer_parts` have one chunk more than `chunks`.
  int chunks = 0;
  int longer_parts = 0;
  int block_m = 0;
  int block_n = 0;  // Output columns. A gated block reads twice as many columns of weights.
  int warpgroup_n = 0;
  int warpgroups = 0;
  int lines = 0;  // Of a row of weights in a chunk: a slab of floats, or more codes, fills one.
  int split = 0;  // The parts of k in one cluster.
  uint32_t split_inverse = 0;  // 2^31 / split, rounded up.
  bool spread = false;         // The clusters along z divide k further, and there is no batch.
  bool gated = false;
};

// How TMA brings one factor into each stage of its ring. 16-bit weights share a ring with the
// input. Codes have their own, since a line of them goes with several slabs of the input.
struct Feed {
  int offset = 0;    // Of its first stage, from kRingOffset.
  int barriers = 0;  // Where those of its ring start.
  int stages = 0;
  int stage_bytes = 0;
  int stages_per_chunk = 1;
  int bytes = 0;      // That it puts in a stage.
  int up_offset = 0;  // From the boxes of a gate's first half to those of its second; otherwise 0.
  int box_bytes = 0;
  int columns = 0;  // Of a stage's boxes, which lie side by side in memory.
  // From one stage to the next, and from one matrix of the batch to the next.
  int stage_columns = 0;
  int stage_rows = 0;
  int batch_step = 0;
  int trigger_lead = 0;  // The PDL trigger comes when at most this many stages are left to request.
  bool reads_early = false;  // It may be loaded before griddepcontrol.wait.
  bool reads_once = false;   // It should be the first to leave L2.
};

// Where wgmma finds the weights in a stage, in bytes. The input is at its feed's offset.
struct WeightLayout {
  std::array<int, MaxWarpgroups(0)> offsets = {};  // Of each warpgroup's first slab.
  int slab_bytes = 0;
};

struct Factor {
  Matrix matrix;
  int rows = 0;  // As it lies in memory.
  int columns = 0;
};

// The members are in the order in which they are needed, since each 64 bytes miss the constant
// cache when first read. A gated launch has one product, and its second weights are the up half.
struct Arguments {
  Blocking blocking;
  Feed weight_feed;
  Feed input_feed;
  WeightLayout weight_layout;
  int m = 0;
  int prefetch_slabs = 0;  // Of weights that may not be loaded early.
  int sum_pitch = 0;       // A block's sums lie in shared memory as f32 [m, columns of weights].
  Divisor quads;           // In block_n.
  int rows_at_once = 0;    // How many rows of quads the warpgroups' threads make.
  Divisor owned_rows;      // The most that one block finishes.
  int inbox_offset = 0;    // Where it receives their sums.
  std::array<Factor, kMaxProducts> weights;
  std::array<Epilogue, kMaxProducts> epilogues;
  runtime::TensorMap input_map;
  std::array<runtime::TensorMap, kMaxProducts> weight_maps;
};

// The loops that a kernel for quantised weights has: one for each kind of code, and shorter ones
// for the usual forms. Coarse groups have at least 128 codes, and pairs need scales of the input's
// type.
enum class Loop : uint8_t {
  kInteger4,
  kInteger8,
  kE2M1,
  kE4M3,
  kE5M2,
  kPairs4,
  kCoarsePairs4,
  kCoarsePairs8,
  kCoarseE4M3
};

// What such a kernel takes besides.
struct Decoding {
  Coding coding;
  Loop loop = {};
  std::array<Tables, kMaxProducts> tables;
};

struct DecodingArguments {
  Arguments common;
  Decoding decoding;
};

struct AligningArguments {
  struct Copy {
    Factor from;
    Matrix to;
    uint32_t segments = 1;  // In a row.
    uint32_t all_segments = 0;
  };
  std::array<Copy, 1 + kMaxProducts> copies;
};

// For the kernel that adds up the sums of a spread launch, which are f32 [parts, m, n].
struct SummingArguments {
  Matrix sums;
  int parts = 0;
  int m = 0;
  int quads = 0;  // In a row.
  Epilogue epilogue;
};

}  // namespace byoblas::kernels::hopper
