// How a matmul is cut into blocks, and the launch that follows from that.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/small_batch/arguments.h"
#include "runtime/device/device.h"

namespace byoblas::kernels::small_batch {

// All that the choice of a tiling depends on.
struct Problem {
  int batch = 1;
  int m = 0;
  int n = 0;
  int k = 0;
  bool k_major = true;   // The weights are stored [n, k], and not [k, n].
  bool aligned = true;   // Every row of the factors is made of aligned 16-byte vectors.
  bool stable = false;   // The weights may be read before griddepcontrol.wait.
  bool settles = false;  // The PDL trigger must come after griddepcontrol.wait.
  bool gated = false;
  bool norm = false;
  bool plain = true;  // There are no scales, and every operand has the factors' type.
  bool bf16 = false;
  // It has a norm and several products. `batch` then counts them, and n is that of the widest.
  bool several = false;
};

enum class Family : uint8_t { kResident, kStreaming };

struct Tiling {
  Family family = Family::kStreaming;
  int block_m = 0;             // A block's extent along m: at most two groups.
  int tiles = 0;               // A block's extent along n, in tiles of kTileN.
  int split = 1;               // The split-K factor, which is the size of the cluster.
  bool early_trigger = false;  // The PDL trigger comes first. Describe calls this "eager".
  int steps = 0;               // Resident only: a block's extent along k, in steps of kStepK.
  int slices = 0;              // Streaming only: the warps that share a tile, and divide k.
  int stages = 0;              // Streaming only: the chunks that the rings hold.

  bool operator==(const Tiling&) const = default;
};

struct Schedule {
  BlockTile block_tile;
  Pipeline pipeline;
  runtime::KernelLaunch launch;  // Lacks its function and arguments.

  [[nodiscard]] int64_t blocks() const {
    return int64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
  }
};

[[nodiscard]] Schedule ScheduleOf(const Problem& problem, const Tiling& tiling);

[[nodiscard]] int MaxSplitOf(const runtime::DeviceInfo& device);

// Whether there is a kernel for the tiling, and the device can run it on the problem.
[[nodiscard]] bool CanRun(const Problem& problem, const Tiling& tiling,
                          const runtime::DeviceInfo& device);

[[nodiscard]] std::string KernelName(const Problem& problem, const Tiling& tiling);

// For people and tuning files: "byoblas resident 16x32x768 split 4".
[[nodiscard]] std::string Describe(const Tiling& tiling);

}  // namespace byoblas::kernels::small_batch
