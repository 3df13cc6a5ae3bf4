// Host and device code include this header.
#pragma once

namespace byoblas::kernels {

[[nodiscard]] constexpr int CeilDiv(int value, int divisor) {
  return (value + divisor - 1) / divisor;
}

[[nodiscard]] constexpr int RoundUp(int value, int multiple) {
  return CeilDiv(value, multiple) * multiple;
}

// Divides a thread's index with one multiplication. Exact for indices and values up to 1024.
struct Divisor {
  static constexpr int kShift = 20;

  constexpr explicit Divisor(int divisor = 1)
      : value(divisor), inverse(CeilDiv(1 << kShift, divisor)) {}
  [[nodiscard]] constexpr int Quotient(int index) const { return index * inverse >> kShift; }
  [[nodiscard]] constexpr int Remainder(int index) const { return index - Quotient(index) * value; }

  int value;
  int inverse;
};

}  // namespace byoblas::kernels
