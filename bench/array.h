// Random f16 and bf16 tensors on the card.
#pragma once

#include <array>
#include <cstdint>

#include "bench/card.h"
#include "byoblas/types.hpp"

namespace byoblas::bench {

inline constexpr std::array<DLDataType, 2> kTypes = {kFloat16, kBFloat16};
inline constexpr int64_t kElementBytes = 2;

[[nodiscard]] inline bool IsBfloat(DLDataType dtype) { return dtype.code == kDLBfloat; }

struct Distribution {
  double mean = 0;
  double variance = 1;
};

// Tensors of one shape, each with its own values and aligned as an allocation would be.
class Array {
 public:
  Array(DLDataType dtype, Shape shape, int64_t copies, Distribution distribution = {});

  // Indices wrap around. The tensor borrows from this array.
  [[nodiscard]] DLTensor operator[](int64_t index) const {
    return DenseTensor(memory_.get() + index % copies_ * pitch_, kCard, dtype_, shape_);
  }

 private:
  DLDataType dtype_;
  Shape shape_;
  int64_t copies_;
  int64_t pitch_;  // Bytes from one copy to the next.
  DeviceMemory memory_;
};

[[nodiscard]] int64_t ElementCount(std::span<const int64_t> shape);

[[nodiscard]] inline std::span<const int64_t> ShapeOf(const DLTensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.ndim)};
}

}  // namespace byoblas::bench
