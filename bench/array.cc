#include "bench/array.h"

#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

namespace byoblas::bench {
namespace {

constexpr int64_t kAlignment = 256;

uint64_t NextSeed() {
  static uint64_t seed = 0;
  return ++seed;
}

}  // namespace

Array::Array(DLDataType dtype, Shape shape, int64_t copies, Distribution distribution)
    : dtype_(dtype),
      shape_(std::move(shape)),
      copies_(copies),
      pitch_(DivideUp(ElementCount(shape_) * kElementBytes, kAlignment) * kAlignment),
      memory_(Allocate(copies_ * pitch_)) {
  Launch({.x = int64_t{8} * card().multiprocessors},
         FillParameters{.data = reinterpret_cast<uint16_t*>(memory_.get()),
                        .count = copies_ * pitch_ / kElementBytes,
                        .bfloat = IsBfloat(dtype),
                        .seed = NextSeed(),
                        .center = static_cast<float>(distribution.mean),
                        .spread = static_cast<float>(std::sqrt(3 * distribution.variance))});
  Wait();  // The values may now be promised as stable, and used on any stream.
}

int64_t ElementCount(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

}  // namespace byoblas::bench
