// The arguments of the general kernels, shared by host and device code.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/base/codes.h"
#include "runtime/base/program.h"

namespace byoblas::kernels {

// Each thread takes this many neighbours of the innermost axis at a time.
inline constexpr int kRunLength = 8;
inline constexpr int kElementwiseThreads = 256;
inline constexpr int kMaxNormThreads = 512;

template <int kRank>
struct Operand {
  void* data = nullptr;
  std::array<int64_t, kRank> strides = {};  // In elements, innermost axis first.
  runtime::DType type = runtime::DType::kF32;
};

struct ElementwiseParams {
  int64_t runs = 0;
  int rank = 0;
  int length = 0;
  bool settles = false;
  std::array<int64_t, runtime::kMaxProgramRank> sizes = {};  // Innermost axis first.
  Operand<runtime::kMaxProgramRank> out;
  std::array<Operand<runtime::kMaxProgramRank>, runtime::kMaxProgramInputs> inputs;
  std::array<runtime::Instruction, runtime::kMaxProgramLength> program;
};

struct NormParams {
  int64_t rows = 0;
  int64_t columns = 0;
  double epsilon = 0;
  runtime::NormKind kind = runtime::NormKind::kRms;
  bool zero_centred = false;
  bool settles = false;
  Operand<2> x, out;
  Operand<1> weight, bias;  // Null data if absent.
};

// A thread takes runs of this many rows, so that what depends on the column is worked out once.
inline constexpr int kDequantizeRows = 8;

// Axes are in the order of columns, rows and batch.
struct DequantizeParams {
  std::array<int64_t, 3> sizes = {};
  std::array<int64_t, 2> block = {};
  runtime::CodeFormat format = runtime::CodeFormat::kUint4;
  int packed_axis = 0;
  int word_bytes = 0;
  int word_shift = 0;  // The logarithm of the codes in a word.
  // A run's codes and its 16-bit values are each one aligned piece of memory, it has one scale, and
  // a thread's rows have one block or one each.
  bool whole_runs = false;
  bool float_zeros = false;
  bool settles = false;
  float zero_point = 0;
  Operand<3> codes, scales, out;
  Operand<3> zeros;  // Null data if absent.
};

}  // namespace byoblas::kernels
