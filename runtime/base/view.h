// Strided views of tensors. A view names a slot, not an address, so one plan serves any pointers.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/dtype.h"
#include "runtime/base/small_vector.h"

namespace byoblas::runtime {

using Dims = SmallVector<int64_t, 4>;

inline constexpr int kMaxRank = 32;
// Of elements. It leaves room for their size, padding and sums of a few extents within int64.
inline constexpr int64_t kMaxCount = int64_t{1} << 48;

// No implementation asks more of an operand, so plans do not tell larger alignments apart.
inline constexpr int kMaxAlignment = 16;

// A half-open range of bytes, counted from a slot's address.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};

struct View {
  int slot = -1;
  int64_t offset = 0;  // Bytes from the slot's address to the first element.
  DType type = DType::kF32;
  Dims shape;
  Dims strides;  // In elements; 0 on an axis that is broadcast or has size 1.
  int slot_alignment = kMaxAlignment;
  bool stable = false;     // No work in flight writes it, so a kernel may read it early.
  bool read_only = false;  // An input that the call never writes, though earlier work may.

  [[nodiscard]] static View Dense(int slot, DType type, Dims shape);

  [[nodiscard]] size_t rank() const { return shape.size(); }
  [[nodiscard]] int64_t count() const;
  [[nodiscard]] Extent extent() const;
  [[nodiscard]] bool is_dense() const { return strides == Dense(slot, type, shape).strides; }
  // Of the first element's address, in bytes, up to kMaxAlignment.
  [[nodiscard]] int alignment() const;

  [[nodiscard]] View BroadcastTo(const Dims& target) const;
  // Each broadcast axis cut back to size 1.
  [[nodiscard]] View Unbroadcast() const;
  [[nodiscard]] View Slice(size_t axis, int64_t begin, int64_t size) const;
  // With the last two axes swapped.
  [[nodiscard]] View Transposed() const;
  // Nothing if that would need a copy.
  [[nodiscard]] std::optional<View> Reshaped(const Dims& target) const;

  bool operator==(const View&) const = default;
};

// Throws if the elements could not be addressed.
[[nodiscard]] int64_t CountOf(const Dims& shape);
[[nodiscard]] std::string ToString(const Dims& shape);

[[nodiscard]] constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

[[nodiscard]] constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return CeilDiv(value, multiple) * multiple;
}

// The largest power of two, up to kMaxAlignment, that divides `bytes`.
[[nodiscard]] constexpr int AlignmentOf(uint64_t bytes) {
  bytes |= kMaxAlignment;
  return static_cast<int>(bytes & -bytes);
}

}  // namespace byoblas::runtime
