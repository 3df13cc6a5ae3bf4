// The check that `bench` makes before it times anything.
#include "contrib/cli/agreement.h"

#include <gtest/gtest.h>

#include <cmath>

#include "byoblas/types.hpp"

namespace byoblas::cli {
namespace {

double Between(const std::vector<double>& actual, const std::vector<double>& expected) {
  const Shape shape = {static_cast<int64_t>(expected.size())};
  return Difference({kFloat64, shape, actual}, {kFloat64, shape, expected});
}

TEST(Agreement, OneWrongElementCountsInFull) {
  EXPECT_EQ(Between({1, -8, 3}, {1, -8, 1}), 0.25);
  EXPECT_EQ(Between({0, 0}, {0, 0}), 0);
  EXPECT_EQ(Between({0, 1}, {0, 0}), INFINITY);
}

TEST(Agreement, NanAndInfinityMustBeInTheSamePlacesAndHideNothing) {
  EXPECT_EQ(Between({NAN, INFINITY, 3}, {NAN, INFINITY, 2}), 0.5);
  EXPECT_EQ(Between({NAN}, {1}), INFINITY);
  EXPECT_EQ(Between({1}, {NAN}), INFINITY);
  EXPECT_EQ(Between({-INFINITY}, {INFINITY}), INFINITY);
}

TEST(Agreement, TheCoarsestTypeSetsTheTolerance) {
  EXPECT_EQ(Tolerance({kInt8, kInt8}, kInt32, /*fast_math=*/true), 0);
  EXPECT_LT(Tolerance({kFloat32}, kFloat32, /*fast_math=*/false), 1e-4);
  EXPECT_GT(Tolerance({kFloat32}, kFloat32, /*fast_math=*/true), 0x1p-10);
  EXPECT_GT(Tolerance({kFloat32, kBFloat16}, kFloat32, /*fast_math=*/false), 0x1p-7);
}

}  // namespace
}  // namespace byoblas::cli
