#include "kernels/small_batch/rules.h"

#include <algorithm>
#include <bit>

#include "kernels/common/limits.h"

namespace byoblas::kernels::small_batch {
namespace {

using runtime::DeviceInfo;

constexpr int kMaxBlockM = 2 * kGroupM;
constexpr int kMaxTiles = 8;

// What the card reads from L2 in the time by which our launch is cheaper than the vendor's.
constexpr double kLaunchBytes = 10e6;

int BlockMOf(const Problem& problem) { return std::min(problem.m, kMaxBlockM); }

int64_t BlocksOf(const Problem& problem, const Tiling& tiling) {
  return ScheduleOf(problem, tiling).blocks();
}

// The tiles of the whole problem, each of which reads its weights anew.
int64_t TilesOf(const Problem& problem) {
  return BlocksOf(problem, {.family = Family::kResident, .block_m = kMaxBlockM, .tiles = 1});
}

// The weights that all blocks read. A block with a short k takes as long as one with a whole step.
double TrafficOf(const Problem& problem) {
  return static_cast<double>(TilesOf(problem)) * kTileN * std::max(problem.k, kStepK) *
         kElementBytes;
}

// Whether the cost is the launch, or else one pass over the weights, and not arithmetic.
bool SuitsUs(const Problem& problem, double launches) {
  return TrafficOf(problem) <= launches * kLaunchBytes ||
         (problem.m <= kMaxBlockM && problem.k >= 2 * kStepK);
}

// A resident tiling with the smallest split-K factor that covers k.
Tiling Resident(const Problem& problem, int block_m, int tiles, int steps, bool early_trigger) {
  const auto split = std::bit_ceil(static_cast<unsigned>(CeilDiv(problem.k, steps * kStepK)));
  return {.family = Family::kResident,
          .block_m = block_m,
          .tiles = tiles,
          .split = static_cast<int>(split),
          .early_trigger = early_trigger,
          .steps = steps};
}

// A streaming tiling with as many stages as leave room for a second block. Nothing if those are too
// few to keep the memory bus busy.
std::optional<Tiling> Streaming(const Problem& problem, const DeviceInfo& device, int tiles,
                                int slices, int split) {
  Tiling tiling = {.block_m = BlockMOf(problem), .tiles = tiles, .split = split, .slices = slices};
  const int chunks = CeilDiv(problem.k, slices * kWarpK * split);
  const int most = std::clamp(chunks, 2, kMaxStages);
  for (tiling.stages = most; tiling.stages >= std::min(most, slices > 1 ? 3 : 2); --tiling.stages) {
    if (!CanRun(problem, tiling, device)) continue;
    const size_t bytes = ScheduleOf(problem, tiling).launch.shared_bytes;
    if (2 * bytes + kReservedBytes <= device.shared_memory_bytes) return tiling;
  }
  return std::nullopt;
}

// A resident tiling, if the weights fit in the registers of blocks that all run at once.
std::optional<Tiling> DefaultResident(const Problem& problem, const DeviceInfo& device) {
  // Weights that are not stable are loaded after griddepcontrol.wait. If there are many, the
  // streaming kernel's loads of whole lines bring them from L2 sooner.
  const double most_late_bytes = kLaunchBytes / (problem.k_major ? 2 : 4);
  if (!problem.stable && !problem.norm && TrafficOf(problem) > most_late_bytes) return std::nullopt;

  // A short kernel ends before a successor that starts after its wait could fetch its weights.
  const bool one_group = problem.m <= kGroupM;
  const bool early_trigger = problem.stable && !problem.settles && (one_group || !problem.norm);
  for (const int tiles : {1, 2}) {
    // With stable weights and a small m, more blocks only leave less room for later kernels.
    if (tiles == 1 && problem.stable && one_group) continue;
    const Tiling three =
        Resident(problem, BlockMOf(problem), tiles, 3, early_trigger && tiles == 2);
    const Tiling four = Resident(problem, BlockMOf(problem), tiles, 4, three.early_trigger);
    const Tiling& tiling = four.split < three.split ? four : three;
    if (CanRun(problem, tiling, device) &&
        BlocksOf(problem, tiling) <= int64_t{tiles} * device.multiprocessors) {
      return tiling;
    }
  }
  return std::nullopt;
}

// The tiles of a block that spread `all_tiles` most evenly, two blocks or one to a multiprocessor.
int EvenTiles(const Problem& problem, const DeviceInfo& device, int64_t all_tiles) {
  const auto each = (all_tiles + device.multiprocessors - 1) / device.multiprocessors;
  const int half = static_cast<int>(std::min<int64_t>((each + 1) / 2, kMaxTiles));
  // A row of [k, n] weights should be a whole line.
  if (!problem.k_major) return CeilDiv(half, 4) * 4;
  const int tiles = each % 2 == 1 && each <= 5 ? static_cast<int>(each) : half;
  // A block should not read as much of the input as of the weights.
  return std::max(tiles, problem.m > kGroupM ? 2 : 1);
}

// Fills the card once with a split-K factor of 2, and then takes the longest chunks.
std::optional<Tiling> DefaultStreaming(const Problem& problem, const DeviceInfo& device) {
  const int64_t all_tiles = TilesOf(problem);
  const auto can_split = [&](int split, int least_k) {
    return split <= MaxSplitOf(device) && problem.k / split >= least_k;
  };
  int split = can_split(2, 1024) ? 2 : 1;
  int tiles = EvenTiles(problem, device, split * all_tiles);
  if (tiles == kMaxTiles) {
    // So large an n fills the card without split-K.
    split = 1;
    if (problem.k_major) tiles = EvenTiles(problem, device, all_tiles);
  } else if (problem.k_major && problem.m > kGroupM && all_tiles <= device.multiprocessors &&
             problem.k > 2048 && kMaxSplit <= MaxSplitOf(device)) {
    // With a small n and a large k, wide blocks in large clusters read the input less often.
    split = kMaxSplit;
    tiles =
        std::clamp(static_cast<int>(split * all_tiles) / (device.multiprocessors * 3 / 4), 2, 5);
  }
  while (split * all_tiles / tiles < device.multiprocessors * 3 / 5 && can_split(2 * split, 256)) {
    split *= 2;
  }
  for (int slices = 8; slices >= 1; slices /= 2) {
    if (slices > 1 && 2 * slices * kWarpK * split > problem.k) continue;
    if (const auto tiling = Streaming(problem, device, tiles, slices, split)) return tiling;
  }
  return std::nullopt;
}

void AddResident(const Problem& problem, const DeviceInfo& device, std::vector<Tiling>& tilings) {
  for (const int block_m : {BlockMOf(problem), std::min(problem.m, kGroupM)}) {
    for (const int tiles : {1, 2}) {
      for (const int steps : {3, 4}) {
        for (const bool early_trigger : {false, true}) {
          const Tiling tiling = Resident(problem, block_m, tiles, steps, early_trigger);
          if (CanRun(problem, tiling, device) &&
              BlocksOf(problem, tiling) <= 3 * device.multiprocessors) {
            tilings.push_back(tiling);
          }
        }
      }
    }
  }
}

void AddStreaming(const Problem& problem, const DeviceInfo& device, std::vector<Tiling>& tilings) {
  for (int tiles = 1; tiles <= kMaxTiles; ++tiles) {
    for (int split = 1; split <= MaxSplitOf(device); split *= 2) {
      for (int slices = 1; slices <= 8; slices *= 2) {
        const auto tiling = Streaming(problem, device, tiles, slices, split);
        if (!tiling || tiles * slices < 8 || slices * kWarpK * split > problem.k) continue;
        // Split-K, or an odd number of tiles, can only serve to fill the card once.
        const int64_t blocks = BlocksOf(problem, *tiling);
        const bool fills_card = blocks >= device.multiprocessors * 3 / 5;
        const bool may_overflow = split == 1 && std::has_single_bit(static_cast<unsigned>(tiles));
        if (fills_card && (blocks <= 2 * device.multiprocessors || may_overflow)) {
          tilings.push_back(*tiling);
        }
      }
    }
  }
}

}  // namespace

std::optional<Tiling> DefaultTiling(const Problem& problem, const DeviceInfo& device) {
  if (!SuitsUs(problem, 1)) return std::nullopt;
  // Every block repeats the norm, which for two groups takes longer than a kernel of its own.
  if (problem.norm && problem.m > kGroupM) return std::nullopt;
  // The vendor streams [k, n] weights better, unless we can start early or m is small.
  if (!problem.k_major && problem.aligned && !problem.stable && problem.m > kGroupM &&
      TrafficOf(problem) > kLaunchBytes) {
    return std::nullopt;
  }
  const std::optional<Tiling> resident = DefaultResident(problem, device);
  return resident ? resident : DefaultStreaming(problem, device);
}

// The constants are microseconds and megabytes. docs/kernels.md says how they were found.
double EstimateSeconds(const Problem& problem, const Tiling& tiling, const DeviceInfo& device) {
  const auto when = [](bool condition, double time) { return condition ? time : 0; };
  const double traffic = TrafficOf(problem);
  if (tiling.family == Family::kStreaming) {
    // Its times scatter more than those of the kernels that it is compared with, so these are high.
    const double late = when(!problem.stable, 1.3e-4 * problem.k + when(!problem.k_major, 1.1));
    return 1e-6 * (3 + late + when(!problem.aligned, 1.7)) +
           (problem.aligned ? 1.25 : 3.3) * traffic / device.bytes_per_second;
  }
  const double megabytes = traffic / 1e6;
  const bool wide = tiling.tiles > 1;
  const bool two_groups = problem.m > kGroupM;
  const double early = 1.03 + when(tiling.split > 1, 0.08) + when(two_groups, 0.29) +
                       megabytes * (0.16 + when(wide, 0.08));
  const double late = 0.97 + when(tiling.split > 1, 0.24) + when(two_groups, 0.14) +
                      when(!problem.k_major, 0.38) + 0.68 * std::min(problem.k, 1024) / 1024 +
                      megabytes * (0.19 + when(wide, 0.2));
  return 1e-6 * ((problem.stable ? early : late) + when(problem.norm, 0.3));
}

bool IsMeasured(const DeviceInfo& device) { return device.architecture == 90; }

bool IsLaunchBound(const Problem& problem, const Tiling& tiling, const DeviceInfo& device) {
  // No kernel of the vendor's ends sooner than kLaunchSeconds. In that time the card must be able
  // to read all the weights from its memory, and one multiprocessor those of its block. However
  // fast the memory is rated, a kernel that has not been tuned for it is trusted with little.
  constexpr double kLaunchSeconds = 2e-6;
  constexpr double kBlockBytes = 96 << 10;
  constexpr double kTrustedBytes = 3e6;
  return TrafficOf(problem) <=
         std::min({kLaunchSeconds * device.bytes_per_second, kTrustedBytes,
                   kBlockBytes * static_cast<double>(BlocksOf(problem, tiling))});
}

std::vector<Tiling> PlausibleTilings(const Problem& problem, const DeviceInfo& device) {
  std::vector<Tiling> all;
  if (const auto tiling = DefaultTiling(problem, device)) all.push_back(*tiling);
  if (SuitsUs(problem, 2)) {
    AddResident(problem, device, all);
    AddStreaming(problem, device, all);
  }
  std::vector<Tiling> distinct;
  for (const Tiling& tiling : all) {
    if (std::ranges::find(distinct, tiling) == distinct.end()) distinct.push_back(tiling);
  }
  return distinct;
}

}  // namespace byoblas::kernels::small_batch
