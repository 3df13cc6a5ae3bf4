#include "tests/kernels/small_batch_cases.h"

#include <algorithm>
#include <random>

#include "runtime/base/error.h"

namespace byoblas::test {
namespace {

using kernels::small_batch::Family;
using kernels::small_batch::Tiling;
using runtime::Concat;
using runtime::NormKind;

int64_t WeightsOf(const MatmulCase& matmul) {
  return int64_t{matmul.batch} * matmul.n * matmul.k * (matmul.gated ? 2 : 1);
}

std::vector<MatmulCase> Table() {
  const std::vector<MatmulCase> shapes = {
      // Resident: the least sizes, edges along each axis, each split-K factor, several blocks of m.
      {1, 8, 8},
      {1, 768, 768},
      {7, 264, 1000},
      {16, 776, 1544},
      {13, 120, 3080},
      {5, 72, 8192},
      {37, 200, 520},
      {.m = 11, .n = 88, .k = 776, .batch = 3},
      {.m = 8, .n = 1000, .k = 2040, .gated = true},
      {.m = 15, .n = 328, .k = 760, .batch = 2, .gated = true},
      // Resident, with a norm.
      {.m = 1, .n = 2304, .k = 768, .norm = NormKind::kLayer},
      {.m = 6, .n = 40, .k = 72, .gated = true, .norm = NormKind::kRms},
      {.m = 16, .n = 520, .k = 760, .gated = true, .norm = NormKind::kLayer},
      {.m = 27, .n = 264, .k = 520, .norm = NormKind::kRms},
      {.m = 3, .n = 768, .k = 768, .siblings = {256, 264}, .norm = NormKind::kLayer},
      {.m = 21, .n = 40, .k = 328, .siblings = {520}, .norm = NormKind::kRms},
      // Streaming: rings that wrap many times, and the operands that only it takes.
      {3, 1032, 8200},
      {1, 12296, 520},  // Seven stages, which only the widest block of one row has room for.
      {.m = 16, .n = 2056, .k = 2056, .gated = true},
      {.m = 4, .n = 1400, .k = 1032, .scales = 2},
      {.m = 21, .n = 648, .k = 584, .batch = 2, .scales = 1, .f32_epilogue = true},
      // Streaming, with rows that are not aligned.
      {1, 1, 3},
      {3, 1001, 2050},
      {.m = 19, .n = 333, .k = 257, .batch = 2, .gated = true, .f32_epilogue = true},
      {.m = 10, .n = 1536, .k = 512, .scales = 2, .misaligned = true},
  };
  std::mt19937 random(0);
  std::vector<MatmulCase> table;
  for (const MatmulCase& shape : shapes) {
    for (int variant = 0; variant < 8; ++variant) {
      MatmulCase& matmul = table.emplace_back(WithRandomEpilogue(shape, random));
      matmul.bf16 = (variant & 1) != 0;
      matmul.k_major = (variant & 2) != 0;
      matmul.stable = (variant & 4) != 0;
    }
  }
  return table;
}

}  // namespace

kernels::small_batch::Problem ProblemOf(const MatmulCase& matmul) {
  const bool several = !matmul.siblings.empty();
  return {
      .batch = several ? 1 + static_cast<int>(matmul.siblings.size()) : matmul.batch,
      .m = matmul.m,
      .n = several ? std::max(matmul.n, std::ranges::max(matmul.siblings)) : matmul.n,
      .k = matmul.k,
      .k_major = matmul.k_major,
      .aligned = !matmul.misaligned && matmul.k % 8 == 0 && (matmul.k_major || matmul.n % 8 == 0),
      .stable = matmul.stable,
      .settles = matmul.settles,
      .gated = matmul.gated,
      .norm = matmul.norm.has_value(),
      .plain = matmul.scales == 0 && !matmul.f32_epilogue,
      .bf16 = matmul.bf16,
      .several = several};
}

Kinds FieldValuesOf(const MatmulCase& matmul, const Tiling& tiling) {
  // Bound by position, so that a new field does not compile until it is listed.
  const auto& [family, block_m, tiles, split, early_trigger, steps, slices, stages] = tiling;
  const std::string prefix = Concat(family == Family::kResident ? "resident" : "streaming",
                                    matmul.k_major ? " [n,k] " : " [k,n] ");
  const auto kind = [&](const char* field, int value) {
    return prefix + field + '=' + std::to_string(value);
  };
  return {kind("block_m", block_m), kind("tiles", tiles),
          kind("split", split),     kind("early_trigger", early_trigger ? 1 : 0),
          kind("steps", steps),     kind("slices", slices),
          kind("stages", stages)};
}

Kinds KindsOf(const MatmulCase& matmul, const Tiling& tiling) {
  const auto problem = ProblemOf(matmul);
  const std::string kernel = KernelName(problem, tiling);
  Kinds kinds = FieldValuesOf(matmul, tiling);
  kinds.insert(Concat(kernel, " split=", tiling.split));
  kinds.insert(Concat(kernel, " gated=", matmul.gated));
  kinds.insert(Concat(kernel, " stable=", matmul.stable, " early_trigger=", tiling.early_trigger));
  if (tiling.family == Family::kStreaming) {
    const char* layout = matmul.k_major ? "streaming [n,k]" : "streaming [k,n]";
    const auto pipeline = ScheduleOf(problem, tiling).pipeline;
    kinds.insert(Concat(layout, " tiles=", tiling.tiles, " slices=", tiling.slices,
                        " split=", tiling.split));
    kinds.insert(Concat(layout, " tiles=", tiling.tiles, " gated=", matmul.gated));
    kinds.insert(
        Concat(layout, " stages=", pipeline.stages, " wraps=", pipeline.chunks > pipeline.stages));
  }
  return kinds;
}

std::vector<MatmulCase> Sweep(unsigned seed) {
  constexpr size_t kProblems = 4000;
  constexpr int64_t kMaxWeights = 1 << 26;
  std::mt19937 random(seed);
  const auto chance = [&](unsigned one_in) { return random() % one_in == 0; };
  const auto up_to = [&](unsigned most) { return 1 + static_cast<int>(random() % most); };
  const auto size = [&](int most_bits) {
    const int value = 1 + up_to(1U << (5 + up_to(most_bits - 5)));
    return chance(8) ? value : static_cast<int>(runtime::RoundUp(value, 8));
  };
  std::vector<MatmulCase> sweep;
  while (sweep.size() < kProblems) {
    MatmulCase matmul = {.m = up_to(chance(8) ? 128 : 16),
                         .n = size(16),
                         .k = size(15),
                         .batch = chance(6) ? up_to(6) : 1,
                         .gated = chance(4),
                         .f32_epilogue = chance(8),
                         .bf16 = chance(2),
                         .k_major = chance(2)};
    if (!matmul.gated && chance(8)) matmul.scales = up_to(2);
    if (matmul.batch == 1 && chance(6)) matmul.norm = chance(2) ? NormKind::kRms : NormKind::kLayer;
    if (WeightsOf(matmul) <= kMaxWeights) sweep.push_back(WithRandomEpilogue(matmul, random));
  }
  return sweep;
}

std::vector<MatmulCase> CasesFor(const runtime::DeviceInfo& card) {
  Kinds reached;
  const auto reaches_more = [&](const MatmulCase& matmul) {
    const size_t before = reached.size();
    for (const Tiling& tiling : PlausibleTilings(ProblemOf(matmul), card)) {
      reached.merge(KindsOf(matmul, tiling));
    }
    return reached.size() > before;
  };
  std::vector<MatmulCase> cases = Table();
  for (const MatmulCase& matmul : cases) reaches_more(matmul);
  std::vector<MatmulCase> sweep = Sweep(0);
  std::ranges::stable_sort(sweep, {}, WeightsOf);
  for (const MatmulCase& matmul : sweep) {
    if (reaches_more(matmul)) cases.push_back(matmul);
  }
  return cases;
}

}  // namespace byoblas::test
