#include "runtime/base/small_vector.h"

#include <gmock/gmock.h>

#include <random>
#include <vector>

namespace byoblas::runtime {
namespace {

TEST(SmallVector, DoesWhatAVectorDoesOnBothSidesOfItsInlineSize) {
  std::mt19937 random(0);
  SmallVector<int, 3> small;
  std::vector<int> expected;
  for (int value = 0; value < 2000; ++value) {
    const SmallVector<int, 3> small_before = small;
    const std::vector<int> before = expected;
    const auto index = static_cast<ptrdiff_t>(random() % (expected.size() + 1));
    if (const auto choice = random() % 4; choice == 0) {
      const size_t size = random() % 7;
      small.resize(size, value);
      expected.resize(size, value);
    } else if (choice == 1 || index == std::ssize(expected)) {
      small.insert(small.begin() + index, value);
      expected.insert(expected.begin() + index, value);
    } else {
      small.erase(small.begin() + index);
      expected.erase(expected.begin() + index);
    }
    ASSERT_THAT(small, testing::ElementsAreArray(expected));
    ASSERT_EQ(small == small_before, expected == before);
    ASSERT_EQ(small < small_before, expected < before);
  }
}

}  // namespace
}  // namespace byoblas::runtime
