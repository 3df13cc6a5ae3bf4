#include "runtime/graph/shape_rules.h"

#include <algorithm>
#include <utility>

#include "runtime/base/error.h"

namespace byoblas::runtime {
namespace {

constexpr ErrorKind kInvalid = ErrorKind::kInvalidArgument;

bool MayEqual(int64_t a, int64_t b) { return a == b || a == kSymbolic || b == kSymbolic; }
bool IsKnown(const Dims& shape) { return std::ranges::count(shape, kSymbolic) == 0; }

}  // namespace

bool MayBeEqual(const Dims& a, const Dims& b) { return std::ranges::equal(a, b, MayEqual); }

size_t AxisOf(int64_t axis, size_t rank) {
  const int64_t from_front = axis + (axis < 0 ? static_cast<int64_t>(rank) : 0);
  if (from_front < 0 || std::cmp_greater_equal(from_front, rank)) {
    Fail(kInvalid, "axis ", axis, " is out of range for rank ", rank);
  }
  return from_front;
}

Dims BatchOf(const Dims& shape) {
  return {shape.begin(), shape.end() - std::min<ptrdiff_t>(std::ssize(shape), 2)};
}

Dims Broadcast(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims shape = a.size() < b.size() ? b : a;
  for (size_t back = 1; back <= shorter.size(); ++back) {
    int64_t& size = shape[shape.size() - back];
    const int64_t other = shorter[shorter.size() - back];
    if (other == 1) continue;
    if (size != 1 && !MayEqual(size, other)) {
      Fail(kInvalid, "the shapes ", ToString(a), " and ", ToString(b), " do not broadcast");
    }
    size = size == 1 ? other : std::max(size, other);
  }
  return shape;
}

Dims MatmulShape(Dims a, Dims b, bool transpose_a, bool transpose_b) {
  if (a.empty() || b.empty())
    Fail(kInvalid, "expected operands of rank 1 or more, but got a scalar");
  if (transpose_a && a.size() > 1) std::swap(a.back(), a.end()[-2]);
  if (transpose_b && b.size() > 1) std::swap(b.back(), b.end()[-2]);
  const int64_t rows_of_b = b.size() > 1 ? b.end()[-2] : b.back();
  if (!MayEqual(a.back(), rows_of_b)) {
    Fail(kInvalid, "the operands' shapes contradict the operator: it multiplies ", ToString(a),
         " by ", ToString(b), transpose_a || transpose_b ? " (after transposing)" : "",
         ", whose inner sizes ", a.back(), " and ", rows_of_b, " differ");
  }
  Dims shape = WithErrorPrefix([] { return "batch axes"; },
                               [&] { return Broadcast(BatchOf(a), BatchOf(b)); });
  if (a.size() > 1) shape.push_back(a.end()[-2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

Dims NormShape(std::span<const Dims> inputs) {
  const Dims& rows = inputs.front();
  if (rows.empty()) Fail(kInvalid, "expected an input of rank 1 or more, but got a scalar");
  for (const Dims& parameter : inputs.subspan(1)) {
    if (MayBeEqual(parameter, {rows.back()})) continue;
    Fail(kInvalid, "expected a weight or bias of shape [", rows.back(), "], but got ",
         ToString(parameter));
  }
  return rows;
}

Dims ReshapeShape(const Dims& input, const Dims& wanted) {
  const auto refuse = [&](const char* why) {
    Fail(kInvalid, "cannot reshape ", ToString(input), " to ", ToString(wanted), ": ", why);
  };
  if (std::ranges::count(wanted, -1) > 1) refuse("only one size may be -1");
  // Copied axes cancel out, so the rest can be worked out even if they are symbolic or 0.
  Dims shape = wanted;
  Dims given = wanted;
  Dims rest = input;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (wanted[axis] == 0) {
      if (axis >= input.size()) refuse("a 0 has no axis to copy");
      shape[axis] = std::exchange(rest[axis], 1);
    }
    given[axis] = std::max<int64_t>(wanted[axis], 1);
  }
  if (!IsKnown(rest)) return shape;
  if (const auto free = std::ranges::find(wanted, -1); free != wanted.end()) {
    shape[free - wanted.begin()] = CountOf(rest) / CountOf(given);
  }
  if (IsKnown(input) && CountOf(shape) != CountOf(input)) refuse("the element counts differ");
  return shape;
}

Dims ReshapeShapeLike(const Dims& input, const Dims& wanted, const Dims& like) {
  const auto refuse = [&](const char* why) {
    Fail(kInvalid, "cannot reshape ", ToString(input), " to ", ToString(wanted), " like ",
         ToString(like), ": ", why);
  };
  if (!IsKnown(wanted)) refuse("with a second input, no size may be -1");
  Dims shape = wanted;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 0) continue;
    if (axis >= like.size()) refuse("a 0 has no axis to copy");
    shape[axis] = like[axis];
  }
  if (IsKnown(input) && IsKnown(shape) && CountOf(shape) != CountOf(input)) {
    refuse("the element counts differ");
  }
  return shape;
}

int64_t SliceBound(int64_t bound, int64_t size) {
  return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
}

Dims SlicedShape(Dims shape, int64_t axis, int64_t begin, int64_t end) {
  int64_t& size = shape[AxisOf(axis, shape.size())];
  if (size != kSymbolic) {
    size = std::max<int64_t>(SliceBound(end, size) - SliceBound(begin, size), 0);
  }
  return shape;
}

std::vector<Dims> SplitShapes(const Dims& input, int64_t axis, Dims parts, int64_t count) {
  const size_t index = AxisOf(axis, input.size());
  const int64_t whole = input[index];
  if (parts.empty()) {
    if (whole != kSymbolic && whole % count != 0) {
      Fail(kInvalid, "cannot split a size of ", whole, " into ", count, " equal parts");
    }
    parts = Dims(count, whole == kSymbolic ? kSymbolic : whole / count);
  } else {
    __int128 sum = 0;
    for (const int64_t part : parts) sum += part;
    if (!IsKnown(parts) || (whole != kSymbolic && sum != whole)) {
      Fail(kInvalid, "cannot split a size of ", whole, " into the sizes ", ToString(parts));
    }
  }
  std::vector<Dims> shapes(count, input);
  for (int64_t i = 0; i < count; ++i) shapes[i][index] = parts[i];
  return shapes;
}

Dims GatheredShape(Dims shape, int64_t axis, int world_size) {
  int64_t& size = shape[AxisOf(axis, shape.size())];
  if (size != kSymbolic) size = CountOf({world_size, size});
  return shape;
}

}  // namespace byoblas::runtime
