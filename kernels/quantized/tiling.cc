#include "kernels/quantized/tiling.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/base/error.h"

namespace byoblas::kernels::quantized {
namespace {

// In the time of so many units, the next kernel can start and fill its rings. Sooner, its loads
// would only compete with this one's.
constexpr int kTriggerLead = 6;

// Hands out shared memory, in whole vectors.
class Places {
 public:
  int Take(int64_t bytes) {
    return static_cast<int>(std::exchange(end_, end_ + runtime::RoundUp(bytes, kVectorBytes)));
  }
  [[nodiscard]] int64_t end() const { return end_; }

 private:
  int64_t end_ = kRingOffset;
};

TableLayout StagingOf(const Problem& problem, const Tiling& tiling, int element_bytes,
                      Places& places) {
  const Coding& coding = problem.coding;
  TableLayout staging = {.row_bytes = problem.groups() * element_bytes,
                         .pitch = coding.pitch * element_bytes};
  // Eight rows fall in different banks unless their pitch is an even number of vectors.
  constexpr int kMaxPaddedPitch = 1 << 14;  // The division by its inverse is exact up to here.
  const bool pads = problem.aligned_tables && staging.pitch % (2 * kVectorBytes) == 0 &&
                    staging.pitch >= staging.row_bytes && staging.pitch <= kMaxPaddedPitch;
  staging.shared_pitch = staging.pitch + (pads ? kVectorBytes : 0);
  staging.pitch_inverse = pads ? UINT32_MAX / staging.pitch + 1 : 0;
  // A half need not begin where a block of rows does, nor its first row where a vector does.
  const int last_row =
      ((tiling.tiles * kHalfRows - 1) >> coding.row_shift) + (coding.row_shift > 0 ? 1 : 0);
  const int64_t half_bytes = runtime::RoundUp(
      int64_t{last_row} * staging.shared_pitch + staging.row_bytes + kVectorBytes, kVectorBytes);
  staging.half_bytes = static_cast<int>(half_bytes);
  staging.offset = places.Take(2 * half_bytes);
  return staging;
}

InputRing InputRingOf(const Problem& problem, const Tiling& tiling, Places& places) {
  const int bits = BitsOf(problem.coding.codes);
  // Each row starts in the banks after those that the four lanes of the row before it read.
  const int stage_bytes = tiling.warps * InputChunkBytes(bits);
  const int64_t pitch = int64_t{tiling.input_stages} * stage_bytes + 256 / bits;
  return {.offset = places.Take(problem.m * pitch),
          .pitch = static_cast<int>(pitch),
          .stages = tiling.input_stages,
          .stage_bytes = stage_bytes,
          .bytes = tiling.input_stages * stage_bytes,
          .wraps = tiling.input_stages * tiling.warps < problem.chunks()};
}

}  // namespace

Layout::Layout(const Problem& problem, const Tiling& tiling)
    : rounds(CeilDiv(problem.chunks(), tiling.warps)) {
  for (int i = 0; i < kMaxProducts && problem.n.at(i) > 0; ++i) {
    const int tiles = problem.TilesOf(i);
    const int own = CeilDiv(tiles, tiling.tiles);
    args.shares.at(i) = {.first_block = blocks, .tiles = tiles / own, .longer_blocks = tiles % own};
    blocks += own;
  }
  const int units = rounds * tiling.tiles;
  const int quads = tiling.tiles * (problem.gated ? 1 : 2) * kHalfRows / kQuad;
  args.gated = problem.gated;
  args.reads_early = problem.reads_early;
  args.m = problem.m;
  args.k = problem.k;
  args.warps = tiling.warps;
  args.row_bytes = problem.row_bytes();
  args.pitch = problem.pitch;
  args.ring_bytes = std::min(units, kStages) * kUnitBytes;
  args.trigger_unit = std::max(units - kTriggerLead, 0);
  args.coding = problem.coding;
  // With this pitch, a warp's sums fall in different banks.
  args.sum_pitch = (tiling.tiles * 2 * kHalfRows + kQuad) * int{sizeof(float)};
  args.quads = Divisor(quads);
  args.rows_at_once = tiling.warps * kWarpSize / quads;

  Places places;
  places.Take(int64_t{tiling.warps} * args.ring_bytes);
  args.input_ring = InputRingOf(problem, tiling, places);
  args.scales = StagingOf(problem, tiling, problem.coding.scale_bytes, places);
  if (problem.coding.has_zeros) args.zeros = StagingOf(problem, tiling, 1, places);
  args.sums_offset = places.Take(int64_t{tiling.warps} * problem.m * args.sum_pitch);
  const unsigned row_threads = tiling.warps * kWarpSize / std::bit_ceil<unsigned>(problem.m);
  args.norm = {.present = problem.normalizes,
               .thread_shift = std::countr_zero(row_threads),
               .offset = places.Take(int64_t{problem.norm_parameters} * problem.k * kElementBytes)};
  shared_bytes = places.end();
}

int RegularGroupOf(const Problem& problem) {
  const Coding& coding = problem.coding;
  const bool is_regular = coding.codes == Codes::kInteger4 && coding.scale_type == problem.type &&
                          (coding.run_shift == 0 || coding.run_shift == 2) &&
                          coding.row_shift == 0 && problem.aligned_tables &&
                          problem.row_bytes() % kChunkBytes == 0 &&
                          coding.pitch % (8 >> coding.run_shift) == 0;
  return is_regular ? kRunK << coding.run_shift : 0;
}

std::string KernelName(const Problem& problem) {
  const Coding& coding = problem.coding;
  constexpr std::array kNames = {"i4", "i8", "e2m1", "e4m3", "e5m2"};
  const int group = RegularGroupOf(problem);
  const std::string form =
      group > 0 ? runtime::Concat("_g", group, coding.has_zeros ? "_zeros" : "") : "";
  return runtime::Concat("byoblas_quantized_", kNames.at(static_cast<int>(coding.codes)), form,
                         problem.type == runtime::DType::kBF16 ? "_bf16_" : "_f16_",
                         RoundUp(problem.m, kHalfRows));
}

std::string Describe(const Tiling& tiling) {
  return runtime::Concat("byoblas quantized ", tiling.tiles * 2 * kHalfRows, " warps ",
                         tiling.warps, " stages ", tiling.input_stages);
}

}  // namespace byoblas::kernels::quantized
