#pragma once

#include <pthread.h>

#include <mutex>
#include <tuple>

namespace byoblas::runtime {

// The process's one State, locked while this object lives. It is never destroyed, because threads
// and driver callbacks may outlive main, and it is whole in a forked child. No other Global may be
// locked meanwhile.
template <typename State>
class Global {
 public:
  Global() : lock_(Instance().mutex) { std::ignore = made_at_load_; }

  State* operator->() const { return &Instance().state; }
  State& operator*() const { return Instance().state; }

 private:
  struct Guarded {
    std::mutex mutex;
    State state;
  };

  static Guarded& Instance() {
    static Guarded& instance = []() -> Guarded& {
      pthread_atfork([] { Instance().mutex.lock(); }, [] { Instance().mutex.unlock(); }, InChild);
      return *new Guarded;
    }();
    return instance;
  }

  static void InChild() {
    if constexpr (requires(State state) { state.AfterFork(); }) Instance().state.AfterFork();
    Instance().mutex.unlock();
  }

  // A child that was forked while another thread made the instance would wait for it for ever.
  static inline const Guarded* const made_at_load_ = &Instance();

  std::lock_guard<std::mutex> lock_;
};

}  // namespace byoblas::runtime
