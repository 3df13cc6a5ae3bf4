#include "kernels/hopper/search.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/hopper/estimate.h"

namespace byoblas::kernels::hopper {
namespace {

using runtime::DeviceInfo;

constexpr std::array kSplits = {1, 2, 3, 4, 6, 8};
constexpr std::array kDepths = {4, 2, 1};

// WithRing for quantised weights. Decoding takes so long that a few chunks of codes are ahead by
// more than the time of a load.
std::optional<Tiling> WithCodeRing(const Problem& problem, Tiling tiling, const DeviceInfo& device,
                                   int blocks) {
  constexpr int kChunkSlabs = kCodeChunkK / kSlabK;
  const int chunks = CeilDiv(CeilDiv(problem.k, kCodeChunkK), tiling.split * tiling.spread);
  for (const int code_stages : {3, 2}) {
    tiling.code_stages = std::min(chunks, code_stages);
    tiling.stages =
        std::min({chunks * kChunkSlabs, 8, StagesThatFit(problem, tiling, device, blocks)});
    if (tiling.stages >= kChunkSlabs && CanRun(problem, tiling, device)) return tiling;
  }
  return std::nullopt;
}

// The tiling with as many stages of this depth as leave room for `blocks` on a multiprocessor.
// Nothing if those are fewer than `least_stages`, and do not hold all of a block's k either.
std::optional<Tiling> WithRing(const Problem& problem, Tiling tiling, const DeviceInfo& device,
                               int depth, int blocks, int least_stages) {
  if (problem.decodes())
    return depth == 1 ? WithCodeRing(problem, tiling, device, blocks) : std::nullopt;
  if (depth > 1 && (depth / 2) * kSlabK * tiling.split * tiling.spread >= problem.k) {
    return std::nullopt;
  }
  tiling.depth = depth;
  const int chunks = CeilDiv(CeilDiv(problem.k, depth * kSlabK), tiling.split * tiling.spread);
  tiling.stages = std::min(chunks, StagesThatFit(problem, tiling, device, blocks));
  if (tiling.stages < std::min(chunks, least_stages) || !CanRun(problem, tiling, device)) {
    return std::nullopt;
  }
  return tiling;
}

// The sizes along n that are worth trying with the rest of the tiling: those which fill the card
// once or twice, and whole warpgroups.
void ForEachBlockN(const Problem& problem, Tiling tiling, const DeviceInfo& device,
                   const auto& visit) {
  const int64_t columns = problem.weight_columns();
  const int64_t others =
      int64_t{problem.batch} * CeilDiv(problem.m, tiling.block_m) * tiling.split * tiling.spread;
  const auto filling = [&](int blocks) {
    const int64_t tiles = std::max<int64_t>(blocks / others, 1);
    const int size = static_cast<int>(std::min<int64_t>((columns + tiles - 1) / tiles, kMaxBlockN));
    const int unit = problem.k_major ? kSwizzleLines : kWarpgroupN;
    return RoundUp(size, WarpgroupsFor(problem, size) * unit);
  };
  const int multiprocessors = device.MultiprocessorsFor(tiling.split);
  const int once = filling(multiprocessors);
  const int whole = WarpgroupsFor(problem, once) * kWarpgroupN;
  std::array sizes = {once, whole, filling(2 * multiprocessors), once, once};
  if (once > 2 * kWarpgroupN) {
    sizes = {once, whole, sizes[2], (problem.decodes() ? 3 : 1) * kWarpgroupN, 2 * kWarpgroupN};
  }
  for (const auto* size = sizes.begin(); size != sizes.end(); ++size) {
    tiling.block_n = *size;
    // Split-K can only serve to fill the card.
    const bool overflows = tiling.split * tiling.spread > 1 &&
                           others * ((columns + *size - 1) / *size) > int64_t{2} * multiprocessors;
    if (!overflows && std::find(sizes.cbegin(), size, *size) == size) visit(tiling);
  }
}

// Visits tilings that lack only their rings.
void ForEachDivision(const Problem& problem, const DeviceInfo& device, const auto& visit) {
  const int slabs = CeilDiv(problem.k, kSlabK);
  int previous = 0;
  for (const int width : WidthsFor(problem)) {
    // Rows are shared out evenly. Many narrow blocks would each read all the weights.
    const int m_tiles = CeilDiv(problem.m, width);
    const int block_m = RoundUp(CeilDiv(problem.m, m_tiles), kGroupRows);
    if (std::exchange(previous, block_m) == block_m || (m_tiles > 16 && width < 128)) continue;
    for (const int split : kSplits) {
      if (split > std::min(slabs, device.max_cluster)) break;
      ForEachBlockN(problem, {.block_m = block_m, .split = split}, device, visit);
    }
    // Only an output too small to give every cluster of eight a tile needs more parts than that.
    const int64_t tiles = m_tiles * ((problem.weight_columns() + 127) / 128);
    if (!problem.is_one_gemm() || slabs < 32 || tiles * 8 >= device.multiprocessors) continue;
    for (const int split : {1, 2, 4}) {
      for (int spread = 8; spread <= 32 && split <= device.max_cluster; spread *= 2) {
        ForEachBlockN(problem, {.block_m = block_m, .split = split, .spread = spread}, device,
                      visit);
      }
    }
  }
}

// Rates each division with its likeliest ring, and then the best few with every ring. The fastest
// comes first.
std::vector<Rated> Search(const Problem& problem, const DeviceInfo& device, size_t finalists) {
  std::vector<Rated> rated;
  const auto rate = [&](const std::optional<Tiling>& tiling) {
    if (tiling) rated.push_back({*tiling, EstimateSeconds(problem, *tiling, device)});
    return tiling.has_value();
  };
  ForEachDivision(problem, device, [&](const Tiling& division) {
    const int blocks = Shape(problem, division).blocks() > device.multiprocessors ? 2 : 1;
    const auto with_depth = [&](int depth) {
      return rate(WithRing(problem, division, device, depth, blocks, depth > 1 ? 5 - blocks : 3));
    };
    if (std::ranges::none_of(kDepths, with_depth)) {
      rate(WithRing(problem, division, device, 1, 1, 3));
    }
  });
  finalists = std::min(finalists, rated.size());
  std::ranges::partial_sort(rated, rated.begin() + static_cast<ptrdiff_t>(finalists), {},
                            &Rated::seconds);
  rated.resize(finalists);
  for (size_t i = 0; i < finalists; ++i) {
    for (const int depth : kDepths) {
      for (const int blocks : {1, 2}) {
        const auto tiling = WithRing(problem, rated[i].tiling, device, depth, blocks, 3);
        if (std::ranges::count(rated, tiling, &Rated::tiling) == 0) rate(tiling);
      }
    }
  }
  std::ranges::stable_sort(rated, {}, &Rated::seconds);
  return rated;
}

}  // namespace

std::optional<Rated> DefaultTiling(const Problem& problem, const DeviceInfo& device) {
  const std::vector<Rated> rated = Search(problem, device, 3);
  return rated.empty() ? std::nullopt : std::optional(rated.front());
}

std::vector<Tiling> PlausibleTilings(const Problem& problem, const DeviceInfo& device) {
  // An estimate is seldom off by more than a tenth.
  constexpr double kMostRatio = 1.25;
  constexpr size_t kMost = 32;
  const std::optional<Rated> usual = DefaultTiling(problem, device);
  if (!usual) return {};
  std::vector<Tiling> tilings = {usual->tiling};
  for (const auto& [tiling, seconds] : Search(problem, device, kMost / 2)) {
    if (tilings.size() == kMost || seconds > kMostRatio * usual->seconds) break;
    if (tiling != usual->tiling) tilings.push_back(tiling);
  }
  return tilings;
}

}  // namespace byoblas::kernels::hopper
