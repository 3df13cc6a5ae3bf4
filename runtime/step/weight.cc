#include "runtime/step/weight.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/step/views.h"

namespace byoblas::runtime {
namespace {

// The part of `view` that serves a slice of the values, if each of its elements serves `each`.
View Serving(const View& view, size_t axis, int64_t begin, int64_t count, int64_t each) {
  return view.Slice(axis, begin / each, CeilDiv(count, each));
}

}  // namespace

bool Quantization::wide() const {
  return NeedsF64(type) || NeedsF64(scales.type) || (zeros && NeedsF64(zeros->type));
}

int Weight::CodesPerWord(size_t axis) const {
  const bool is_packed = quantization && axis == quantization->packed_axis;
  return is_packed ? 8 * SizeOf(data.type) / BitsOf(quantization->format) : 1;
}

bool Weight::IsShared() const {
  bool is_shared = true;
  ForEachView(*this, [&](Role /*role*/, const View& view) { is_shared &= view.strides[0] == 0; });
  return is_shared;
}

int64_t Weight::Granule(size_t axis) const {
  const bool has_blocks = quantization && axis > 0 && quantization->scales.shape[axis] > 1;
  return std::lcm<int64_t>(CodesPerWord(axis), has_blocks ? quantization->block_along(axis) : 1);
}

Weight Weight::Slice(size_t axis, int64_t begin, int64_t count) const {
  Weight part = {Serving(data, axis, begin, count, CodesPerWord(axis)), quantization};
  if (!part.quantization) return part;
  Quantization& how = *part.quantization;
  const int64_t block = axis > 0 ? how.block_along(axis) : 1;
  how.scales = Serving(how.scales, axis, begin, count, block);
  if (how.zeros) how.zeros = Serving(*how.zeros, axis, begin, count, block);
  if (axis > 0) how.block.at(axis - 1) = std::clamp<int64_t>(count, 1, block);
  if (axis == how.packed_axis) how.packed_size = count;
  return part;
}

Weight Weight::Transposed() const {
  Weight transposed = *this;
  ForEachView(transposed, [](Role /*role*/, View& view) { view = view.Transposed(); });
  if (std::optional<Quantization>& how = transposed.quantization) {
    how->packed_axis = 3 - how->packed_axis;
    std::swap(how->block[0], how->block[1]);
  }
  return transposed;
}

}  // namespace byoblas::runtime
