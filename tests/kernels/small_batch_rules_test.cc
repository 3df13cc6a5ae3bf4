// The choice of a small-batch kernel, for cards that need not be present.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <string>
#include <string_view>

#include "kernels/small_batch/rules.h"

extern "C" const unsigned char byoblas_small_batch_kernels[];
extern "C" const size_t byoblas_small_batch_kernels_size;

namespace byoblas::kernels::small_batch {
namespace {

using runtime::DeviceInfo;

DeviceInfo Card(int architecture, int multiprocessors, size_t shared_kib) {
  return {.architecture = architecture,
          .multiprocessors = multiprocessors,
          .shared_memory_bytes = shared_kib << 10,
          .max_cluster = architecture >= 90 ? 8 : 1};
}
DeviceInfo H100() { return Card(90, 132, 227); }

Problem RandomProblem(std::mt19937& random) {
  const auto size = [&](unsigned bits) {
    return 1 + static_cast<int>(random() % (2U << random() % bits));
  };
  const auto chance = [&](unsigned one_in) { return random() % one_in == 0; };
  const bool norm = chance(4);
  return {.batch = chance(4) ? size(4) : 1,
          .m = size(7),
          .n = size(16),
          .k = size(15),
          .k_major = chance(2),
          .aligned = !chance(4),
          .stable = chance(2),
          .gated = chance(4),
          .norm = norm,
          .plain = !chance(4),
          .bf16 = chance(2),
          .several = norm && chance(3)};
}

void ExpectLaunchable(const Problem& problem, const Tiling& tiling, const DeviceInfo& card) {
  const auto [block_tile, pipeline, launch] = ScheduleOf(problem, tiling);
  const int block_k = tiling.family == Family::kResident ? tiling.steps * kStepK
                                                         : pipeline.chunks * pipeline.chunk_k;
  EXPECT_GE(launch.grid[0] / launch.cluster[0] * block_tile.n, static_cast<uint32_t>(problem.n));
  EXPECT_GE(launch.grid[1] * block_tile.m, static_cast<uint32_t>(problem.m));
  EXPECT_GE(launch.cluster[0] * block_k, static_cast<uint32_t>(problem.k));
  EXPECT_EQ(launch.grid[0] % launch.cluster[0], 0U);
  EXPECT_LE(launch.cluster[0], static_cast<uint32_t>(card.max_cluster));
  EXPECT_LE(launch.block[0], 512U);
  EXPECT_LE(launch.shared_bytes, card.shared_memory_bytes / 2);
}

TEST(MatmulRules, EveryCandidateCoversItsProblemFitsTheCardAndHasAKernel) {
  std::mt19937 random(1);
  std::set<std::string> kernels;
  DeviceInfo green = Card(90, 12, 227);
  green.max_cluster = 2;
  for (const DeviceInfo& card : {H100(), green, Card(80, 108, 163), Card(86, 28, 99)}) {
    for (int i = 0; i < 1500; ++i) {
      const Problem problem = RandomProblem(random);
      std::set<std::string> names;
      for (const Tiling& tiling : PlausibleTilings(problem, card)) {
        SCOPED_TRACE(Describe(tiling));
        ExpectLaunchable(problem, tiling, card);
        EXPECT_TRUE(names.insert(Describe(tiling)).second);
        kernels.insert(KernelName(problem, tiling));
      }
    }
  }
  const std::string_view image(reinterpret_cast<const char*>(byoblas_small_batch_kernels),
                               byoblas_small_batch_kernels_size);
  for (const std::string& kernel : kernels) {
    EXPECT_NE(image.find(kernel + '\0'), std::string_view::npos) << kernel;
  }
  EXPECT_THAT(kernels, testing::SizeIs(56));  // No kernel is compiled in vain.
}

TEST(MatmulRules, TakesSmallBatchesAndWhateverCostsLessThanItsLaunch) {
  for (const Problem& problem :
       {Problem{.m = 16, .n = 256, .k = 256}, Problem{.m = 1, .n = 768, .k = 768},
        Problem{.m = 128, .n = 768, .k = 768},
        Problem{.m = 16, .n = 14336, .k = 4096, .gated = true},
        Problem{.m = 3, .n = 1001, .k = 2050, .aligned = false},
        Problem{.m = 8, .n = 3072, .k = 768, .norm = true}}) {
    EXPECT_TRUE(DefaultTiling(problem, H100()))
        << problem.m << 'x' << problem.n << 'x' << problem.k;
  }
}

TEST(MatmulRules, LeavesArithmeticToTheVendorAndLongNormsToTheirOwnKernel) {
  for (const Problem& problem :
       {Problem{.m = 512, .n = 3072, .k = 768}, Problem{.m = 32, .n = 4096, .k = 4096},
        Problem{.m = 1, .n = 3000000, .k = 8}, Problem{.m = 9, .n = 3072, .k = 768, .norm = true},
        Problem{.m = 1, .n = 8192, .k = 2048, .norm = true}}) {
    EXPECT_FALSE(DefaultTiling(problem, H100()))
        << problem.m << 'x' << problem.n << 'x' << problem.k;
  }
}

TEST(MatmulRules, DividesEveryThreadIndexExactly) {
  for (int value = 1; value <= 1024; ++value) {
    for (int index = 0; index <= 1024; ++index) {
      ASSERT_EQ(Divisor(value).Quotient(index), index / value);
    }
  }
}

}  // namespace
}  // namespace byoblas::kernels::small_batch
