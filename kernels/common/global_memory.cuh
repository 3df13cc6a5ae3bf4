// Predicated loads and stores of global memory, and prefetches.
//
// The loads are volatile and coherent, so that none can move above griddepcontrol.wait. A load that
// is not `inside` its operand reads nothing and gives zeros.
#pragma once

#include <cstddef>
#include <cstdint>

namespace byoblas::kernels {

// An instruction under a predicate, where C++ might give a branch.
#define BYOBLAS_IF(operand, instruction) \
  "{ .reg .pred p; setp.ne.u32 p, " operand ", 0; @p " instruction "; }"

// Loads an element to the low end of a register, with nothing after it that would wait for it.
__device__ inline uint32_t LoadElement(const std::byte* from, bool inside, bool is_f32 = false) {
  uint32_t bits = 0;
  asm volatile(BYOBLAS_IF("%2", "ld.global.u16 %0, [%1]")
               : "+r"(bits)
               : "l"(from), "r"(uint32_t{inside && !is_f32})
               : "memory");
  if (!is_f32) return bits;
  asm volatile(BYOBLAS_IF("%2", "ld.global.u32 %0, [%1]")
               : "+r"(bits)
               : "l"(from), "r"(uint32_t{inside})
               : "memory");
  return bits;
}

// For an element that should be the first to leave the caches.
__device__ inline uint32_t LoadElementOnce(const std::byte* from, bool inside) {
  uint32_t bits = 0;
  asm volatile(BYOBLAS_IF("%2", "ld.global.cs.u16 %0, [%1]")
               : "+r"(bits)
               : "l"(from), "r"(uint32_t{inside})
               : "memory");
  return bits;
}

__device__ inline void StoreElement(std::byte* to, uint32_t bits, bool inside) {
  asm volatile(BYOBLAS_IF("%2", "st.global.u16 [%0], %1")::"l"(to), "r"(bits), "r"(uint32_t{inside})
               : "memory");
}

template <int kCount>
struct Words {
  uint32_t of[kCount];
};
using Vector = Words<4>;  // 16 bytes, the most that one load takes.

template <int kCount>
__device__ Words<kCount> LoadWords(const std::byte* from, bool inside) {
  Words<kCount> v{};
  if constexpr (kCount == 4) {
    asm volatile(BYOBLAS_IF("%5", "ld.global.v4.u32 {%0, %1, %2, %3}, [%4]")
                 : "+r"(v.of[0]), "+r"(v.of[1]), "+r"(v.of[2]), "+r"(v.of[3])
                 : "l"(from), "r"(uint32_t{inside})
                 : "memory");
  } else if constexpr (kCount == 2) {
    asm volatile(BYOBLAS_IF("%3", "ld.global.v2.u32 {%0, %1}, [%2]")
                 : "+r"(v.of[0]), "+r"(v.of[1])
                 : "l"(from), "r"(uint32_t{inside})
                 : "memory");
  } else {
    asm volatile(BYOBLAS_IF("%2", "ld.global.u32 %0, [%1]")
                 : "+r"(v.of[0])
                 : "l"(from), "r"(uint32_t{inside})
                 : "memory");
  }
  return v;
}

__device__ inline uint32_t LoadByte(const std::byte* from, bool inside) {
  uint32_t bits = 0;
  asm volatile(BYOBLAS_IF("%2", "ld.global.u8 %0, [%1]")
               : "+r"(bits)
               : "l"(from), "r"(uint32_t{inside})
               : "memory");
  return bits;
}

__device__ inline void StoreWords(std::byte* to, Words<2> v, bool inside) {
  asm volatile(BYOBLAS_IF("%3", "st.global.v2.u32 [%0], {%1, %2}")::"l"(to), "r"(v.of[0]),
               "r"(v.of[1]), "r"(uint32_t{inside})
               : "memory");
}

__device__ inline void StoreWords(std::byte* to, Vector v, bool inside) {
  asm volatile(BYOBLAS_IF("%5", "st.global.v4.u32 [%0], {%1, %2, %3, %4}")::"l"(to), "r"(v.of[0]),
               "r"(v.of[1]), "r"(v.of[2]), "r"(v.of[3]), "r"(uint32_t{inside})
               : "memory");
}

#undef BYOBLAS_IF

__device__ inline void PrefetchToL2(const std::byte* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace byoblas::kernels
