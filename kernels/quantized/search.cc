// Times are in microseconds here. The constants were fitted on an H200, as docs/kernels.md tells.
#include "kernels/quantized/search.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "kernels/common/limits.h"

namespace byoblas::kernels::quantized {
namespace {

using runtime::DeviceInfo;

// For eight warps to multiply a unit each.
double UnitTime(const Problem& problem) {
  const double second_rows = problem.m > kHalfRows ? 0.61 / BitsOf(problem.coding.codes) : 0;
  const int group = RegularGroupOf(problem);
  if (group > kRunK) return 0.30 + second_rows;
  if (group > 0) return (problem.coding.has_zeros ? 0.455 : 0.356) + second_rows;
  return (BitsOf(problem.coding.codes) == 4 ? 0.53 : 0.235) + second_rows;
}

// Only the kernels for up to eight rows leave registers for a second block.
int BlocksAtOnce(const Problem& problem, const Tiling& tiling, const Layout& layout,
                 const DeviceInfo& device) {
  const bool two_fit =
      std::cmp_less_equal(2 * layout.shared_bytes + kReservedBytes, device.shared_memory_bytes);
  return two_fit && 2 * tiling.warps <= MaxWarps(problem.m) ? 2 : 1;
}

double EstimateSeconds(const Problem& problem, const Tiling& tiling, const Layout& layout,
                       const DeviceInfo& device) {
  const int blocks = CeilDiv(layout.blocks, device.multiprocessors);
  const int at_once = BlocksAtOnce(problem, tiling, layout, device);
  const double waves = CeilDiv(blocks, at_once);
  const int busy_warps = std::min(blocks, at_once) * std::min(problem.chunks(), tiling.warps);

  // The loop has three limits, and suffers from each as it comes near.
  const double input = 0.029 + 0.106 * problem.m / BitsOf(problem.coding.codes) +
                       (layout.args.input_ring.wraps ? 0.066 : 0);
  const double work = waves * layout.rounds * (tiling.tiles * UnitTime(problem) + input) *
                      std::max(1.0, 0.2 * busy_warps);
  const double bytes = 2.0 * kHalfRows * problem.tiles() *
                       (problem.row_bytes() + problem.groups() * problem.coding.scale_bytes);
  const double memory =
      device.bytes_per_second > 0 ? 1e6 * bytes / (0.905 * device.bytes_per_second) : 0;
  const double latency = 1.11 * waves * (layout.rounds - tiling.input_stages) / tiling.input_stages;
  const double loop =
      std::pow(std::pow(work, 6) + std::pow(memory, 6) + std::pow(latency, 6), 1.0 / 6);

  // A block starts beside one of the previous kernel if there is room for both.
  const double exposed = !problem.chained || at_once == 1 ? 0.98 : blocks > 1 ? 0.43 : 0;
  const double norm = problem.normalizes ? 0.19 + 1.12e-4 * problem.m * problem.k : 0;
  return 1e-6 * (1.69 + exposed + 2.61 * (waves - 1) + 0.122 * tiling.input_stages + loop + norm);
}

std::vector<Rated> TilingsOf(const Problem& problem, const DeviceInfo& device, int least_warps,
                             int most_warps) {
  std::vector<Rated> rated;
  const auto rate = [&](const Tiling& tiling) {
    const Layout layout(problem, tiling);
    if (std::cmp_greater(layout.shared_bytes, device.shared_memory_bytes) ||
        tiling.input_stages > layout.rounds ||
        (problem.normalizes && layout.args.input_ring.wraps) ||
        std::ranges::count(rated, tiling, &Rated::tiling) > 0) {
      return;
    }
    rated.push_back({tiling, EstimateSeconds(problem, tiling, layout, device)});
  };
  // Each multiprocessor gets one block, or two, and so on for as long as none has fitted.
  for (int blocks = 1, tiles = kMaxTiles; tiles > 1 && (blocks <= 4 || rated.empty());
       blocks *= 2) {
    tiles = std::min(CeilDiv(CeilDiv(problem.tiles(), blocks), device.multiprocessors), kMaxTiles);
    for (int warps = least_warps; warps <= most_warps; warps *= 2) {
      for (const int stages : {CeilDiv(problem.chunks(), warps), 4, 2, 1})
        rate({tiles, warps, stages});
    }
  }
  std::ranges::stable_sort(rated, {}, &Rated::seconds);
  return rated;
}

}  // namespace

std::vector<Rated> PlausibleTilings(const Problem& problem, const DeviceInfo& device) {
  std::vector<Rated> rated = TilingsOf(problem, device, 2 * kFewWarps, MaxWarps(problem.m));
  // The estimates were not fitted to so few warps, so these come last whatever they promise.
  if (!problem.normalizes) {
    std::ranges::copy(TilingsOf(problem, device, kFewWarps, kFewWarps), std::back_inserter(rated));
  }
  return rated;
}

}  // namespace byoblas::kernels::quantized
