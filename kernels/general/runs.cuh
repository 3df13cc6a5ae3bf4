// Loads and stores of runs, in any type and with any stride.
#pragma once

#include "kernels/common/elements.cuh"
#include "kernels/general/params.h"

namespace byoblas::kernels {

template <typename T>
struct alignas(sizeof(T) == 1 ? 8 : 16) Run {
  T at[kRunLength];
};

template <typename T, typename Function>
__device__ __forceinline__ Run<T> MakeRun(Function element) {
  Run<T> run;
#pragma unroll
  for (int i = 0; i < kRunLength; ++i) run.at[i] = element(i);
  return run;
}

template <typename Element>
__device__ __forceinline__ bool IsWholeVector(const Element* first, int64_t stride, int count) {
  return stride == 1 && count == kRunLength &&
         reinterpret_cast<uintptr_t>(first) % alignof(Run<Element>) == 0;
}

// Moves a Run in words as wide as its alignment; left to itself, the compiler splits the copy.
template <typename Element>
__device__ __forceinline__ void CopyRun(void* to, const void* from) {
  using Word = std::conditional_t<sizeof(Element) == 1, uint2, uint4>;
#pragma unroll
  for (size_t i = 0; i < sizeof(Run<Element>) / sizeof(Word); ++i) {
    static_cast<Word*>(to)[i] = static_cast<const Word*>(from)[i];
  }
}

// Elements past `count` are 0.
template <typename T, int kRank>
__device__ __forceinline__ Run<T> Load(const Operand<kRank>& from, int64_t offset, int count) {
  return WithElement(from.type, [&]<typename Element>(Element) {
    const Element* first = static_cast<const Element*>(from.data) + offset;
    const int64_t stride = from.strides[0];
    if (IsWholeVector(first, stride, count)) {
      Run<Element> raw;
      CopyRun<Element>(&raw, first);
      return MakeRun<T>([&](int i) { return Widen<T>(raw.at[i]); });
    }
    return MakeRun<T>([&](int i) { return i < count ? Widen<T>(first[i * stride]) : T(0); });
  });
}

template <typename T, int kRank>
__device__ __forceinline__ T LoadOne(const Operand<kRank>& from, int64_t offset) {
  return WithElement(from.type, [&]<typename Element>(Element) {
    return Widen<T>(static_cast<const Element*>(from.data)[offset]);
  });
}

template <typename T, int kRank>
__device__ __forceinline__ void Store(const Operand<kRank>& to, int64_t offset, int count,
                                      const Run<T>& values) {
  WithElement(to.type, [&]<typename Element>(Element) {
    Element* first = static_cast<Element*>(to.data) + offset;
    const auto raw = MakeRun<Element>([&](int i) { return Narrow<Element>(values.at[i]); });
    if (IsWholeVector(first, to.strides[0], count)) return CopyRun<Element>(first, &raw);
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) {
      if (i < count) first[i * to.strides[0]] = raw.at[i];
    }
  });
}

__device__ __forceinline__ int RunCount(int64_t size, int64_t column) {
  return static_cast<int>(min(size - column, int64_t{kRunLength}));
}

// Divides `index` by `size` and returns the remainder, in 32 bits where that is enough.
__device__ __forceinline__ int64_t TakeDigit(int64_t& index, int64_t size) {
  const int64_t whole = index;
  index = (whole | size) >> 32 == 0 ? static_cast<uint32_t>(whole) / static_cast<uint32_t>(size)
                                    : whole / size;
  return whole - index * size;
}

}  // namespace byoblas::kernels
