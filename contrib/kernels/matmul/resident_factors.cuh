// A resident block's weights and tokens, which go straight from global memory to registers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "contrib/kernels/matmul/arguments.h"
#include "contrib/kernels/matmul/instructions.cuh"
#include "contrib/kernels/matmul/operands.cuh"

namespace byoblas::kernels::matmul {

// In each step a warp takes 32 of the depth, and a lane one piece of that. The tensor cores expect
// another order, but any will do that the weights and the tokens share. In a pair of steps a lane's
// pieces are neighbours, so that four lanes ask L2 for a whole line at once.
class ResidentPlace : public Place {
 public:
  __device__ ResidentPlace(const Arguments& args, int steps, int pairs)
      : Place(args), row(lane / 4), pairs_(pairs) {
    const int in_step = (warp * 4 + lane % 4) * kPieceElements;
    spread_ = pairs > 0 ? Pinned(in_step) : 0;
    depth = rank * steps * kStepDepth + in_step + spread_;
  }

  // Of the lane's piece of a step, from its first.
  __device__ int DepthOf(int step) const {
    if (step >= 2 * pairs_) return step * kStepDepth - spread_;
    return step / 2 * 2 * kStepDepth + step % 2 * kPieceElements;
  }

  int row;  // In each eight features or tokens.
  int depth;

 private:
  int pairs_;
  int spread_;
};

template <bool kDepthInner, int kTiles, int kSteps>
class ResidentWeights {
 public:
  __device__ ResidentWeights(const Arguments& args, const ResidentPlace& place)
      : place_(place), pitch_(args.b.pitch) {
#pragma unroll
    for (int row = 0; row < kSources; ++row) {
      const Column column(args, place, Feature(place.row, row));
      from_[row] = Pinned(WeightAt<kDepthInner>(args, column, place.depth));
      depth_left_[row] = Pinned(column.index < args.n ? args.k - place.depth : 0);
    }
  }

  // A lane has two rows of each tile. Where features are adjacent in memory, so are a lane's.
  __device__ static int Feature(int lane_row, int row) {
    return kDepthInner ? lane_row + 8 * row : lane_row * kRows + row;
  }

  __device__ void Prefetch() const {
    ForEachLoad([](int, int, const std::byte* from, bool inside) {
      if (inside) PrefetchToL2(from);
    });
  }

  __device__ void Load() {
    ForEachLoad([&](int step, int i, const std::byte* from, bool inside) {
      loaded_[step][i] = LoadWords<kLoadWords>(from, inside);
    });
  }

  // Goes with the same half of the tokens' piece.
  __device__ uint4 Fragment(int step, int tile, int half) const {
    return {Word(step, 2 * tile, 2 * half), Word(step, 2 * tile + 1, 2 * half),
            Word(step, 2 * tile, 2 * half + 1), Word(step, 2 * tile + 1, 2 * half + 1)};
  }

 private:
  static constexpr int kRows = 2 * kTiles;
  // A load takes a piece of one row, or all the lane's rows at one depth.
  static constexpr int kLoads = kDepthInner ? kRows : kPieceElements;
  static constexpr int kLoadWords = kDepthInner ? 4 : kTiles;
  static constexpr int kSources = kDepthInner ? kRows : 1;

  // Of a row's piece.
  __device__ uint32_t Word(int step, int row, int word) const {
    if constexpr (kDepthInner) {
      return loaded_[step][row].of[word];
    } else {
      return __byte_perm(loaded_[step][2 * word].of[row / 2],
                         loaded_[step][2 * word + 1].of[row / 2], row % 2 == 0 ? 0x5410 : 0x7632);
    }
  }

  template <typename Visit>
  __device__ void ForEachLoad(Visit visit) const {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int depth = place_.DepthOf(step);
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        if constexpr (kDepthInner) {
          visit(step, i, from_[i] + depth * kElementBytes, depth < depth_left_[i]);
        } else {
          visit(step, i, from_[0] + (depth + i) * pitch_, depth < depth_left_[0]);
        }
      }
    }
  }

  ResidentPlace place_;
  int64_t pitch_;
  const std::byte* from_[kSources];
  int depth_left_[kSources];
  Words<kLoadWords> loaded_[kSteps][kLoads];
};

// A lane has one token of each group.
template <int kGroups, int kSteps>
class ResidentTokens {
 public:
  __device__ ResidentTokens(const Arguments& args, const ResidentPlace& place) : place_(place) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int token = group * kGroupTokens + place.row;
      from_[group] = Pinned(TokenAt(args, place, token, place.depth));
      depth_left_[group] = Pinned(token < place.tokens ? args.k - place.depth : 0);
    }
  }

  __device__ int DepthOf(int step) const { return place_.DepthOf(step); }
  // If not, the piece is padding.
  __device__ bool Has(int group, int step) const { return DepthOf(step) < depth_left_[group]; }

  __device__ void Load() {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        pieces[group][step] =
            LoadWords<4>(from_[group] + DepthOf(step) * kElementBytes, Has(group, step));
      }
    }
  }

  Piece pieces[kGroups][kSteps];

 private:
  ResidentPlace place_;
  const std::byte* from_[kGroups];
  int depth_left_[kGroups];
};

}  // namespace byoblas::kernels::matmul
