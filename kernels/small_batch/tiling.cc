#include "kernels/small_batch/tiling.h"

#include <algorithm>
#include <bit>
#include <sstream>

namespace byoblas::kernels::small_batch {
namespace {

constexpr uint32_t kMaxGridRows = 65535;

bool IsResident(const Tiling& tiling) { return tiling.family == Family::kResident; }

int WarpsOf(const Tiling& tiling) {
  return IsResident(tiling) ? kResidentWarps : tiling.tiles * tiling.slices;
}

Pipeline PipelineOf(const Problem& problem, const Tiling& tiling, int outputs) {
  const int block_n = tiling.tiles * kTileN;
  Pipeline p;
  p.chunk_k = tiling.slices * kWarpK;
  p.chunks = CeilDiv(problem.k, p.chunk_k * tiling.split);
  p.stages = std::min(tiling.stages, p.chunks);
  // A flood of prefetches would hold up the predecessor's last weights.
  p.prefetches = p.stages == p.chunks ? p.stages : p.stages / 2;
  // Starting takes the successor about as long as half a ring takes this kernel.
  p.trigger_chunk = p.chunks - p.stages - CeilDiv(p.stages - 1, 2);

  p.tiles = Divisor(tiling.tiles);
  p.k_vectors = Divisor(p.chunk_k / kVectorElements);
  p.n_vectors = Divisor(block_n / kVectorElements);
  p.n_quads = Divisor(block_n / 4);
  p.outputs = Divisor(outputs);

  p.input_pitch = p.stages * p.chunk_k * kElementBytes;
  p.input_offset = block_n * p.input_pitch;
  const int padded_row = (block_n + kSumPadding) * kSumBytes;
  p.warp_sums = {
      .parts = tiling.slices, .part_bytes = 2 * kGroupM * padded_row, .row_bytes = padded_row};
  p.final_sums = p.warp_sums;
  if (tiling.split > 1) {
    // Other blocks write the final sums while this block still uses its rings, so the two cannot
    // share memory. The inbox lies just before the final sums.
    const int used = std::max(p.input_offset + tiling.block_m * p.input_pitch,
                              p.warp_sums.parts * p.warp_sums.part_bytes);
    p.final_sums = {.offset = used + kVectorBytes,
                    .parts = tiling.split,
                    .part_bytes = CeilDiv(tiling.block_m, tiling.split) * block_n * kSumBytes,
                    .row_bytes = block_n * kSumBytes};
  }

  const int rows_apart = WarpsOf(tiling) * kWarpSize / outputs;
  p.finish_rows_apart = rows_apart * tiling.split;
  p.finish_bytes_apart = rows_apart * p.final_sums.row_bytes;
  return p;
}

int SharedBytesOf(const Pipeline& p, int block_m) {
  return std::max(p.input_offset + block_m * p.input_pitch,
                  p.final_sums.offset + p.final_sums.parts * p.final_sums.part_bytes);
}

bool HasResidentKernel(const Problem& problem, const Tiling& tiling) {
  if (!problem.aligned || !problem.plain) return false;
  if (tiling.split * tiling.steps * kStepK < problem.k) return false;
  if (problem.norm) return tiling.tiles == 2 && tiling.steps == 3 && tiling.split == 1;
  if (tiling.steps != 3 && tiling.steps != 4) return false;
  if (tiling.tiles == 1) return !problem.gated;
  return tiling.tiles == 2 && (tiling.steps == 3 || tiling.block_m <= kGroupM);
}

bool HasStreamingKernel(const Problem& problem, const Tiling& tiling) {
  // The rows of a [k, n] stage must fill or divide the lines that are swizzled.
  const bool swizzles = problem.k_major || tiling.tiles <= 2 || tiling.tiles % 4 == 0;
  return !problem.norm && swizzles && WarpsOf(tiling) <= kMaxStreamingWarps && tiling.stages >= 2 &&
         tiling.stages <= kMaxStages;
}

}  // namespace

Schedule ScheduleOf(const Problem& problem, const Tiling& tiling) {
  Schedule schedule;
  BlockTile& block_tile = schedule.block_tile;
  block_tile = {.m = tiling.block_m,
                .n = tiling.tiles * kTileN / (problem.gated ? 2 : 1),
                .split_log2 = std::countr_zero(static_cast<unsigned>(tiling.split)),
                .early_trigger = tiling.early_trigger && !problem.settles};
  if (!IsResident(tiling)) schedule.pipeline = PipelineOf(problem, tiling, block_tile.n);

  const auto size = [](int value) { return static_cast<uint32_t>(value); };
  schedule.launch = {.grid = {size(CeilDiv(problem.n, block_tile.n) * tiling.split),
                              size(CeilDiv(problem.m, block_tile.m)), size(problem.batch)},
                     .block = {size(WarpsOf(tiling) * kWarpSize), 1, 1},
                     .shared_bytes = size(SharedBytesOf(schedule.pipeline, block_tile.m)),
                     .cluster = {size(tiling.split), 1, 1},
                     .pdl = true};
  return schedule;
}

int MaxSplitOf(const runtime::DeviceInfo& device) {
  return std::min(device.max_cluster, kMaxSplit);
}

bool CanRun(const Problem& problem, const Tiling& tiling, const runtime::DeviceInfo& device) {
  if (tiling.split > MaxSplitOf(device)) return false;
  if (!(IsResident(tiling) ? HasResidentKernel : HasStreamingKernel)(problem, tiling)) return false;
  const runtime::KernelLaunch launch = ScheduleOf(problem, tiling).launch;
  return launch.shared_bytes <= device.shared_memory_bytes && launch.grid[1] <= kMaxGridRows &&
         launch.grid[2] <= kMaxGridRows;
}

std::string KernelName(const Problem& problem, const Tiling& tiling) {
  std::ostringstream name;
  name << "byoblas_matmul_" << (problem.bf16 ? "bf16" : "f16")
       << (problem.k_major ? "_nk_" : "_kn_");
  if (!problem.aligned) return name.str() + "unaligned";
  if (IsResident(tiling)) {
    name << (problem.several ? "several_"
             : problem.norm  ? "norm_"
                             : "resident_")
         << tiling.tiles << 'x' << tiling.steps;
  } else {
    name << "streaming";
  }
  name << (tiling.block_m > kGroupM ? "_16" : "_8");
  return name.str();
}

std::string Describe(const Tiling& tiling) {
  std::ostringstream text;
  text.imbue(std::locale::classic());  // Tuning files hold these names.
  text << (IsResident(tiling) ? "byoblas resident " : "byoblas streaming ") << tiling.block_m << 'x'
       << tiling.tiles * kTileN << 'x'
       << (IsResident(tiling) ? tiling.steps * kStepK : tiling.slices * kWarpK);
  if (!IsResident(tiling)) text << " stages " << tiling.stages;
  if (tiling.split > 1) text << " split " << tiling.split;
  if (tiling.early_trigger) text << " eager";
  return text.str();
}

}  // namespace byoblas::kernels::small_batch
