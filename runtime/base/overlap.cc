#include "runtime/base/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace byoblas::runtime {
namespace {

// A view of which some axes have been set aside.
struct Part {
  const View& view;
  uint64_t axes = ~uint64_t{0};

  [[nodiscard]] int64_t Step(size_t axis) const {
    return (axes >> axis & 1) != 0 ? view.strides[axis] * SizeOf(view.type) : 0;
  }

  // Sets aside the axes that step by whole periods.
  [[nodiscard]] Part Modulo(int64_t period) const {
    Part rest = *this;
    for (size_t axis = 0; axis < view.rank(); ++axis) {
      if (Step(axis) % period == 0) rest.axes &= ~(uint64_t{1} << axis);
    }
    return rest;
  }

  [[nodiscard]] Extent extent() const {
    Extent extent{view.offset, view.offset + SizeOf(view.type)};
    for (size_t axis = 0; axis < view.rank(); ++axis) {
      (Step(axis) < 0 ? extent.begin : extent.end) += (view.shape[axis] - 1) * Step(axis);
    }
    return extent;
  }
};

// Taking a stride as a period, both parts repeat. If they then fit within one period together, they
// meet only if they do so there, which is the same question with fewer axes.
bool MayMeet(const Part& a, const Part& b, int64_t distance) {
  if (a.extent().end <= distance + b.extent().begin ||
      distance + b.extent().end <= a.extent().begin) {
    return false;
  }
  int64_t best_period = 0;
  int64_t best_distance = 0;
  for (const Part* part : {&a, &b}) {
    for (size_t axis = 0; axis < part->view.rank(); ++axis) {
      const int64_t period = std::abs(part->Step(axis));
      if (period <= best_period) continue;
      const Extent first = a.Modulo(period).extent();
      const Extent second = b.Modulo(period).extent();
      const int64_t ahead = ((distance + second.begin - first.begin) % period + period) % period;
      for (const int64_t start : {first.begin + ahead, first.begin + ahead - period}) {
        const int64_t end = start + second.end - second.begin;
        if (std::max(first.end, end) - std::min(first.begin, start) > period) continue;
        best_period = period;
        best_distance = start - second.begin;
      }
    }
  }
  return best_period == 0 || MayMeet(a.Modulo(best_period), b.Modulo(best_period), best_distance);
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
  return a.count() > 0 && b.count() > 0 && MayMeet({a}, {b}, distance);
}

}  // namespace byoblas::runtime
