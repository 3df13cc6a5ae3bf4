// Times are in microseconds here, and sizes in megabytes.
#include "kernels/hopper/estimate.h"

#include <algorithm>
#include <cmath>

namespace byoblas::kernels::hopper {
namespace {

using runtime::DeviceInfo;

constexpr double kMegabyte = 1e6;

// How the blocks fall on the multiprocessors.
struct Occupancy {
  double blocks;  // That the busiest runs in all.
  double waves;   // The turns in which it runs them.
};

// As ptxas allots them.
int RegistersOf(const Problem& problem, int width) {
  if (problem.decodes()) return width <= 64 ? 96 : width <= 128 ? 128 : 168;
  return width <= 8 ? 56 : width <= 16 ? 72 : width <= 128 ? 96 : 168;
}

Occupancy OccupancyOf(const Problem& problem, const Tiling& tiling, const Shape& shape,
                      const DeviceInfo& device) {
  // Each quarter of a multiprocessor has 512 registers for each lane.
  const int by_registers =
      512 / RegistersOf(problem, shape.width) * 4 / (shape.threads / kWarpSize);
  const int at_once = std::max(std::min(BlocksThatFit(shape, device), by_registers), 1);
  const auto all = static_cast<double>(shape.blocks());
  const double mean = all / device.MultiprocessorsFor(tiling.split);
  const double most = std::ceil(mean);
  // The last of many waves has the card to itself, and ends sooner.
  Occupancy occupancy = {mean > 2 ? (mean + most) / 2 : most, std::ceil(most / at_once)};
  // Blocks that start beside those of the previous kernel take whatever room there is, and some
  // then share a multiprocessor while others stand idle.
  if (at_once > most && (problem.chained || problem.copies())) {
    const double fill = std::min(all / device.multiprocessors, 1.0);
    occupancy.blocks += (problem.decodes() ? 0.17 : 0.73) * fill * fill;
  }
  return occupancy;
}

// For one slab: by the tensor cores, or else by the multiprocessor's path from L2.
double SlabTime(const Tiling& tiling, const Shape& shape) {
  return std::max(shape.warpgroups * (0.035 + 0.000745 * shape.width),
                  0.000765 * (tiling.block_m + tiling.block_n));
}

double MemoryTime(const Problem& problem, const Shape& shape, const DeviceInfo& device) {
  const double bytes = problem.weight_bytes() + 0.75 * problem.input_bytes();
  // Blocks that share weights drift apart, and do not all find them in L2.
  const double rereads = 1 + 0.143 * std::log2(shape.grid[0]);
  return 1e6 * bytes * rereads / (0.91 * device.bytes_per_second);
}

// The loop over k has four limits, and suffers from each as it comes near.
double LoopTime(const Problem& problem, const Tiling& tiling, const Shape& shape,
                const Occupancy& occupancy, const DeviceInfo& device) {
  const double chunks = CeilDiv(shape.chunks, tiling.split * tiling.spread);
  const double slabs = chunks * tiling.depth;
  const double multiprocessor = occupancy.blocks * slabs * SlabTime(tiling, shape);

  // A block is held up by its own instructions, or by a ring too short for the latency of a load.
  const double block = std::max(chunks * (0.094 + 0.030 * tiling.depth),
                                1.25 * (chunks - tiling.stages) / tiling.stages);
  const double latency = occupancy.waves * block + 1.97 * (occupancy.waves - 1);

  // Requests for one line are merged on the way, and those with different parts of k cannot be.
  const auto lines =
      static_cast<double>(std::min(tiling.block_m, problem.m) +
                          std::min<int64_t>(tiling.block_n, problem.weight_columns()));
  const double requested = static_cast<double>(shape.blocks()) * slabs * lines * kLineBytes;
  const double cache = requested / kMegabyte * (tiling.split > 1 ? 0.082 : 0.055);

  const auto cube = [](double time) { return time * time * time; };
  // The boxes of [k, n] weights take short pieces from many rows.
  return (problem.k_major ? 1 : 1.04) *
         std::cbrt(cube(multiprocessor) + cube(latency) + cube(cache) +
                   cube(MemoryTime(problem, shape, device)));
}

// For one warpgroup to decode a slab.
double DecodeTime(Loop loop) {
  switch (loop) {
    case Loop::kCoarsePairs4:
      return 0.108;
    case Loop::kPairs4:
      return 0.119;
    case Loop::kCoarsePairs8:
      return 0.129;
    case Loop::kCoarseE4M3:
    case Loop::kE4M3:
    case Loop::kE5M2:
      return 0.159;
    case Loop::kInteger4:
    case Loop::kInteger8:
    case Loop::kE2M1:
      return 0.211;
  }
  __builtin_unreachable();
}

// LoopTime for quantised weights, where the limits are instructions and memory.
double DecodingLoopTime(const Problem& problem, const Tiling& tiling, const Shape& shape,
                        const Occupancy& occupancy, const DeviceInfo& device) {
  const double slabs =
      CeilDiv(shape.chunks, tiling.split * tiling.spread) * double{kCodeChunkK} / kSlabK;
  const double decode = DecodeTime(problem.loop);
  const double multiprocessor =
      occupancy.blocks * slabs * shape.warpgroups * (decode + 0.00058 * shape.width);
  const double latency = occupancy.waves * slabs * (1.59 * decode + 0.00051 * shape.width) +
                         2.4 * (occupancy.waves - 1);
  const double memory = 1.26 * MemoryTime(problem, shape, device);
  return std::pow(std::pow(multiprocessor, 6) + std::pow(latency, 6) + std::pow(memory, 6),
                  1.0 / 6);
}

// For one block, from its last product to its end.
double FinishTime(const Problem& problem, const Tiling& tiling, const Shape& shape) {
  constexpr double kTile = 128 * 128;
  const double tiles = std::min(tiling.block_m, problem.m) * tiling.block_n / kTile;
  const double transposing = 0.97 * shape.width * shape.warpgroups * kWarpgroupN / kTile;
  const double extras = (problem.activates ? 1.31 : 0) + (problem.whole_quads ? 0 : 2.25);
  const double owned = tiles / tiling.split;
  const double exchanging =
      tiling.split > 1 ? 0.2 + 0.028 * tiling.split + 3.9 * (tiles - owned) : 0;
  return transposing + owned * extras + exchanging;
}

// Of the kernels that go before and after.
double ExtraKernelsTime(const Problem& problem, const Tiling& tiling) {
  double time = 0;
  if (problem.copies()) time += 0.85 + 0.0005 * static_cast<double>(problem.copied_segments());
  if (tiling.spread > 1) {
    time += 0.93 + tiling.spread * (0.024 + 0.91 * 2 * problem.output_bytes() / kMegabyte);
  }
  return time;
}

}  // namespace

double EstimateSeconds(const Problem& problem, const Tiling& tiling, const DeviceInfo& device) {
  const Shape shape(problem, tiling);
  const Occupancy occupancy = OccupancyOf(problem, tiling, shape, device);
  const auto blocks = static_cast<double>(shape.blocks());
  // Blocks that share a multiprocessor mostly finish under each other's loops.
  const double finishing =
      (0.15 * occupancy.blocks + 0.85 * occupancy.waves) * FinishTime(problem, tiling, shape);
  const double written = problem.output_bytes() / kMegabyte;
  const double extras = ExtraKernelsTime(problem, tiling);
  if (problem.decodes()) {
    const double starting = (problem.chained ? 0.85 : 1.7) + 0.005 * blocks;
    return 1e-6 * (starting + DecodingLoopTime(problem, tiling, shape, occupancy, device) +
                   0.94 * finishing + 0.118 * written + extras);
  }
  const double starting = 1 + 0.016 * tiling.stages + 0.00055 * blocks;
  const double last_chunk = 0.93 * tiling.depth * SlabTime(tiling, shape);
  return 1e-6 * (starting + LoopTime(problem, tiling, shape, occupancy, device) + last_chunk +
                 finishing + 0.166 * written + extras);
}

}  // namespace byoblas::kernels::hopper
