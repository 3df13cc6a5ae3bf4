#include "runtime/base/view.h"

#include <algorithm>
#include <utility>

#include "runtime/base/error.h"

namespace byoblas::runtime {

int64_t CountOf(const Dims& shape) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    empty |= size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxCount) {
      Fail(ErrorKind::kInvalidArgument, "shape ", ToString(shape), " has more than 2^48 elements");
    }
  }
  return empty ? 0 : count;
}

std::string ToString(const Dims& shape) {
  std::string text = "[";
  for (const int64_t size : shape) text += Concat(text.size() > 1 ? ", " : "", size);
  return text + "]";
}

View View::Dense(int slot, DType type, Dims shape) {
  Dims strides(shape.size());
  int64_t stride = CountOf(shape) == 0 ? 0 : 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis];
  }
  return {.slot = slot, .type = type, .shape = std::move(shape), .strides = std::move(strides)};
}

int64_t View::count() const { return CountOf(shape); }

Extent View::extent() const {
  if (count() == 0) return {};
  Extent extent{offset, offset + SizeOf(type)};
  for (size_t axis = 0; axis < rank(); ++axis) {
    const int64_t reach = (shape[axis] - 1) * strides[axis] * SizeOf(type);
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

int View::alignment() const { return std::min(slot_alignment, AlignmentOf(offset)); }

View View::BroadcastTo(const Dims& target) const {
  View view = *this;
  while (view.strides.size() < target.size()) view.strides.insert(view.strides.begin(), 0);
  view.shape = target;
  return view;
}

View View::Unbroadcast() const {
  View view = *this;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (strides[axis] == 0) view.shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  return view;
}

View View::Slice(size_t axis, int64_t begin, int64_t size) const {
  View view = *this;
  view.offset += begin * strides[axis] * SizeOf(type);
  view.shape[axis] = size;
  if (size == 1) view.strides[axis] = 0;
  return view;
}

View View::Transposed() const {
  View view = *this;
  std::swap(view.shape[rank() - 2], view.shape[rank() - 1]);
  std::swap(view.strides[rank() - 2], view.strides[rank() - 1]);
  return view;
}

std::optional<View> View::Reshaped(const Dims& target) const {
  View view = *this;
  view.shape = target;
  view.strides = Dims(target.size());
  if (count() == 0) return view;

  // From the innermost axis out, each new axis is cut from a run of old ones that step evenly.
  size_t source = rank();
  int64_t run = 1;
  int64_t stride = 0;
  for (size_t axis = target.size(); axis-- > 0;) {
    if (target[axis] == 1) continue;
    while (run % target[axis] != 0) {
      if (shape[--source] == 1) continue;
      if (run == 1) stride = strides[source];
      if (strides[source] != stride * run) return std::nullopt;
      run *= shape[source];
    }
    view.strides[axis] = stride;
    stride *= target[axis];
    run /= target[axis];
  }
  return view;
}

}  // namespace byoblas::runtime
