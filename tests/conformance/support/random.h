#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>

namespace byoblas::conformance {

// The standard fixes its engines but not its distributions, and a seed must mean one case anywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t Seed() { return engine_(); }

  // In [0, 1).
  double Fraction() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  bool Chance(double probability) { return Fraction() < probability; }

  // Both ends included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }

  template <typename Range>
  auto Pick(const Range& choices) {
    return std::data(choices)[engine_() % std::size(choices)];
  }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return std::data(choices)[engine_() % choices.size()];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace byoblas::conformance
