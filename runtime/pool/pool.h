// The pool of thread entries. An entry outlives its thread and serves the next one, so there are
// never more entries than there were threads at once.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/pool/context.h"

namespace byoblas::runtime {

struct Counters {
  uint64_t plans = 0;
  uint64_t calls = 0;
  uint64_t recordings = 0;
  uint64_t replays = 0;
};

struct Entry {
  // Guards all but the last group. A call holds it throughout; only this header's functions contend
  // for it.
  std::mutex mutex;
  std::list<Context> contexts;
  LruCache<Kept> plans{4096};  // Found here, a plan costs no lock that other threads take.
  Counters counters;
  // Reused from call to call, so that a call allocates nothing.
  std::vector<int64_t> signature;
  std::vector<std::byte*> slots;

  // Only the thread itself touches these. As thread-locals, they would be gone by the time that a
  // host's static destructor calls us.
  std::string report;
  std::vector<std::vector<int64_t>> inferred_shapes;
  std::vector<DLTensor> unwrapped;

  [[nodiscard]] Context& ContextOf(Device& device) {
    for (Context& context : contexts) {
      if (&context.device() == &device) return context;
    }
    return contexts.emplace_back(device);
  }
};

[[nodiscard]] Entry& ThisThreadsEntry();

// None of the following may be called with an entry locked.

// Drops all that threads keep for a graph. Never calls the driver.
void Forget(uint64_t owner);

void Trim();
void Shutdown();

struct PoolStats {
  size_t entries = 0;
  size_t idle_entries = 0;
  std::map<std::string, size_t> handles;
  Counters counters;
};
[[nodiscard]] PoolStats GetPoolStats();

}  // namespace byoblas::runtime
