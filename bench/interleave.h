// Comparing timings fairly on a machine whose speed drifts.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <numeric>
#include <random>
#include <vector>

namespace byoblas::bench {

using Clock = std::chrono::steady_clock;

[[nodiscard]] inline double Microseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

// Each round calls `measure(i)` once for every i below `count`, in a new order. Returns the
// medians.
template <typename Measure>
[[nodiscard]] std::vector<double> InterleavedMedians(size_t count, int rounds,
                                                     const Measure& measure) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(count);
  std::vector<std::vector<double>> samples(count);
  for (int round = 0; round < rounds; ++round) {
    std::ranges::shuffle(order, random);
    for (const size_t i : order) samples[i].push_back(measure(i));
  }
  std::vector<double> medians(count);
  for (size_t i = 0; i < count; ++i) {
    std::ranges::sort(samples[i]);
    medians[i] = samples[i][rounds / 2];
  }
  return medians;
}

}  // namespace byoblas::bench
