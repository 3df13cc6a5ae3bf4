#include "contrib/cpu/openblas.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <mutex>

#include "contrib/cpu/openblas_memory.h"

// The parts of its constructor and fork handler, and the way to its workers, which no header
// declares.
extern "C" {
void openblas_read_env();
void gotoblas_dynamic_init();
int blas_get_cpu_number();
int blas_thread_init();
int blas_thread_shutdown_();
int gotoblas_pthread(int threads, void (*routine)(void*), void* argument, int stride);
extern int blas_cpu_number;   // How many threads a product may use, its caller included.
extern int blas_num_threads;  // How many there are, counted likewise.
}

namespace byoblas::cpu {
namespace {

constexpr int kFork = 1 << 16;
// It gives a product one thread for each so many.
constexpr double kMultiplicationsPerThread = 1 << 18;

std::atomic<int> callers = 0;  // Those inside, and kFork for each fork in progress.
std::atomic<int> busy_workers = 0;
int all_workers = 0;
std::atomic<bool> workers_started = false;
std::mutex workers_mutex;  // Held while they start or stop, and over a fork.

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
  if (callers.fetch_sub(amount) >= kMaxBlasCallers) callers.notify_all();
}

void StopWorkers() {
  blas_cpu_number = 1;
  blas_thread_shutdown_();
  ReleaseWorkerBuffers();
  workers_started = false;
}

// Starts all or none: some would take the last threads or memory that the process may have. Until
// then products run on their callers, and they ask again ever more rarely, since asking is slow.
void StartWorkers() {
  static uint64_t requests = 0;
  const std::lock_guard lock(workers_mutex);
  if (workers_started || !std::has_single_bit(++requests)) return;
  if (!ReserveWorkerBuffers(all_workers)) return;
  blas_num_threads = all_workers + 1;
  blas_thread_init();
  if (blas_num_threads <= all_workers) return StopWorkers();
  blas_cpu_number = blas_num_threads;
  workers_started = true;
  requests = 0;
}

void BeforeFork() {
  for (int seen = callers += kFork; seen % kFork != 0; seen = callers) callers.wait(seen);
  workers_mutex.lock();
  if (workers_started) StopWorkers();
}

void InParent() {
  workers_mutex.unlock();
  Leave(kFork);
}

void InChild() {
  workers_mutex.unlock();
  callers = busy_workers = 0;
}

// The workers start at the first product that is large enough to need them, and again after a fork.
[[gnu::constructor]] void Start() {
  openblas_read_env();
  gotoblas_dynamic_init();
  all_workers = blas_get_cpu_number() - 1;
  blas_cpu_number = 1;
  pthread_atfork(BeforeFork, InParent, InChild);
}

}  // namespace

// blas_thread_init's pthread_create. It would raise SIGINT at a refusal, as under a container's
// limit, so this ends its loop instead, with a count of the threads that there are.
extern "C" int byoblas_blas_start_worker(pthread_t* thread, const pthread_attr_t* attributes,
                                         void* (*serve)(void*), void* index) {
  if (pthread_create(thread, attributes, serve, index) != 0) {
    blas_num_threads = static_cast<int>(reinterpret_cast<intptr_t>(index)) + 1;
  }
  return 0;
}

BlasTurn::BlasTurn(double multiplications)
    : workers_(static_cast<int>(
          std::clamp<double>(multiplications / kMultiplicationsPerThread - 1, 0, all_workers))) {
  // Hundreds may be waiting for workers, so each wakes only the next.
  if (workers_ > 0 && Take(busy_workers, workers_, all_workers)) busy_workers.notify_one();
  Take(callers, 1, kMaxBlasCallers);
  if (workers_ > 0 && !workers_started) StartWorkers();
}

BlasTurn::~BlasTurn() {
  Leave(1);
  if (workers_ == 0) return;
  busy_workers -= workers_;
  busy_workers.notify_one();
}

void BlasTurn::Share(int64_t pieces, const void* context,
                     void (*work)(const void*, int64_t)) const {
  std::atomic<int64_t> left;
  auto take_pieces = [&] {
    for (int64_t taken = 0; (taken = left--) > 0;) work(context, pieces - taken);
  };
  left = pieces;
  const auto threads =
      static_cast<int>(workers_started ? std::min<int64_t>(workers_ + 1, pieces) : 1);
  if (threads == 1) return take_pieces();
  gotoblas_pthread(
      threads, [](void* take) { (*static_cast<decltype(take_pieces)*>(take))(); }, &take_pieces, 0);
}

// The shortcut that OpenBLAS 0.3.30 takes for sgemm on Arm's matrix extension gives wrong results.
extern "C" int byoblas_blas_may_use_sme() { return 0; }

}  // namespace byoblas::cpu
