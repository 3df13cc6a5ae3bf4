// How a product is cut into blocks, and the launch that follows from that.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/quantized/problem.h"

namespace byoblas::kernels::quantized {

inline constexpr int kMaxTiles = 32;

struct Tiling {
  int tiles = 0;  // The most that a block has.
  int warps = 0;
  int input_stages = 0;

  bool operator==(const Tiling&) const = default;
};

// What follows from a tiling for one problem.
struct Layout {
  Layout(const Problem& problem, const Tiling& tiling);

  int blocks = 0;
  int rounds = 0;  // The chunks of the busiest warp.
  int64_t shared_bytes = 0;
  Arguments args;  // Without the operands. Its offsets hold only if shared_bytes is within reason.
};

// The `group` of the Variant that runs the problem.
[[nodiscard]] int RegularGroupOf(const Problem& problem);

[[nodiscard]] std::string KernelName(const Problem& problem);

// For people and tuning files: "byoblas quantized 64 warps 8 stages 2".
[[nodiscard]] std::string Describe(const Tiling& tiling);

}  // namespace byoblas::kernels::quantized
