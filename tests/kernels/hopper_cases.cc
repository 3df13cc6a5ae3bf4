#include "tests/kernels/hopper_cases.h"

#include <algorithm>

namespace byoblas::test {
namespace {

using kernels::hopper::Tiling;

int UpTo(int most, std::mt19937& random) { return 1 + static_cast<int>(random() % most); }

std::vector<MatmulCase> Shapes() {
  return {
      // The least sizes, and edges along each axis.
      {1, 8, 8},
      {17, 72, 200},
      {257, 264, 136},
      {512, 520, 328},
      {.m = 77, .n = 88, .k = 64, .batch = 5},
      // Rings that wrap many times, and a k that is spread over the card.
      {40, 392, 4104},
      {5, 24, 70008},
      {.m = 33, .n = 7, .k = 20000},
      // Gates, and several products.
      {.m = 130, .n = 200, .k = 520, .gated = true},
      {.m = 9, .n = 45, .k = 264, .batch = 2, .gated = true},
      {.m = 50, .n = 264, .k = 392, .siblings = {72, 8}},
      {.m = 3, .n = 21, .k = 640, .batch = 2, .siblings = {130}},
      // Factors that are copied first.
      {1, 1, 3},
      {19, 1001, 250},
      {.m = 70, .n = 136, .k = 256, .batch = 2, .misaligned = true},
      {.m = 24, .n = 64, .k = 1201, .siblings = {16, 200}},
      {.m = 100, .n = 132, .k = 712, .f32_epilogue = true},
  };
}

MatmulCase RandomShape(std::mt19937& random) {
  const auto chance = [&](unsigned one_in) { return random() % one_in == 0; };
  const auto size = [&](int most_bits) {
    const int value = UpTo(1 << (4 + UpTo(most_bits - 4, random)), random);
    return chance(8) ? value : static_cast<int>(runtime::RoundUp(value, 8));
  };
  MatmulCase matmul = {.m = UpTo(8 << UpTo(6, random), random),
                       .n = size(12),
                       .k = size(13),
                       .batch = chance(6) ? UpTo(6, random) : 1,
                       .gated = chance(4),
                       .bf16 = chance(2),
                       .k_major = chance(2)};
  while (!matmul.gated && matmul.siblings.size() < 2 && chance(4)) {
    matmul.siblings.push_back(size(9));
  }
  return matmul;
}

// What the kernels take: one bias for the whole batch, and only outputs in f32.
MatmulCase WithEpilogue(const MatmulCase& shape, std::mt19937& random) {
  MatmulCase matmul = WithRandomEpilogue(shape, random);
  matmul.shares_weights = matmul.batch > 1 && random() % 3 == 0;
  matmul.bias &= !matmul.f32_epilogue && (matmul.batch == 1 || matmul.shares_weights);
  matmul.residual &= !matmul.f32_epilogue;
  return matmul;
}

}  // namespace

std::vector<MatmulCase> HopperCases() {
  constexpr size_t kCases = 260;
  constexpr int64_t kMaxProducts = 1 << 26;  // What keeps the reference quick.
  std::mt19937 random(0);
  std::vector<MatmulCase> cases;
  for (const MatmulCase& shape : Shapes()) {
    for (int variant = 0; variant < 4; ++variant) {
      MatmulCase& matmul = cases.emplace_back(WithEpilogue(shape, random));
      matmul.bf16 = (variant & 1) != 0;
      matmul.k_major = (variant & 2) != 0;
    }
  }
  while (cases.size() < kCases) {
    const MatmulCase shape = RandomShape(random);
    if (int64_t{shape.batch} * shape.m * shape.n * shape.k <= kMaxProducts) {
      cases.push_back(WithEpilogue(shape, random));
    }
  }
  return cases;
}

std::vector<Tiling> RandomTilings(const kernels::hopper::Problem& problem,
                                  const runtime::DeviceInfo& card, size_t count,
                                  std::mt19937& random) {
  std::vector<Tiling> tilings;
  for (int tries = 0; tries < 4000 && tilings.size() < count; ++tries) {
    const auto one_or_up_to = [&](int most) { return random() % 2 == 0 ? 1 : UpTo(most, random); };
    const Tiling tiling = {.block_m = 8 * UpTo(std::min(problem.m / 8 + 2, 32), random),
                           .block_n = problem.k_major ? 8 * UpTo(32, random) : 64 * UpTo(4, random),
                           .depth = one_or_up_to(5),
                           .stages = UpTo(2 << UpTo(3, random), random),
                           .split = one_or_up_to(8),
                           .spread = one_or_up_to(40),
                           .code_stages = problem.decodes() ? UpTo(4, random) : 0};
    if (CanRun(problem, tiling, card)) tilings.push_back(tiling);
  }
  return tilings;
}

}  // namespace byoblas::test
