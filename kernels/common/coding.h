// The quantised weights that our matmul kernels read as they are stored. Device code includes this
// header too.
//
// Their codes are [n, k], packed along k, in aligned rows. Their scales and zeros are [n, k] too,
// in blocks whose sides are powers of two.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/base/element.h"

namespace byoblas::kernels {

// Signed integers are decoded as unsigned ones, with their top bits flipped.
enum class Codes : uint8_t { kInteger4, kInteger8, kE2M1, kE4M3, kE5M2 };

constexpr int BitsOf(Codes codes) {
  return codes == Codes::kInteger4 || codes == Codes::kE2M1 ? 4 : 8;
}
constexpr bool IsInteger(Codes codes) { return codes <= Codes::kInteger8; }

// A run is the fewest codes along k that may share a scale. k is a multiple of it.
inline constexpr int kRunK = 32;

struct Coding {
  static constexpr int kWhole = 30;  // A shift that leaves 0 of any index.

  Codes codes = Codes::kInteger4;
  bool has_zeros = false;                            // They are bytes, signed if the codes are.
  runtime::DType scale_type = runtime::DType::kF16;  // f16, bf16, f32 or e8m0.
  int scale_bytes = 0;
  uint32_t flip = 0;        // The top bit of each code of a word, if they are signed.
  uint32_t zero_point = 0;  // As a byte, flipped.
  // The scale of a run in a row is element (row >> row_shift) * pitch + (run >> run_shift), and so
  // is its zero.
  int run_shift = 0;
  int row_shift = 0;
  int pitch = 0;
  int batch_stride = 0;
  int last_run = 0;

  bool operator==(const Coding&) const = default;
};

struct Tables {
  const std::byte* scales = nullptr;
  const std::byte* zeros = nullptr;
};

}  // namespace byoblas::kernels
