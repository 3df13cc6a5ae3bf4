// The choice of a Hopper kernel, for cards that need not be present.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <string>

#include "kernels/hopper/search.h"

namespace byoblas::kernels::hopper {
namespace {

using runtime::DeviceInfo;

DeviceInfo Card(int multiprocessors, int max_cluster = 8) {
  DeviceInfo card = {.architecture = 90,
                     .multiprocessors = multiprocessors,
                     .shared_memory_bytes = 227 << 10,
                     .max_cluster = max_cluster};
  card.bytes_per_second = 3.35e12;
  return card;
}

Problem RandomProblem(std::mt19937& random) {
  const auto size = [&](unsigned bits) {
    return 1 + static_cast<int>(random() % (2U << random() % bits));
  };
  const auto chance = [&](unsigned one_in) { return random() % one_in == 0; };
  Problem problem = {.batch = chance(4) ? size(17) : 1,
                     .m = size(chance(8) ? 28 : 11),
                     .n = {size(chance(8) ? 28 : 17)},
                     .k = size(chance(8) ? 28 : 17),
                     .k_major = chance(2),
                     .gated = chance(4),
                     .chained = chance(2)};
  if (!problem.gated && chance(4)) problem.n = {problem.n[0], size(12), chance(2) ? size(12) : 0};
  return problem;
}

void ExpectLaunchable(const Problem& problem, const Tiling& tiling, const DeviceInfo& card) {
  const Shape shape(problem, tiling);
  const Blocking blocking = ArgumentsOf(problem, tiling).blocking;
  const int parts = tiling.split * tiling.spread;
  EXPECT_GE(int64_t{shape.grid[0]} * tiling.block_m, problem.m);
  EXPECT_GE(int64_t{shape.grid[1]} * tiling.block_n, problem.weight_columns());
  EXPECT_EQ(shape.grid[2], problem.batch * parts);
  EXPECT_GE((blocking.chunks * parts + blocking.longer_parts) * tiling.depth * kSlabK, problem.k);
  EXPECT_GE(blocking.chunks, 1);
  EXPECT_LE(std::max(shape.grid[1], shape.grid[2]), 65535);
  EXPECT_LE(tiling.split, card.max_cluster);
  EXPECT_LE(shape.threads, 1024);
  EXPECT_LE(static_cast<size_t>(shape.shared_bytes), card.shared_memory_bytes);
}

TEST(HopperRules, EveryCandidateCoversItsProblemFitsTheCardAndIsKnownByItsName) {
  std::mt19937 random(1);
  std::set<std::string> kernels;
  for (const DeviceInfo& card : {Card(132), Card(114), Card(16), Card(12, 2)}) {
    for (int i = 0; i < 400; ++i) {
      const Problem problem = RandomProblem(random);
      std::set<std::string> names;
      for (const Tiling& tiling : PlausibleTilings(problem, card)) {
        SCOPED_TRACE(Describe(tiling));
        ExpectLaunchable(problem, tiling, card);
        EXPECT_TRUE(names.insert(Describe(tiling)).second);
        EXPECT_EQ(TilingNamed(Describe(tiling)), tiling);
        kernels.insert(KernelName(problem, tiling, false));
      }
    }
  }
  EXPECT_THAT(kernels, testing::SizeIs(2 * kWidths.size()));  // No kernel is compiled in vain.
}

TEST(HopperRules, ANameFromATuningFileIsTakenOnlyAsWeWouldWriteIt) {
  EXPECT_EQ(TilingNamed("byoblas hopper 24x128x256 stages 3 split 2 spread 16"),
            (Tiling{24, 128, 4, 3, 2, 16}));
  for (const char* name :
       {"", "cublaslt 12", "byoblas hopper", "byoblas hopper 24x128x100 stages 3",
        "byoblas hopper 20x128x64 stages 3", "byoblas hopper 0x128x64 stages 3",
        "byoblas hopper 24x128x64 stages -3", "byoblas hopper 24x128x64 stages 3 split 0",
        "byoblas hopper 24x99999999999x64 stages 3", "byoblas hopper 24x128x64 stages 3 more"}) {
    EXPECT_FALSE(TilingNamed(name)) << name;
  }
}

TEST(HopperRules, FillsTheCardWhateverTheShape) {
  for (const Problem& problem :
       {Problem{.m = 32, .n = {4096}, .k = 4096}, Problem{.m = 128, .n = {1024}, .k = 8192},
        Problem{.m = 512, .n = {3072}, .k = 768}, Problem{.m = 8, .n = {64}, .k = 200000}}) {
    const Tiling tiling = DefaultTiling(problem, Card(132)).value().tiling;
    EXPECT_GE(Shape(problem, tiling).blocks(), 64) << Describe(tiling);
  }
}

}  // namespace
}  // namespace byoblas::kernels::hopper
