#include "tests/conformance/support/random_layout.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace byoblas::conformance {
namespace {

// The axes, from the innermost in memory to the outermost.
std::vector<size_t> RandomAxisOrder(Random& random, size_t rank, double oddness) {
  std::vector<size_t> order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  if (rank >= 2 && random.Chance(0.4 * oddness)) std::swap(order[0], order[1]);
  if (rank >= 3 && random.Chance(0.3 * oddness)) {
    std::swap(order[random.Between(0, std::ssize(order) - 2)], order.back());
  }
  return order;
}

Shape RandomStrides(Random& random, const Shape& shape, double oddness, bool writable) {
  Shape strides(shape.size());
  int64_t span = random.Chance(0.15 * oddness) ? random.Between(2, 3) : 1;
  const int64_t widest = 4 * Count(shape) + 4096;  // Keeps the padding of thin tensors in bounds.
  for (const size_t axis : RandomAxisOrder(random, shape.size(), oddness)) {
    if (shape[axis] == 1 && random.Chance(oddness)) {
      strides[axis] = random.Pick<int64_t>({0, 1, -5, 7, 1000003});
    } else if (writable || !random.Chance(0.08 * oddness)) {
      strides[axis] = random.Chance(0.1 * oddness) ? -span : span;
      span *= std::max<int64_t>(shape[axis], 1);
      const int64_t padding = random.Pick<int64_t>({1, 2, 3, 4, 8, 16, 64});
      const bool fits = (span + padding) * Count(shape) <= widest * span;
      if (fits && random.Chance(0.35 * oddness)) span += padding;
    }
  }
  return strides;
}

}  // namespace

Layout RandomLayout(Random& random, const Shape& shape, double oddness, bool writable) {
  Layout layout = {.strides = RandomStrides(random, shape, oddness, writable)};
  if (layout.strides == DenseStrides(shape) && random.Chance(0.5)) layout.strides.clear();
  if (random.Chance(0.5 * oddness)) layout.shift = random.Pick<int64_t>({1, 1, 2, 3, 4, 8, 16, 32});
  layout.byte_offset = random.Chance(0.3);
  return layout;
}

}  // namespace byoblas::conformance
