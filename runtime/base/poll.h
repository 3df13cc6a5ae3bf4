#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace byoblas::runtime {

using Clock = std::chrono::steady_clock;

// Whether `done` came true in time. Pauses grow with the time spent, so that a short wait ends
// promptly and a long one costs little.
template <typename Done>
[[nodiscard]] bool PollUntil(Clock::time_point deadline, const Done& done) {
  constexpr Clock::duration kSpin = std::chrono::milliseconds(1);
  constexpr Clock::duration kLongestPause = std::chrono::milliseconds(10);
  const Clock::time_point start = Clock::now();
  while (!done()) {
    const Clock::time_point now = Clock::now();
    if (now >= deadline) return false;
    if (now - start < kSpin) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min((now - start) / 16, kLongestPause));
    }
  }
  return true;
}

}  // namespace byoblas::runtime
