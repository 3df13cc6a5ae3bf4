// The rings in shared memory through which a streaming block's weights and tokens pass.
#pragma once

#include <cstddef>
#include <cstdint>

#include "contrib/kernels/matmul/arguments.h"
#include "contrib/kernels/matmul/instructions.cuh"
#include "contrib/kernels/matmul/operands.cuh"

namespace byoblas::kernels::matmul {

inline constexpr int kMmaDepth = 16;
inline constexpr int kMmaSteps = kWarpDepth / kMmaDepth;
inline constexpr int kWarpPieces = kWarpDepth / kPieceElements;

// Each warp has one tile of features, and one slice of each chunk's depth.
struct StreamingPlace : Place {
  __device__ explicit StreamingPlace(const Arguments& args)
      : Place(args),
        first_depth(rank * args.pipeline.chunks * args.pipeline.chunk_depth),
        tile(args.pipeline.tiles.Remainder(warp)),
        slice(args.pipeline.tiles.Quotient(warp)) {}

  int first_depth;
  int tile;
  int slice;
};

// Where a row keeps a piece, so that the same piece of eight rows lies in different banks.
__device__ inline int Swizzled(int row, int piece) { return (piece ^ (row & 7)) * kPieceBytes; }

// Copies `count` elements, at most a piece, and pads with zeros. Aligned pieces are never partial.
template <bool kAligned, Reuse kReuse>
__device__ void CopyPiece(Shared to, const std::byte* from, int count) {
  if constexpr (kAligned) {
    CopyAsync<kReuse>(to, from, count > 0);
  } else {
    const auto at = [&](int i) { return LoadElement(from + i * kElementBytes, i < count); };
    At<uint4>(to) = {at(0) | at(1) << 16, at(2) | at(3) << 16, at(4) | at(5) << 16,
                     at(6) | at(7) << 16};
  }
}

// A stage holds one chunk as it lies in memory: [features, depth] if kDepthInner, and otherwise
// [depth, features].
template <bool kDepthInner, bool kAligned>
class WeightRing {
 public:
  __device__ WeightRing(const Arguments& args, const StreamingPlace& place, Shared memory)
      : args_(args) {
    const Divisor& across = kDepthInner ? args.pipeline.depth_pieces : args.pipeline.feature_pieces;
    const auto address = [&](int row, int piece) {
      // Rows of two or four pieces are swizzled by the line of eight that they share.
      const int key = kDepthInner || across.value >= 8 ? row : row % 8 * across.value / 8;
      return Pinned(memory + row * across.value * kPieceBytes + Swizzled(key, piece));
    };

    const int piece = across.Remainder(threadIdx.x);
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      const int row = across.Quotient(threadIdx.x) + i * across.Quotient(blockDim.x);
      const Column column(args, place, kDepthInner ? row : piece * kPieceElements);
      const int depth = place.first_depth + (kDepthInner ? piece * kPieceElements : row);
      to_[i] = address(row, piece);
      from_[i] = Pinned(WeightAt<kDepthInner>(args, column, depth));
      depth_left_[i] = Pinned(column.index < args.n ? args.k - depth : 0);
      columns_left_ = args.n - column.index;
    }

    const int lane = place.lane;
#pragma unroll
    for (int step = 0; step < kMmaSteps; ++step) {
      const int depth = place.slice * kWarpDepth + step * kMmaDepth + lane / 16 * 8;
      const int feature = place.tile * kTileFeatures + (lane & 8);
      fragments_[step] = kDepthInner ? address(feature + lane % 8, depth / kPieceElements)
                                     : address(depth + lane % 8, feature / kPieceElements);
    }
  }

  __device__ void Fill(int stage, int chunk) const {
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      CopyPiece<kAligned, Reuse::kOnce>(to_[i] + Offset(stage), From(i, chunk), Count(i, chunk));
    }
  }

  __device__ void Prefetch(int chunk) const {
    if (threadIdx.x % kLinePieces != 0) return;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      if (Count(i, chunk) > 0) PrefetchToL2(From(i, chunk));
    }
  }

  __device__ uint4 Fragment(int stage, int step) const {
    return LoadFragments<!kDepthInner>(fragments_[step] + Offset(stage));
  }

 private:
  // That each thread copies of a chunk.
  static constexpr int kPieces = kTileFeatures * kWarpPieces / kWarpSize;
  static constexpr int kLinePieces = 128 / kPieceBytes;

  __device__ static int Offset(int stage) { return stage * blockDim.x * (kPieces * kPieceBytes); }
  __device__ const std::byte* From(int i, int chunk) const {
    const uint64_t depth = chunk * args_.pipeline.chunk_depth;
    return from_[i] + depth * (kDepthInner ? kElementBytes : args_.b.pitch);
  }
  // The elements of the matrix from there to the end of the row.
  __device__ int Count(int i, int chunk) const {
    const int depth = chunk * args_.pipeline.chunk_depth;
    if (depth >= depth_left_[i]) return 0;
    return kAligned ? kPieceElements : kDepthInner ? depth_left_[i] - depth : columns_left_;
  }

  const Arguments& args_;
  const std::byte* from_[kPieces];
  Shared to_[kPieces];
  int depth_left_[kPieces];
  int columns_left_;
  Shared fragments_[kMmaSteps];
};

// One row for each token, with the stages side by side.
template <bool kAligned, int kGroups>
class TokenRing {
 public:
  __device__ TokenRing(const Arguments& args, const StreamingPlace& place, Shared memory)
      : args_(args), pipeline_(args.pipeline) {
    const auto address = [&](int row, int piece) {
      return Pinned(memory + pipeline_.tokens_offset + row * pipeline_.token_pitch +
                    Swizzled(row, piece));
    };
    const int row = pipeline_.depth_pieces.Quotient(threadIdx.x);
    const int piece = pipeline_.depth_pieces.Remainder(threadIdx.x);
    const int depth = place.first_depth + piece * kPieceElements;
    to_ = address(row, piece);
    from_ = Pinned(TokenAt(args, place, row, depth));
    depth_left_ = Pinned(args.k - depth);
    rows_left_ = Pinned(place.tokens - row);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      // Lanes past the last token repeat it, and their sums go unused.
      const int token = min(group * kGroupTokens + place.lane % 8, place.tokens - 1);
      fragments_[group] = address(token, place.slice * kWarpPieces + place.lane / 8);
    }
  }

  // Copies `count` chunks to as many stages.
  __device__ void Fill(int stage, int chunk, int count) const {
    const uint32_t first_depth = chunk * pipeline_.chunk_depth;
    const std::byte* from = from_ + first_depth * kElementBytes;
    Shared to = to_ + Offset(stage);
    const int rows_apart = pipeline_.feature_quads.value;  // The threads over the pieces of a row.
#pragma unroll 1
    for (int row = 0; row < rows_left_; row += rows_apart) {
      uint32_t depth = 0;
#pragma unroll 1
      do {
        CopyPiece<kAligned, Reuse::kOften>(to + depth * kElementBytes, from + depth * kElementBytes,
                                           depth_left_ - first_depth - depth);
        depth += pipeline_.chunk_depth;
      } while (depth < count * pipeline_.chunk_depth);
      // A thread's rows are a multiple of four apart, which changes one bit of the swizzle at most.
      to = (to + rows_apart * pipeline_.token_pitch) ^ Swizzled(rows_apart & 4, 0);
      from += rows_apart * args_.a.pitch;
    }
  }

  // The fragments of an even step and the next.
  __device__ uint4 Fragments(int stage, int group, int step) const {
    const Shared row = fragments_[group] ^ (step * kMmaDepth * kElementBytes);
    return LoadFragments<false>(row + Offset(stage));
  }

 private:
  __device__ int Offset(int stage) const { return stage * pipeline_.chunk_depth * kElementBytes; }

  const Arguments& args_;
  const Pipeline& pipeline_;
  const std::byte* from_;
  Shared to_;
  int depth_left_;
  int rows_left_;
  Shared fragments_[kGroups];
};

}  // namespace byoblas::kernels::matmul
