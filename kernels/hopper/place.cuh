// Which part of the work is a block's.
#pragma once

#include <cstdint>

#include "kernels/common/cluster.cuh"
#include "kernels/hopper/arguments.h"

namespace byoblas::kernels::hopper {

// The grid's axes are m, n and k. Along z, one cluster follows another through the batch, or
// through k if that is spread. m comes first, so that blocks which read the same weights start
// together.
struct Place {
  __device__ explicit Place(const Blocking& blocking)
      : first_m(blockIdx.x * blocking.block_m),
        layer(__umulhi(2 * blockIdx.z, blocking.split_inverse)),
        k_rank(blockIdx.z - layer * blocking.split) {
    const int tile = blockIdx.y;
    const auto [second, third] = blocking.later_tiles;
    product = (tile >= second) + (tile >= third);
    first_n = (tile - (tile >= third ? third : tile >= second ? second : 0)) * blocking.block_n;

    const int part = blocking.spread ? blockIdx.z : k_rank;
    chunks = blocking.chunks + (part < blocking.longer_parts);
    first_chunk = part * blocking.chunks + min(part, blocking.longer_parts);
  }

  int first_m;
  int layer;   // The cluster's index along z.
  int k_rank;  // In the cluster.
  int product;
  int first_n;
  int first_chunk;
  int chunks;
};

// Which weights a warpgroup multiplies. In a gated block, the later ones have the up half.
struct WarpgroupWeights {
  __device__ WarpgroupWeights(const Blocking& blocking, const Place& place, int warpgroup) {
    const int offset = warpgroup * blocking.warpgroup_n;
    const bool is_up = offset >= blocking.block_n;
    index = place.product + is_up;
    first_n = place.first_n + offset - (is_up ? blocking.block_n : 0);
  }

  int index;  // Into Arguments::weights.
  int first_n;
};

// Where all warps first meet, once the barriers in shared memory are ready. Blocks that split k
// need not know that of each other until they exchange their sums, so every warp waits for the
// cluster after its loop. None may wait earlier than the others, because racecheck turns each half
// of the cluster's barrier into a whole one, and the ring would then stand still.
__device__ inline void MeetAtStart(const Blocking& blocking) {
  __syncwarp();
  __syncthreads();
  if (blocking.split > 1) ArriveAtCluster();
}

// Without the loading warps, which under racecheck do not exit before the rest of the cluster.
__device__ inline void MeetWarpgroups(const Blocking& blocking) {
  asm volatile("bar.sync 1, %0;" ::"r"(blocking.warpgroups * kWarpgroupThreads) : "memory");
}

}  // namespace byoblas::kernels::hopper
