#include "runtime/plan/arena.h"

#include <algorithm>
#include <map>

#include "runtime/base/error.h"
#include "runtime/device/memory.h"

namespace byoblas::runtime {
namespace {

constexpr int64_t kMaxArenaBytes = int64_t{1} << 56;

// First fit, in an address space without end.
class FreeList {
 public:
  int64_t Take(int64_t bytes) {
    const auto hole = std::ranges::find_if(
        holes_, [&](const auto& candidate) { return candidate.second - candidate.first >= bytes; });
    const auto [begin, end] = *hole;
    holes_.erase(hole);
    if (begin + bytes < end) holes_[begin + bytes] = end;
    return begin;
  }

  void Give(int64_t begin, int64_t bytes) {
    int64_t end = begin + bytes;
    if (const auto after = holes_.extract(end)) end = after.mapped();
    const auto next = holes_.lower_bound(begin);
    const bool joins = next != holes_.begin() && std::prev(next)->second == begin;
    (joins ? std::prev(next)->second : holes_[begin]) = end;
  }

 private:
  std::map<int64_t, int64_t> holes_ = {{0, INT64_MAX}};  // From begin to end.
};

std::vector<int> TemporariesOf(const Task& task, const Slots& slots) {
  std::vector<int> used = {OutputOf(task.step).slot};
  for (const View* input : InputsOf(task.step)) used.push_back(input->slot);
  std::erase_if(used, [&](int slot) { return slots[slot].kind != Slot::Kind::kTemporary; });
  return used;
}

}  // namespace

Arena LayOutArena(std::span<const Task> tasks, const Slots& slots) {
  std::vector<int> uses_left(slots.size());
  for (const Task& task : tasks) {
    for (const int slot : TemporariesOf(task, slots)) ++uses_left[slot];
  }
  const auto bytes_of = [&](int slot) { return RoundUp(slots[slot].bytes, kBufferAlignment); };
  Arena arena;
  FreeList free;
  std::vector<int64_t> offsets(slots.size(), -1);
  for (const Task& task : tasks) {
    const std::vector<int> used = TemporariesOf(task, slots);
    for (const int slot : used) {
      if (offsets[slot] >= 0) continue;
      offsets[slot] = free.Take(bytes_of(slot));
      arena.places.push_back({slot, offsets[slot]});
      arena.bytes = std::max(arena.bytes, offsets[slot] + bytes_of(slot));
      if (arena.bytes > kMaxArenaBytes) {
        Fail(ErrorKind::kOutOfMemory, "the temporaries need more than ", kMaxArenaBytes, " bytes");
      }
    }
    for (const int slot : used) {
      if (--uses_left[slot] == 0) free.Give(offsets[slot], bytes_of(slot));
    }
  }
  return arena;
}

}  // namespace byoblas::runtime
