// The loops that need vector instructions, compiled for each set that a processor may have.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/codes.h"
#include "runtime/base/element.h"

namespace byoblas::cpu {

// sums[m, n] += x[m, k] * weights, in f32. Pitches are in elements.
struct Panel {
  runtime::DType type;  // Of the weights: f16, bf16 or f32.
  const std::byte* weights;
  int64_t weight_pitch;
  const float* x;
  int64_t x_pitch;
  float* sums;
  int64_t sum_pitch;
  int64_t m;
  int64_t n;
  int64_t k;
};

// What the codes of one block go through.
template <typename T>
struct Affine {
  [[nodiscard]] T operator()(T code) const { return (code - before) * scale + after; }

  T before;
  T scale;
  T after;
};

// Codes that lie side by side, from the lowest bits of a byte on. Each block of them but the last
// is whole bytes.
struct CodeRun {
  runtime::CodeFormat format;
  const std::byte* codes;
  int64_t first_block;  // The codes in the first block. The others but the last have `block`.
  int64_t block;
  const Affine<float>* affines;  // One for each block.
};

// Rows of [n, k] weights are multiplied so many at a time.
inline constexpr int kWeightRows = 4;
using CodeRuns = std::array<CodeRun, kWeightRows>;

// No processor takes more codes in one step.
inline constexpr int64_t kCodeStep = 32;

struct VectorKernels {
  void (*multiply_nk)(const Panel& panel);  // For weights that are [n, k].
  void (*multiply_kn)(const Panel& panel);
  // The weights are `runs`, of which the first `panel.n` count. They are cut into blocks alike, and
  // every block is whole steps.
  void (*multiply_codes)(const Panel& panel, const CodeRuns& runs);
  void (*decode)(const CodeRun& run, std::span<float> values);
};

// Those that this processor can run, the fastest first.
[[nodiscard]] std::span<const VectorKernels> SupportedKernels();

}  // namespace byoblas::cpu
