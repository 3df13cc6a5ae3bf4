#include "tests/kernels/quantized_cases.h"

namespace byoblas::test {
namespace {

using runtime::NormKind;

int UpTo(int most, std::mt19937& random) { return 1 + static_cast<int>(random() % most); }

MatmulCase RandomShape(int most_m, std::mt19937& random) {
  const auto chance = [&](unsigned one_in) { return random() % one_in == 0; };
  const auto columns = [&](int most_bits) {
    const int n = 4 + UpTo(16 << UpTo(most_bits - 4, random), random);
    return chance(3) ? n : static_cast<int>(runtime::RoundUp(n, 8));
  };
  MatmulCase matmul = {
      .m = UpTo(most_m, random),
      .n = columns(13),
      .k = chance(2) ? 256 * UpTo(24, random) : 32 * UpTo(2 << UpTo(8, random), random),
      .gated = chance(4)};
  while (!matmul.gated && matmul.siblings.size() < 2 && chance(4))
    matmul.siblings.push_back(columns(9));
  return matmul;
}

// Each of the shapes several times, and then random ones, all in random forms.
std::vector<MatmulCase> Cases(const std::vector<MatmulCase>& shapes, const auto& draw_shape) {
  constexpr size_t kCases = 400;
  constexpr int64_t kMaxWork = 1 << 24;  // What keeps the reference quick.
  std::mt19937 random(0);
  std::vector<MatmulCase> cases;
  while (cases.size() < kCases) {
    const bool is_listed = cases.size() < 4 * shapes.size();
    MatmulCase matmul =
        WithRandomEpilogue(is_listed ? shapes[cases.size() / 4] : draw_shape(random), random);
    if (!is_listed && int64_t{matmul.batch} * (matmul.m + 4) * matmul.n * matmul.k > kMaxWork)
      continue;
    matmul.bf16 = cases.size() % 2 == 1;
    matmul.quantized = RandomForm(random);
    // Products share a launch only if all have several blocks along n, or none has.
    if (!matmul.siblings.empty() && matmul.quantized->block_rows == 128)
      matmul.quantized->block_rows = 4;
    matmul.shares_weights = matmul.batch > 1 && random() % 3 == 0;
    matmul.bias &= !matmul.f32_epilogue && (matmul.batch == 1 || matmul.shares_weights);
    matmul.residual &= !matmul.f32_epilogue;
    cases.push_back(matmul);
  }
  return cases;
}

}  // namespace

std::vector<MatmulCase> FewRowsQuantizedCases() {
  const std::vector<MatmulCase> shapes = {
      {1, 1, 32},
      // Blocks of several tiles, and rings that wrap.
      {1, 9000, 544},
      {16, 4500, 2336},
      {7, 24, 28704},
      {.m = 3, .n = 3301, .k = 4128, .gated = true},
      {.m = 11, .n = 2200, .k = 1056, .siblings = {72, 301}},
      {.m = 13, .n = 132, .k = 736, .f32_epilogue = true},
      {.m = 1, .n = 2600, .k = 4096, .gated = true, .norm = NormKind::kRms},
      {.m = 7, .n = 100, .k = 800, .siblings = {16}, .norm = NormKind::kLayer},
  };
  std::vector<MatmulCase> cases = Cases(shapes, [](std::mt19937& random) {
    MatmulCase matmul = RandomShape(16, random);
    if (matmul.m <= 8 && matmul.k <= 4096 && random() % 2 == 0) {
      matmul.norm = random() % 2 == 0 ? NormKind::kRms : NormKind::kLayer;
    }
    return matmul;
  });
  // The regular variants, which a random form seldom is.
  for (int variant = 0; variant < 16; ++variant) {
    const auto has = [&](int bit) { return (variant >> bit & 1) != 0; };
    MatmulCase& matmul = cases.emplace_back(MatmulCase{has(0) ? 11 : 3, 2500, 2304});
    matmul.bf16 = has(1);
    matmul.quantized = {
        .group = has(2) ? 128 : 32,
        .zeros = has(3) ? QuantizedForm::Zeros::kBytes : QuantizedForm::Zeros::kNone};
  }
  return cases;
}

std::vector<MatmulCase> HopperQuantizedCases() {
  const std::vector<MatmulCase> shapes = {
      {1, 1, 32},
      {385, 264, 288},
      {40, 392, 4128},
      {5, 24, 70016},
      {.m = 130, .n = 200, .k = 544, .gated = true},
      {.m = 50, .n = 264, .k = 416, .siblings = {72, 8}},
      {.m = 77, .n = 45, .k = 800, .batch = 3},
      {.m = 70, .n = 136, .k = 256, .misaligned = true},
      {.m = 100, .n = 132, .k = 736, .f32_epilogue = true},
  };
  return Cases(shapes, [](std::mt19937& random) {
    MatmulCase matmul = RandomShape(8 << UpTo(6, random), random);
    if (matmul.siblings.empty() && random() % 6 == 0) matmul.batch = UpTo(4, random);
    return matmul;
  });
}

}  // namespace byoblas::test
