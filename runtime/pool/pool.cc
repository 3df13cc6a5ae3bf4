#include "runtime/pool/pool.h"

#include <dmlc/thread_local.h>

#include <algorithm>
#include <deque>
#include <set>

#include "runtime/base/global.h"

namespace byoblas::runtime {
namespace {

struct Registry {
  std::deque<Entry> storage;
  std::vector<Entry*> entries;
  std::vector<Entry*> idle;

  // The threads that a child lacks may have left their entries locked.
  void AfterFork() {
    std::erase_if(entries, [](Entry* entry) {
      return !std::unique_lock(entry->mutex, std::try_to_lock).owns_lock();
    });
    idle.clear();
  }
};

// A thread's hold on its entry. Letting go calls no driver, and destroys nothing.
class Tenancy {
 public:
  Tenancy() {
    const Global<Registry> registry;
    if (registry->idle.empty()) {
      registry->idle.reserve(registry->entries.size() + 1);  // So that leaving cannot fail.
      entry_ = registry->entries.emplace_back(&registry->storage.emplace_back());
    } else {
      entry_ = registry->idle.back();
      registry->idle.pop_back();
    }
  }
  Tenancy(const Tenancy&) = delete;
  Tenancy& operator=(const Tenancy&) = delete;
  ~Tenancy() { Global<Registry>()->idle.push_back(entry_); }

  [[nodiscard]] Entry& entry() const { return *entry_; }

 private:
  Entry* entry_;
};

template <typename Visitor>
void ForEachEntry(const Visitor& visit) {
  const std::vector<Entry*> entries = Global<Registry>()->entries;
  for (Entry* entry : entries) {
    const std::lock_guard lock(entry->mutex);
    visit(*entry);
  }
}

bool IsIdle(const Entry& entry) {
  const Global<Registry> registry;
  return std::ranges::find(registry->idle, &entry) != registry->idle.end();
}

void Release(bool everything) {
  std::set<Device*> devices;
  ForEachEntry([&](Entry& entry) {
    // A thread that adopts the entry from now on waits for the lock, and then starts afresh.
    const bool unused = everything || IsIdle(entry);
    if (unused) entry.plans.Clear();
    for (Context& context : entry.contexts) {
      if (!context.device().usable()) continue;
      devices.insert(&context.device());
      context.DropLanes();
      if (unused) context.DestroyHandles();
    }
  });
  Collect(/*wait=*/everything);
  for (Device* device : devices) {
    const SlowScope scope(*device);
    device->TrimMemory();
  }
}

}  // namespace

Entry& ThisThreadsEntry() { return dmlc::ThreadLocalStore<Tenancy>::Get()->entry(); }

void Forget(uint64_t owner) {
  ForEachEntry([&](Entry& entry) {
    entry.plans.EraseIf([&](const Kept& plan) { return plan.owner == owner; });
    for (Context& context : entry.contexts) context.Forget(owner);
  });
}

void Trim() { Release(/*everything=*/false); }

void Shutdown() { Release(/*everything=*/true); }

PoolStats GetPoolStats() {
  PoolStats stats;
  ForEachEntry([&](const Entry& entry) {
    ++stats.entries;
    if (IsIdle(entry)) ++stats.idle_entries;
    stats.counters.plans += entry.counters.plans;
    stats.counters.calls += entry.counters.calls;
    stats.counters.recordings += entry.counters.recordings;
    stats.counters.replays += entry.counters.replays;
    for (const Context& context : entry.contexts) {
      for (const auto& [kind, handle] : context.handles()) ++stats.handles[kind->name];
    }
  });
  return stats;
}

}  // namespace byoblas::runtime
