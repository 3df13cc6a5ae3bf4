// The operands of one step in host memory, encoded and decoded with none of the library's code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/base/view.h"

namespace byoblas::test {

using Bytes = std::vector<std::byte>;

// Every byte that is not an element of an input has this value, which makes a NaN in each float
// type. So a stray read spoils the result, and a stray or missing write shows.
inline constexpr std::byte kPoison{0xff};

// Inputs are `scale` times a multiple of 1/64, which is within 1 of `centre`. With a power of two
// as the scale, bf16 holds them exactly, and f32 the sums of their products.
struct Values {
  double scale = 1;
  double centre = 0;
};

// Takes f16, bf16, f32 and f64, and other types as bytes. Each tensor has a slot of its own, and
// padding after each row.
class HostTensors {
 public:
  // A `misaligned` tensor starts one element past a 16-byte boundary.
  runtime::View AddInput(runtime::DType type, const runtime::Dims& shape, Values values = {},
                         bool misaligned = false);
  runtime::View AddOutput(runtime::DType type, const runtime::Dims& shape, bool misaligned = false);

  // Each byte is what `draw` makes of a random one. `padding` counts elements.
  runtime::View AddBytes(runtime::DType type, const runtime::Dims& shape, int padding,
                         const std::function<uint8_t(uint8_t)>& draw);

  [[nodiscard]] const std::vector<Bytes>& slots() const { return slots_; }

  // The elements of one row along the last axis. Rows are counted across all the other axes.
  [[nodiscard]] std::vector<double> Row(const runtime::View& view, int64_t row) const;

 private:
  runtime::View Add(runtime::DType type, const runtime::Dims& shape, int64_t padding,
                    bool misaligned);
  uint64_t Random() { return random_ = random_ * 6364136223846793005 + 1442695040888963407; }

  std::vector<Bytes> slots_;
  uint64_t random_ = 1;
};

[[nodiscard]] inline int64_t RowCount(const runtime::View& view) {
  return view.count() / view.shape.back();
}

// In bytes from the start of the view's slot.
[[nodiscard]] int64_t RowOffset(const runtime::View& view, int64_t row);

// HostTensors::Row, from another copy of the view's slot.
[[nodiscard]] std::vector<double> DecodeRow(const Bytes& slot, const runtime::View& view,
                                            int64_t row);

}  // namespace byoblas::test
