// The right-hand factor of a product, which may be quantised.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "runtime/base/codes.h"
#include "runtime/base/view.h"

namespace byoblas::runtime {

// How the codes of a batch of matrices become values:
//
//   (code - zero) * scale               with integer zeros
//   (code - zero_point) * scale + zero  with float zeros, or with none
struct Quantization {
  CodeFormat format = CodeFormat::kUint4;
  DType type = DType::kF16;  // Of the values.
  size_t packed_axis = 1;    // Along which codes fill a stored word, lowest bits first: 1 or 2.
  int64_t packed_size = 0;   // The codes along it. Its last word need not be full.
  // The rows and columns that share a scale. Neither exceeds the matrix, unless that is empty.
  std::array<int64_t, 2> block = {1, 1};
  double zero_point = 0;
  View scales;                // [batch, blocks, blocks]
  std::optional<View> zeros;  // Likewise.

  [[nodiscard]] int64_t block_along(size_t axis) const { return block.at(axis - 1); }
  [[nodiscard]] bool has_float_zeros() const { return zeros && !IsInteger(zeros->type); }
  // Whether its values must be computed in f64.
  [[nodiscard]] bool wide() const;

  bool operator==(const Quantization&) const = default;
};

// A batch of matrices. In a product they are [batch, k, n].
struct Weight {
  View data;  // The values, or the words that hold their codes.
  std::optional<Quantization> quantization;

  // These tell of the values.
  [[nodiscard]] DType type() const { return quantization ? quantization->type : data.type; }
  [[nodiscard]] int64_t size(size_t axis) const {
    return quantization && axis == quantization->packed_axis ? quantization->packed_size
                                                             : data.shape[axis];
  }
  [[nodiscard]] Dims shape() const { return {size(0), size(1), size(2)}; }

  [[nodiscard]] int CodesPerWord(size_t axis) const;
  // Whether every matrix of the batch is the same one.
  [[nodiscard]] bool IsShared() const;
  // A slice must begin at a multiple of this, where a word and a block begin.
  [[nodiscard]] int64_t Granule(size_t axis) const;
  [[nodiscard]] Weight Slice(size_t axis, int64_t begin, int64_t count) const;
  [[nodiscard]] Weight Transposed() const;

  bool operator==(const Weight&) const = default;
};

}  // namespace byoblas::runtime
