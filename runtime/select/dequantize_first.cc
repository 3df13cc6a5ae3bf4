#include "runtime/select/dequantize_first.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/select/parts.h"

namespace byoblas::runtime {
namespace {

// Each slab may become several steps, and a node may have only so many.
constexpr int64_t kMostSlabs = 256;

// For few rows a slab should still be in the cache when it is read. For many, its product should be
// large enough to fill a card.
int64_t SlabBytes(const MatmulStep& step) {
  const Weight& b = step.products.front().b;
  const int64_t mebibytes = std::clamp<int64_t>(step.m() / 4, 16, 64);
  const int64_t values = (b.IsShared() ? 1 : step.batch()) * b.size(1) * b.size(2);
  return std::max(mebibytes << 20, values / kMostSlabs * SizeOf(b.type()));
}

// The size of even slabs that cover `size`: a multiple of `granule`, and up to `most` if one is.
int64_t SlabSize(int64_t size, int64_t most, int64_t granule) {
  if (size <= most) return size;
  // Whole tiles keep every slab of the output aligned.
  if (const int64_t tiled = std::lcm<int64_t>(granule, 128); tiled <= most) granule = tiled;
  const int64_t largest = std::max(most / granule * granule, granule);
  const int64_t slabs = CeilDiv(size, largest);
  return RoundUp(CeilDiv(size, slabs), granule);
}

// The part of the step that gives a range of the batch (axis 0) or of n (axis 2).
MatmulStep SliceOf(MatmulStep step, size_t axis, int64_t begin, int64_t count) {
  ForEachView(step, [&](Role role, View& view) {
    if (HasShapeOfOutput(role) || (role == Role::kFactor && axis == 0)) {
      view = view.Slice(axis, begin, count);
    }
  });
  Weight& b = step.products.front().b;
  b = b.Slice(axis, begin, count);
  return step;
}

// The values are laid out as their codes are, with aligned rows.
void AddSlab(MatmulStep step, Slots& slots, Parts& parts) {
  Weight& b = step.products.front().b;
  const Weight distinct = b.IsShared() ? b.Slice(0, 0, 1) : b;
  // Where a word holds one code, only the strides tell along which axis the codes lie.
  const bool k_major = b.CodesPerWord(1) > 1 || (b.CodesPerWord(2) == 1 && b.data.strides[2] != 1);
  const Weight stored = k_major ? distinct.Transposed() : distinct;
  const int64_t pitch = RoundUp(stored.size(2), kMaxAlignment / SizeOf(b.type()));
  const View values = NewTemporary(slots, b.type(), {stored.size(0), stored.size(1), pitch})
                          .Slice(2, 0, stored.size(2));
  parts.AddExtra(DequantizeStep{stored, values});
  b = {(k_major ? values.Transposed() : values).BroadcastTo(b.shape())};
  parts.AddMatmul(std::move(step));
}

}  // namespace

std::vector<Task> DequantizeFirst(const Task& task, Slots& slots) {
  Parts parts(task, "no kernel reads this quantised weight as it is stored");
  const auto& step = std::get<MatmulStep>(task.step);
  const Weight& b = step.products.front().b;
  const int64_t n = b.size(2);
  const int64_t most_columns = SlabBytes(step) / (step.k() * SizeOf(b.type()));
  const int64_t matrices =
      b.IsShared() ? step.batch() : SlabSize(step.batch(), most_columns / n, 1);
  const int64_t columns = SlabSize(n, most_columns, b.Granule(2));
  CheckPartCount(CeilDiv(step.batch(), matrices) * CeilDiv(n, columns));
  for (int64_t matrix = 0; matrix < step.batch(); matrix += matrices) {
    const MatmulStep some = SliceOf(step, 0, matrix, std::min(matrices, step.batch() - matrix));
    for (int64_t column = 0; column < n; column += columns) {
      AddSlab(SliceOf(some, 2, column, std::min(columns, n - column)), slots, parts);
    }
  }
  return parts.Take();
}

}  // namespace byoblas::runtime
