#include "runtime/base/lru_cache.h"

#include <gtest/gtest.h>

#include <array>
#include <set>

namespace byoblas::runtime {
namespace {

TEST(LruCache, EvictsWhatWasUsedLongestAgo) {
  LruCache<char> cache(2);
  EXPECT_EQ(cache.Insert(1, 'a'), std::nullopt);
  EXPECT_EQ(cache.Insert(2, 'b'), std::nullopt);
  EXPECT_EQ(*cache.Find(1), 'a');
  EXPECT_EQ(cache.Insert(3, 'c'), 'b');
  EXPECT_EQ(cache.Find(2), nullptr);
  EXPECT_EQ(cache.Insert(1, 'd'), 'a');
  cache.EraseIf([](char value) { return value == 'c'; });
  EXPECT_EQ(cache.Find(3), nullptr);
  EXPECT_FALSE(cache.full());
}

TEST(Hash, TellsApartSmallSizesAndAlignedPointers) {
  std::set<uint64_t> hashes;
  size_t count = 0;
  for (const int64_t unit : {int64_t{1}, int64_t{1} << 21}) {
    for (int64_t i = 0; i < 32 * 32 * 32; ++i, ++count) {
      const std::array<int64_t, 4> words = {unit, i % 32 * unit, i / 32 % 32 * unit,
                                            i / 1024 * unit};
      hashes.insert(Hash<int64_t>(0, words));
    }
  }
  EXPECT_EQ(hashes.size(), count);
}

}  // namespace
}  // namespace byoblas::runtime
