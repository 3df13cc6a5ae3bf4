#include "contrib/cpu/openblas.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <system_error>
#include <vector>

// The parts of its constructor and fork handler, which no header declares.
extern "C" {
void openblas_read_env();
void gotoblas_dynamic_init();
int blas_get_cpu_number();
int blas_thread_init();
int blas_thread_shutdown_();
extern int blas_cpu_number;
extern int blas_num_threads;
}

namespace byoblas::cpu {
namespace {

// It has 256 buffers: one for each of up to 128 threads of its own, and one for each caller.
constexpr int kMaxCallers = 64;
constexpr int kFork = 1 << 16;
// It gives a product one thread for each so many.
constexpr double kMultiplicationsPerThread = 1 << 18;

std::atomic<int> callers = 0;  // Those inside, and kFork for each fork in progress.
std::atomic<int> busy_workers = 0;
int all_workers = 0;
std::atomic<bool> workers_started = false;

// Sleeps until `used` is below `limit`, adds `amount`, and tells whether it is still below.
bool Take(std::atomic<int>& used, int amount, int limit) {
  for (int seen = used;; seen = used) {
    if (seen >= limit) {
      used.wait(seen);
    } else if (used.compare_exchange_weak(seen, seen + amount)) {
      return seen + amount < limit;
    }
  }
}

void Leave(int amount) {
  if (callers.fetch_sub(amount) >= kMaxCallers) callers.notify_all();
}

bool CanStartThreads(int count) {
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  std::mutex gate;
  try {
    const std::lock_guard closed(gate);
    for (int i = 0; i < count; ++i) {
      threads.push_back(std::async(std::launch::async, [&] { std::unique_lock{gate}.unlock(); }));
    }
  } catch (const std::system_error&) {
    count = -1;
  }
  threads.clear();
  return count >= 0;
}

// OpenBLAS raises SIGINT if it is refused a thread, as under a container's limit. So we ask first,
// and for one more, since the system may still count a thread that has just been joined.
void StartWorkers() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (workers_started) return;
  blas_cpu_number = blas_num_threads = CanStartThreads(all_workers + 1) ? all_workers + 1 : 1;
  blas_thread_init();
  workers_started = true;
}

void BeforeFork() {
  for (int seen = callers += kFork; seen % kFork != 0; seen = callers) callers.wait(seen);
  blas_thread_shutdown_();
  workers_started = false;
}

// The workers start at the first product that is large enough to need them, and again after a fork.
[[gnu::constructor]] void Start() {
  openblas_read_env();
  gotoblas_dynamic_init();
  all_workers = blas_get_cpu_number() - 1;
  pthread_atfork(BeforeFork, [] { Leave(kFork); }, [] { callers = busy_workers = 0; });
}

}  // namespace

BlasTurn::BlasTurn(double multiplications)
    : workers_(static_cast<int>(
          std::clamp<double>(multiplications / kMultiplicationsPerThread - 1, 0, all_workers))) {
  // Hundreds may be waiting for workers, so each wakes only the next.
  if (workers_ > 0 && Take(busy_workers, workers_, all_workers)) busy_workers.notify_one();
  Take(callers, 1, kMaxCallers);
  if (workers_ > 0 && !workers_started) StartWorkers();
}

BlasTurn::~BlasTurn() {
  Leave(1);
  if (workers_ == 0) return;
  busy_workers -= workers_;
  busy_workers.notify_one();
}

}  // namespace byoblas::cpu
