// What byoblas is measured against. Each baseline serves one thread.
#pragma once

#include <cstdint>

#include "bench/dense.h"
#include "bench/timing.h"

namespace byoblas::bench {

inline constexpr const char* kTvm = "TVM's procedure";
inline constexpr const char* kCublasLt = "cuBLASLt";

// As TVM's cuBLAS runtime does: a cached handle, preference and 32 MiB workspace, with new
// descriptors and a heuristic query on each call. Takes m from the call.
[[nodiscard]] Way TvmProcedure(const Dense& dense);

// A bare cublasLtMatmul with the heuristic's first algorithm, planned once for `example`.
[[nodiscard]] Way CachedMatmul(const Dense& dense, const Call& example);

[[nodiscard]] Contestant EnterTvm(const Dense& dense, const Operands& operands);
[[nodiscard]] Contestant EnterCublasLt(const Dense& dense, const Operands& operands);

// The least that any launch costs.
[[nodiscard]] Contestant EnterEmptyKernel();

// One kernel that reads up to `bytes` of random data and does nothing else, with several grids.
[[nodiscard]] Contestants EnterReaders(int64_t bytes);

}  // namespace byoblas::bench
