#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <mutex>

#include "runtime/base/error.h"

namespace byoblas::runtime {

// A mutex for long sections. In a child that was forked during one, locking throws instead of
// waiting for ever for a thread that is not there.
class ForkAwareMutex {
 public:
  void lock() {
    const auto process = static_cast<uint32_t>(getpid());
    Users users = users_;
    do {
      if (users.count > 0 && users.process != process) {
        Fail(ErrorKind::kUnavailable,
             "the process was forked while another thread was planning this graph; load it again");
      }
    } while (!users_.compare_exchange_weak(users, {process, users.count + 1}));
    mutex_.lock();
  }

  void unlock() {
    mutex_.unlock();
    Users users = users_;
    while (!users_.compare_exchange_weak(users, {users.process, users.count - 1})) {
    }
  }

 private:
  // The threads that hold the mutex or wait for it.
  struct alignas(8) Users {
    uint32_t process;
    uint32_t count;
  };

  std::mutex mutex_;
  std::atomic<Users> users_ = Users{0, 0};
};

}  // namespace byoblas::runtime
