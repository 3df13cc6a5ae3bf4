#include "kernels/hopper/tiling.h"

#include <algorithm>
#include <locale>
#include <sstream>
#include <utility>

#include "kernels/common/limits.h"

namespace byoblas::kernels::hopper {
namespace {

constexpr int kMaxGridRows = 65535;
constexpr int kMaxBoxSide = 256;
// Of an output whose k is spread, which keeps the sizes of its parts within an int.
constexpr double kMaxSpreadBytes = 1 << 20;

int WidthFor(const Problem& problem, int block_m) {
  const std::span<const int> widths = WidthsFor(problem);
  const auto found = std::ranges::lower_bound(widths, block_m);
  return found != widths.end() ? *found : 0;
}

// What a chunk has of one row of [n, k] weights.
int LinesOf(const Problem& problem, const Shape& shape) {
  return shape.chunk_k * problem.weight_bits / 8 / kLineBytes;
}

int OutputsOf(const Problem& problem, const Tiling& tiling) {
  return tiling.block_n / (problem.gated ? 2 : 1);
}

// Weights that pass through L2 with the lowest priority come 5% sooner. They are not given it if
// many blocks must find them there, or if they are so few that they may well stay until the next
// call.
bool ReadsWeightsOnce(const Problem& problem, const Shape& shape) {
  return problem.weight_bytes() >= 3e6 && shape.grid[0] <= 8 && !problem.copies_weights;
}

// About as much as memory delivers in the time that TMA takes to start.
int PrefetchSlabs(const Problem& problem, const Tiling& tiling, const Shape& shape) {
  if (problem.reads_early || problem.copies_weights || shape.grid[0] > 1) return 0;
  return static_cast<int>(
      std::clamp<int64_t>((8 << 20) / (shape.blocks() * tiling.block_n * kLineBytes), 2, 4));
}

// A box of [n, k] weights is one slab of all the block's columns, or of one half of a gate. A box
// of [k, n] weights is the whole chunk of one warpgroup.
Feed WeightFeed(const Problem& problem, const Tiling& tiling, const Shape& shape) {
  const int halves = problem.gated ? 2 : 1;
  const int lines = LinesOf(problem, shape);
  const int boxes = problem.k_major ? lines : shape.warpgroups / halves;
  const int bytes = tiling.block_n * lines * kLineBytes;
  return {.barriers = problem.decodes() ? kCodeBarriersOffset : 0,
          .stages = problem.decodes() ? tiling.code_stages : tiling.stages,
          .stage_bytes = problem.decodes() ? shape.code_stage_bytes : shape.stage_bytes,
          .bytes = bytes,
          .up_offset = problem.gated ? bytes / 2 : 0,
          .box_bytes = bytes / (halves * boxes),
          .columns = boxes * kBoxColumns,
          .stage_columns = problem.k_major ? lines * kBoxColumns : 0,
          .stage_rows = problem.k_major ? 0 : shape.chunk_k,
          .reads_early = problem.reads_early,
          .reads_once = ReadsWeightsOnce(problem, shape)};
}

// Its loader always waits for the previous kernel, and so is the one that may let the next start.
// That takes about as long as a lap of the ring.
Feed InputFeed(const Tiling& tiling, const Shape& shape, const Feed& weights) {
  return {.offset = weights.bytes * std::max(tiling.code_stages, 1),
          .stages = tiling.stages,
          .stage_bytes = shape.stage_bytes,
          .stages_per_chunk = shape.chunk_k / (tiling.depth * kSlabK),
          .bytes = tiling.block_m * tiling.depth * kLineBytes,
          .box_bytes = tiling.block_m * kLineBytes,
          .columns = tiling.depth * kSlabK,
          .stage_columns = tiling.depth * kSlabK,
          .trigger_lead = tiling.stages};
}

WeightLayout LayoutOf(const Problem& problem, const Feed& feed, int warpgroups) {
  WeightLayout layout = {.slab_bytes = problem.k_major ? feed.box_bytes : kSlabK * kLineBytes};
  const int in_half = warpgroups / (problem.gated ? 2 : 1);
  const int apart = problem.k_major ? feed.box_bytes / in_half : feed.box_bytes;
  for (int i = 0; i < warpgroups; ++i) {
    layout.offsets.at(i) = i / in_half * feed.up_offset + i % in_half * apart;
  }
  return layout;
}

bool HasKernel(const Problem& problem, const Tiling& tiling, const Shape& shape) {
  const int most =
      problem.decodes() ? MaxDecodingWarpgroups(shape.width) : MaxWarpgroups(shape.width);
  const bool has_rings = problem.decodes()
                             ? tiling.depth == 1 && tiling.stages >= 2 && tiling.code_stages > 0 &&
                                   tiling.code_stages <= kMaxStages
                             : tiling.code_stages == 0;
  if (shape.width == 0 || shape.warpgroups > most || !has_rings ||
      tiling.block_n % (shape.warpgroups * kSwizzleLines) != 0) {
    return false;
  }
  return problem.k_major ||
         (tiling.block_n == shape.warpgroups * kWarpgroupN && tiling.depth * kSlabK <= kMaxBoxSide);
}

}  // namespace

std::span<const int> WidthsFor(const Problem& problem) {
  return problem.decodes() ? std::span<const int>(kDecodingWidths) : kWidths;
}

int WarpgroupsFor(const Problem& problem, int block_n) {
  return RoundUp(CeilDiv(block_n, kWarpgroupN), problem.gated ? 2 : 1);
}

Shape::Shape(const Problem& problem, const Tiling& tiling)
    : width(WidthFor(problem, tiling.block_m)),
      warpgroups(WarpgroupsFor(problem, tiling.block_n)),
      threads(warpgroups * kWarpgroupThreads + kLoaderWarps * kWarpSize),
      chunk_k(problem.decodes() ? kCodeChunkK : tiling.depth * kSlabK),
      chunks(CeilDiv(problem.k, chunk_k)),
      stage_bytes((tiling.block_m + (problem.decodes() ? 0 : tiling.block_n)) * tiling.depth *
                  kLineBytes),
      code_stage_bytes(problem.decodes() ? tiling.block_n * chunk_k * problem.weight_bits / 8 : 0),
      // With this pitch, a warp's stores of its sums fall in different banks.
      sum_pitch((RoundUp(tiling.block_n, 16) + 4) * int{sizeof(float)}),
      owned_rows(CeilDiv(std::min(tiling.block_m, problem.m), tiling.split)) {
  // wgmma reads past the last stage if the block is smaller than the instruction.
  overhang_bytes =
      (std::max(width, kWarpgroupN - tiling.block_n / warpgroups) - tiling.block_m) * kLineBytes;
  // Other blocks may fill the inbox while this one still uses its ring.
  inbox_offset = kRingOffset + std::max(tiling.code_stages * code_stage_bytes +
                                            tiling.stages * stage_bytes + overhang_bytes,
                                        width * sum_pitch);
  shared_bytes = inbox_offset + (tiling.split - 1) * owned_rows * sum_pitch;

  int all_n_tiles = 0;
  for (int i = 0; i < kMaxProducts; ++i) {
    all_n_tiles += n_tiles.at(i) = CeilDiv(problem.n.at(i), OutputsOf(problem, tiling));
  }
  grid = {CeilDiv(problem.m, tiling.block_m), all_n_tiles,
          std::min(problem.batch, kMaxGridRows + 1) * tiling.spread * tiling.split};
}

int BlocksThatFit(const Shape& shape, const runtime::DeviceInfo& device) {
  return (static_cast<int>(device.shared_memory_bytes) + kReservedBytes) /
         (shape.shared_bytes + kReservedBytes);
}

int StagesThatFit(const Problem& problem, const Tiling& tiling, const runtime::DeviceInfo& device,
                  int blocks) {
  const Shape shape(problem, tiling);
  const int share = (static_cast<int>(device.shared_memory_bytes) + kReservedBytes) / blocks;
  const int inbox_bytes = shape.shared_bytes - shape.inbox_offset;
  const int room = share - kReservedBytes - kRingOffset - inbox_bytes;
  if (room < shape.width * shape.sum_pitch) return 0;
  return std::min((room - shape.overhang_bytes - tiling.code_stages * shape.code_stage_bytes) /
                      shape.stage_bytes,
                  kMaxStages);
}

bool CanRun(const Problem& problem, const Tiling& tiling, const runtime::DeviceInfo& device) {
  const Shape shape(problem, tiling);
  const int parts = tiling.split * tiling.spread;
  // A ring that wraps needs a stage to fill beside those that the warpgroups may hold.
  const int least_stages = std::min(CeilDiv(shape.chunks, parts), 2);
  return HasKernel(problem, tiling, shape) && parts <= shape.chunks &&
         (tiling.spread == 1 ||
          (problem.is_one_gemm() && problem.output_bytes() <= kMaxSpreadBytes)) &&
         tiling.stages >= least_stages && tiling.stages <= kMaxStages &&
         tiling.split <= device.max_cluster &&
         std::cmp_less_equal(shape.shared_bytes, device.shared_memory_bytes) &&
         shape.grid[1] <= kMaxGridRows && shape.grid[2] <= kMaxGridRows;
}

Arguments ArgumentsOf(const Problem& problem, const Tiling& tiling) {
  const Shape shape(problem, tiling);
  const int parts = tiling.split * tiling.spread;
  const int outputs = OutputsOf(problem, tiling);
  const auto first_tile = [&](int product, int tile) {
    return problem.n.at(product) > 0 ? tile : INT32_MAX;
  };
  Arguments args = {
      .blocking = {.later_tiles = {first_tile(1, shape.n_tiles[0]),
                                   first_tile(2, shape.n_tiles[0] + shape.n_tiles[1])},
                   .chunks = shape.chunks / parts,
                   .longer_parts = shape.chunks % parts,
                   .block_m = tiling.block_m,
                   .block_n = outputs,
                   .warpgroup_n = tiling.block_n / shape.warpgroups,
                   .warpgroups = shape.warpgroups,
                   .lines = LinesOf(problem, shape),
                   .split = tiling.split,
                   .split_inverse = ((1U << 31) - 1) / tiling.split + 1,
                   .spread = tiling.spread > 1,
                   .gated = problem.gated},
      .weight_feed = WeightFeed(problem, tiling, shape),
      .m = problem.m,
      .prefetch_slabs = PrefetchSlabs(problem, tiling, shape),
      .sum_pitch = shape.sum_pitch,
      .quads = Divisor(outputs / kQuad),
      .rows_at_once = shape.warpgroups * kWarpgroupThreads / (outputs / kQuad),
      .owned_rows = Divisor(shape.owned_rows),
      .inbox_offset = shape.inbox_offset};
  args.input_feed = InputFeed(tiling, shape, args.weight_feed);
  args.weight_layout = LayoutOf(problem, args.weight_feed, shape.warpgroups);
  return args;
}

std::string KernelName(const Problem& problem, const Tiling& tiling, bool bf16) {
  return std::string("byoblas_hopper_") + (bf16 ? "bf16" : "f16") +
         (problem.decodes() ? "_codes_"
          : problem.k_major ? "_nk_"
                            : "_kn_") +
         std::to_string(WidthFor(problem, tiling.block_m));
}

std::string Describe(const Tiling& tiling) {
  using std::to_string;
  std::string text = "byoblas hopper " + to_string(tiling.block_m) + 'x' +
                     to_string(tiling.block_n) + 'x' + to_string(tiling.depth * kSlabK) +
                     " stages " + to_string(tiling.stages);
  if (tiling.code_stages > 0) text += " codes " + to_string(tiling.code_stages);
  if (tiling.split > 1) text += " split " + to_string(tiling.split);
  if (tiling.spread > 1) text += " spread " + to_string(tiling.spread);
  return text;
}

std::optional<Tiling> TilingNamed(std::string_view name) {
  std::istringstream words{std::string(name)};
  words.imbue(std::locale::classic());
  Tiling tiling;
  std::string word;
  char times = 0;
  int chunk_k = 0;
  words >> word >> word >> tiling.block_m >> times >> tiling.block_n >> times >> chunk_k >> word >>
      tiling.stages;
  while (words >> word)
    words >> (word == "codes"   ? tiling.code_stages
              : word == "split" ? tiling.split
                                : tiling.spread);
  tiling.depth = chunk_k / kSlabK;
  const auto is_size = [](int value) { return value >= 1 && value <= kMaxBoxSide; };
  const auto& [block_m, block_n, depth, stages, split, spread, code_stages] = tiling;
  const bool has_sizes =
      std::ranges::all_of(std::array{block_m, block_n, depth, stages, split, spread}, is_size) &&
      code_stages <= kMaxStages;
  return has_sizes && block_m % kGroupRows == 0 && Describe(tiling) == name ? std::optional(tiling)
                                                                            : std::nullopt;
}

}  // namespace byoblas::kernels::hopper
