// Asynchronous copies from global to shared memory (cp.async), for sm_80 and later.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/common/shared_memory.cuh"

namespace byoblas::kernels {

// Data that is read once, such as weights, should leave L2 before data that every block reads.
enum class Reuse { kOnce, kOften };

// Before 13.4, ptxas can give a copy that has a cache hint a descriptor that nothing writes. So
// only machine code has the hint, where //tests/kernels:machine_code_test can look for that. The
// PTX, which a user's driver compiles, has none.
#if __CUDA_ARCH__ < 900 || defined(__CUDA_ARCH_FEAT_SM90_ALL)
inline constexpr bool kHintsCopies = true;
#else
inline constexpr bool kHintsCopies = false;
#endif

// Starts to copy a 16-byte vector to shared memory, or zeros if it is not `inside` its operand.
template <Reuse kReuse>
__device__ void CopyAsync(Shared to, const std::byte* from, bool inside) {
  if constexpr (kHintsCopies && kReuse == Reuse::kOnce) {
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    asm volatile(
        "{ .reg .pred outside; setp.eq.u32 outside, %2, 0;"
        "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, outside, %3; }" ::"r"(to),
        "l"(from), "r"(uint32_t{inside}), "l"(policy)
        : "memory");
  } else {
    asm volatile(
        "{ .reg .pred outside; setp.eq.u32 outside, %2, 0;"
        "cp.async.cg.shared.global [%0], [%1], 16, outside; }" ::"r"(to),
        "l"(from), "r"(uint32_t{inside})
        : "memory");
  }
}

// Starts to copy the first `bytes` of a vector, up to all 16, and zeros for the rest.
__device__ inline void CopyFirstBytesAsync(Shared to, const std::byte* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
               : "memory");
}

__device__ inline void CommitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most `kPending` of this thread's groups of copies are in flight.
template <int kPending>
__device__ void AwaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// AwaitCopies for a count, up to `kMost`, that is known only at run time. The instruction takes an
// immediate, so this is a chain of comparisons.
template <int kMost, int kLeast = 0>
__device__ void AwaitCopiesUpTo(int pending) {
  if constexpr (kLeast < kMost) {
    if (pending > kLeast) return AwaitCopiesUpTo<kMost, kLeast + 1>(pending);
  }
  AwaitCopies<kLeast>();
}

}  // namespace byoblas::kernels
