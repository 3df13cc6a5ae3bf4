// Which part of the work is a block's, and a thread's.
#pragma once

#include "kernels/common/shared_memory.cuh"
#include "kernels/quantized/arguments.h"

namespace byoblas::kernels::quantized {

struct Place {
  __device__ Place(const Arguments& args, Shared memory)
      : memory(memory),
        lane(threadIdx.x % kWarpSize),
        // The shuffle shows the compiler that all lanes agree.
        warp(__shfl_sync(~0u, threadIdx.x / kWarpSize, 0)),
        product((static_cast<int>(blockIdx.x) >= args.shares[1].first_block) +
                (static_cast<int>(blockIdx.x) >= args.shares[2].first_block)) {
    const Share& share = args.shares[product];
    const int block = blockIdx.x - share.first_block;
    const int first_tile = block * share.tiles + min(block, share.longer_blocks);
    tiles = share.tiles + (block < share.longer_blocks);
    first_rows[0] = first_tile * (args.gated ? kHalfRows : 2 * kHalfRows);
    first_rows[1] = first_rows[0] + (args.gated ? 0 : tiles * kHalfRows);
    n = args.epilogues[product].n;
  }

  __device__ const Stored& Half(const Arguments& args, int half) const {
    return args.weights[product + (args.gated ? half : 0)];
  }

  Shared memory;
  int lane;
  int warp;
  int product;
  int tiles;
  int first_rows[2];  // Of each half.
  int n;
};

}  // namespace byoblas::kernels::quantized
