// How a matmul is cut into blocks, and the launch that follows from that.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "kernels/hopper/arguments.h"
#include "kernels/hopper/problem.h"
#include "runtime/device/device.h"

namespace byoblas::kernels::hopper {

// The most along m that the blocks of each kernel take.
inline constexpr std::array kWidths = {8, 16, 32, 48, 64, 96, 128, 160, 192, 256};
inline constexpr std::array kDecodingWidths = {16, 32, 64, 96, 128, 192};
inline constexpr int kMaxBlockN = MaxWarpgroups(0) * kWarpgroupN;

struct Tiling {
  int block_m = 0;  // A multiple of 8.
  int block_n = 0;  // Columns of weights, which are twice those of the output if gated.
  int depth = 1;    // The slabs in a stage.
  int stages = 0;
  int split = 1;   // The parts of k within a cluster.
  int spread = 1;  // The clusters that share k, whose sums a second kernel adds up.
  // Of quantised weights, a chunk each. The other stages then hold a slab of the input alone.
  int code_stages = 0;

  bool operator==(const Tiling&) const = default;
};

// What follows from a tiling for one problem.
struct Shape {
  Shape(const Problem& problem, const Tiling& tiling);

  [[nodiscard]] int64_t blocks() const { return int64_t{grid[0]} * grid[1] * grid[2]; }

  int width;  // The kernel's; 0 if none is wide enough.
  int warpgroups;
  int threads;
  int chunk_k;
  int chunks;  // In the whole of k.
  int stage_bytes;
  int code_stage_bytes;
  int sum_pitch;
  int owned_rows;
  int overhang_bytes;  // After the ring.
  int inbox_offset;
  int shared_bytes;
  std::array<int, kMaxProducts> n_tiles;
  std::array<int, 3> grid;
};

[[nodiscard]] std::span<const int> WidthsFor(const Problem& problem);

// The fewest warpgroups that can take this many columns of weights.
[[nodiscard]] int WarpgroupsFor(const Problem& problem, int block_n);

// How many such blocks the shared memory of a multiprocessor holds.
[[nodiscard]] int BlocksThatFit(const Shape& shape, const runtime::DeviceInfo& device);

// The most stages that leave room for this many blocks. It ignores `tiling.stages`.
[[nodiscard]] int StagesThatFit(const Problem& problem, const Tiling& tiling,
                                const runtime::DeviceInfo& device, int blocks);

// Whether there is a kernel for the tiling, and the device can run it on the problem.
[[nodiscard]] bool CanRun(const Problem& problem, const Tiling& tiling,
                          const runtime::DeviceInfo& device);

// The kernel's arguments, except for those that tell of the operands.
[[nodiscard]] Arguments ArgumentsOf(const Problem& problem, const Tiling& tiling);

[[nodiscard]] std::string KernelName(const Problem& problem, const Tiling& tiling, bool bf16);

// For people and tuning files: "byoblas hopper 64x128x64 stages 4 split 2".
[[nodiscard]] std::string Describe(const Tiling& tiling);

// The tiling that Describe gives this name, if there is one.
[[nodiscard]] std::optional<Tiling> TilingNamed(std::string_view name);

}  // namespace byoblas::kernels::hopper
