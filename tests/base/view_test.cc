// Views against brute force: the list of every byte that they touch.
#include "runtime/base/view.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "runtime/base/error.h"
#include "runtime/base/overlap.h"

namespace byoblas::runtime {
namespace {

std::vector<int64_t> Offsets(const View& view) {
  std::vector<int64_t> offsets = {view.offset};
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    std::vector<int64_t> next;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < view.shape[axis]; ++i) {
        next.push_back(offset + i * view.strides[axis] * SizeOf(view.type));
      }
    }
    offsets = next;
  }
  return offsets;
}

std::set<int64_t> Bytes(const View& view, int64_t address = 0) {
  std::set<int64_t> bytes;
  for (const int64_t offset : Offsets(view)) {
    for (int i = 0; i < SizeOf(view.type); ++i) bytes.insert(address + offset + i);
  }
  return bytes;
}

class RandomViews : public testing::Test {
 protected:
  int64_t Draw(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  View DrawView() {
    Dims shape(Draw(0, 4));
    for (int64_t& size : shape) size = Draw(1, 4);
    View view = View::Dense(0, Draw(0, 1) == 0 ? DType::kF16 : DType::kF32, shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1 && Draw(0, 2) == 0) view.strides[axis] = Draw(-8, 16);
    }
    return view;
  }

  Dims DrawFactors(int64_t count) {
    Dims shape;
    while (count > 1) {
      const int64_t size = Draw(1, count);
      if (count % size != 0) continue;
      shape.push_back(size);
      count /= size;
    }
    return shape;
  }

  std::mt19937 random_{1};
};

TEST_F(RandomViews, ReshapeSucceedsExactlyWhenSomeStridesVisitTheSameElements) {
  int possible = 0;
  constexpr int kCases = 3000;
  for (int i = 0; i < kCases; ++i) {
    const View view = DrawView();
    const std::vector<int64_t> offsets = Offsets(view);
    View only_choice = View::Dense(0, view.type, DrawFactors(view.count()));
    for (int64_t& stride : only_choice.strides) stride = offsets[stride] / SizeOf(view.type);
    const bool expected = Offsets(only_choice) == offsets;
    ASSERT_EQ(view.Reshaped(only_choice.shape),
              expected ? std::optional(only_choice) : std::nullopt)
        << ToString(view.shape) << ToString(view.strides) << " to " << ToString(only_choice.shape);
    possible += expected ? 1 : 0;
  }
  EXPECT_GT(possible, kCases / 10);
  EXPECT_LT(possible, kCases * 9 / 10);
}

TEST_F(RandomViews, NoOverlapIsMissed) {
  for (int i = 0; i < 3000; ++i) {
    const View a = DrawView();
    const View b = DrawView();
    const int64_t distance = 2 * Draw(-40, 40);
    const std::set<int64_t> bytes = Bytes(a);
    EXPECT_EQ(a.extent().begin, *bytes.begin());
    EXPECT_EQ(a.extent().end, *bytes.rbegin() + 1);
    const bool repeats = std::ssize(bytes) < a.count() * SizeOf(a.type);
    const bool meet =
        std::ranges::any_of(Bytes(b, distance), [&](int64_t byte) { return bytes.contains(byte); });
    ASSERT_TRUE(!repeats || MayOverlapItself(a)) << "case " << i;
    ASSERT_TRUE(!meet || MayOverlap(a, b, distance)) << "case " << i;
  }
}

TEST(View, NeighbouringColumnsOfOneMatrixDoNotOverlap) {
  const View matrix = View::Dense(0, DType::kF32, {2, 5, 12});
  EXPECT_FALSE(MayOverlap(matrix.Slice(2, 0, 4), matrix.Slice(2, 4, 8), 0));
  EXPECT_TRUE(MayOverlap(matrix.Slice(2, 0, 5), matrix.Slice(2, 4, 8), 0));
  const View every_other = {.shape = {4, 2}, .strides = {5, 2}};
  EXPECT_FALSE(MayOverlap(every_other, every_other, 4));
  EXPECT_TRUE(MayOverlap(every_other, every_other, 8));
}

TEST(View, AShapeThatWouldOverflowIsRefusedEvenIfEmpty) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_THROW(std::ignore = CountOf({kHuge, kHuge}), Error);
  EXPECT_THROW(std::ignore = CountOf({0, kHuge, kHuge}), Error);
  EXPECT_EQ(CountOf({0, kHuge}), 0);
}

}  // namespace
}  // namespace byoblas::runtime
