#include "tests/conformance/support/shape.h"

#include <functional>
#include <numeric>
#include <utility>

namespace byoblas::conformance {

int64_t Count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

std::vector<int64_t> Offsets(const Shape& shape, const Shape& strides) {
  const Shape steps = strides.empty() ? DenseStrides(shape) : strides;
  std::vector<int64_t> offsets = {0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<int64_t> finer;
    finer.reserve(offsets.size() * shape[axis]);
    for (const int64_t start : offsets) {
      for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(start + i * steps[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Shape Broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return Broadcast(b, a);
  Shape shape = a;
  for (size_t back = 1; back <= b.size(); ++back) {
    int64_t& size = shape[a.size() - back];
    if (size == 1) size = b[b.size() - back];
  }
  return shape;
}

std::vector<int64_t> BroadcastOffsets(const Shape& from, const Shape& to) {
  Shape strides = DenseStrides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return Offsets(to, strides);
}

std::string ToString(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ",") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace byoblas::conformance
