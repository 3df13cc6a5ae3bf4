#include "runtime/base/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace byoblas::runtime {
namespace {

// The bytes that a view touches, leaving out the axes that step by whole periods.
Extent ExtentModulo(const View& view, int64_t period) {
  Extent extent{view.offset, view.offset + SizeOf(view.type)};
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    const int64_t step = view.strides[axis] * SizeOf(view.type);
    if (step % period != 0) (step < 0 ? extent.begin : extent.end) += (view.shape[axis] - 1) * step;
  }
  return extent;
}

bool Interleave(const View& a, const View& b, int64_t distance, int64_t period) {
  const Extent first = ExtentModulo(a, period);
  const Extent second = ExtentModulo(b, period);
  const int64_t start = ((distance + second.begin - first.begin) % period + period) % period;
  return start >= first.end - first.begin && start + (second.end - second.begin) <= period;
}

}  // namespace

bool MayOverlapItself(const View& view) {
  if (view.count() == 0) return false;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1) axes.emplace_back(std::abs(view.strides[axis]), view.shape[axis]);
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  for (const auto& [stride, size] : axes) {
    if (stride <= reach) return true;
    reach += stride * (size - 1);
  }
  return false;
}

bool MayOverlap(const View& a, const View& b, int64_t distance) {
  if (a.count() == 0 || b.count() == 0) return false;
  const Extent first = a.extent();
  const Extent second = b.extent();
  if (first.end <= distance + second.begin || distance + second.end <= first.begin) return false;
  for (const View* view : {&a, &b}) {
    for (const int64_t stride : view->strides) {
      const int64_t period = std::abs(stride) * SizeOf(view->type);
      if (period != 0 && Interleave(a, b, distance, period)) return false;
    }
  }
  return true;
}

}  // namespace byoblas::runtime
