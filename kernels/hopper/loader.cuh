// Fills the ring with TMA. One thread loads each factor.
#pragma once

#include <cstdint>

#include "kernels/common/pdl.cuh"
#include "kernels/common/tma.cuh"
#include "kernels/hopper/place.cuh"
#include "kernels/hopper/ring.cuh"

namespace byoblas::kernels::hopper {

// By one thread, which loads `left` stages from `box` on. The tensor cores can take a small chunk
// in 130 cycles, so the loop has room for no more than 25 instructions.
__device__ inline void LoadStages(const Feed& feed, Shared memory, const TensorMap* maps, int3 box,
                                  uint64_t policy, int left) {
  if (!feed.reads_early) GriddepcontrolWait();
  const auto load_lap = [&](auto await) {
    Stage stage(memory, feed);
    const int end = max(left - feed.stages, 0);
#pragma unroll 1
    do {
      await(stage);
      ArriveAndExpect(stage.full(), feed.bytes);
      Shared to = stage.data();
      const int end_column = box.x + feed.columns;
#pragma unroll 1
      do {
        CopyBox(to, maps[0], box, stage.full(), policy);
        if (feed.up_offset != 0) CopyBox(to + feed.up_offset, maps[1], box, stage.full(), policy);
        to += feed.box_bytes;
        box.x += kBoxColumns;
      } while (box.x != end_column);
      box.x += feed.stage_columns - feed.columns;
      box.y += feed.stage_rows;
      stage.Advance(feed);
      if (left <= feed.trigger_lead) GriddepcontrolLaunchDependents();
    } while (--left != end);
  };
  load_lap([](const Stage& /*stage*/) {});
#pragma unroll 1
  for (uint32_t parity = 0; left > 0; parity ^= 1) {
    load_lap([&](const Stage& stage) { AwaitPhase(stage.empty(), parity); });
  }
}

// By a whole warp. `corner` is that of the block's first box if k were not split.
__device__ inline void LoadFactor(const Blocking& blocking, const Place& place, const Feed& feed,
                                  Shared memory, const TensorMap* maps, int2 corner) {
  if (ElectOne()) {
    PrefetchMap(maps[0]);
    if (feed.up_offset != 0) PrefetchMap(maps[1]);
  }
  const int first = place.first_chunk * feed.stages_per_chunk;
  const int3 box = {corner.x + first * feed.stage_columns, corner.y + first * feed.stage_rows,
                    place.layer * feed.batch_step};
  const uint64_t policy = CachePolicy(feed.reads_once ? Reuse::kOnce : Reuse::kOften);
  MeetAtStart(blocking);
  if (ElectOne()) LoadStages(feed, memory, maps, box, policy, place.chunks * feed.stages_per_chunk);
  __syncwarp();
  if (blocking.split > 1) AwaitCluster();
}

// `loader` counts the loading warps.
template <bool kKMajor>
__device__ void Load(const Arguments& args, Shared memory, int loader) {
  const Place place(args.blocking);
  if (loader == 0) {
    LoadFactor(args.blocking, place, args.weight_feed, memory, &args.weight_maps[place.product],
               kKMajor ? int2{0, place.first_n} : int2{place.first_n, 0});
  } else {
    LoadFactor(args.blocking, place, args.input_feed, memory, &args.input_map, {0, place.first_m});
  }
}

// By the threads of a warpgroup. Asks L2 for its first weights, which is safe while they may still
// be written, and need not wait for TMA to fetch its tensor map.
template <bool kKMajor>
__device__ void PrefetchWeights(const Arguments& args, const Place& place, int warpgroup) {
  const Blocking& blocking = args.blocking;
  const auto [index, first_n] = WarpgroupWeights(blocking, place, warpgroup);
  const auto& [matrix, rows, columns] = args.weights[index];
  const int line = threadIdx.x % kWarpgroupThreads / 2;
  const int slabs = min(args.prefetch_slabs, place.chunks * blocking.lines);
  if (line >= blocking.warpgroup_n) return;
#pragma unroll 1
  for (int slab = threadIdx.x % 2; slab < slabs; slab += 2) {
    const int k = (place.first_chunk * blocking.lines + slab) * kSlabK;
    const int row = line + (kKMajor ? first_n : k);
    const int column = kKMajor ? k : first_n;
    if (row >= rows || column >= columns) return;
    PrefetchToL2(matrix.data + place.layer * matrix.batch_stride + row * matrix.pitch +
                 column * kElementBytes);
  }
}

}  // namespace byoblas::kernels::hopper
