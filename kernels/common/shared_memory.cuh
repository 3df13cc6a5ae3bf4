// Shared memory by its 32-bit addresses, which is how PTX instructions take it.
#pragma once

#include <cstdint>

namespace byoblas::kernels {

// The address of a byte of shared memory.
using Shared = uint32_t;

__device__ inline Shared SharedAddress(const void* pointer) {
  return static_cast<Shared>(__cvta_generic_to_shared(pointer));
}

template <typename T>
__device__ T& At(Shared address) {
  // CUDA 13.0's memory space optimisation may never end if it can see where the address came from.
  asm("" : "+r"(address));
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

// A predicated load, where C++ might give a branch. Without it, the value is anything.
__device__ inline uint4 LoadSharedIf(bool wanted, Shared from) {
  uint4 v;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.shared.v4.u32 {%0, %1, %2, %3}, [%4]; }"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(from), "r"(uint32_t{wanted})
               : "memory");
  return v;
}

}  // namespace byoblas::kernels
