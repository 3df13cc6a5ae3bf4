// The parameters of the benchmark's own kernels, shared by host and device code.
#pragma once

#include <cstdint>

namespace byoblas::bench {

inline constexpr int kBlockThreads = 256;
inline constexpr int kWarpThreads = 32;
inline constexpr int kBlockWarps = kBlockThreads / kWarpThreads;
inline constexpr int kVectorBytes = 16;

// Uniform random f16 or bf16 values within `spread` of `center`. Any grid.
struct FillParameters {
  static constexpr const char* kKernel = "Fill";
  uint16_t* data;
  int64_t count;
  bool bfloat;
  uint64_t seed;
  float center, spread;
};

// y = x · weight in f64: a warp for each column along the grid's x, and a row for each y.
struct ReferenceParameters {
  static constexpr const char* kKernel = "Reference";
  const double* x;
  const uint16_t* weight;
  double* y;
  int64_t n, k, n_stride, k_stride;
  bool bfloat;
};

// A thread for each vector.
struct CopyParameters {
  static constexpr const char* kKernel = "Copy";
  void* to;
  const void* from;
  int64_t vectors;
};

// Each warp writes the wrapping sum of the 32-bit words that it read. Any grid.
struct ReadParameters {
  static constexpr const char* kKernel = "Read";
  static constexpr int kLoadsInFlight = 8;
  static constexpr int kTileVectors = kLoadsInFlight * kBlockThreads;
  const void* data;
  int64_t tiles;
  uint32_t* sums;
};

struct EmptyParameters {
  static constexpr const char* kKernel = "Empty";
};

}  // namespace byoblas::bench
