// Highway includes this file once for each set of instructions.
#include "contrib/cpu/vector_kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

// Without assertions and its own dispatch, Highway needs no library.
#define HWY_IS_DEBUG_BUILD 0
#define HWY_DISABLED_TARGETS ~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "contrib/cpu/vector_kernels.cc"
#include <hwy/foreach_target.h>  // It must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace byoblas::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using runtime::CodeFormat;
using runtime::DType;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<uint32_t> kWords;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<decltype(kFloats)>;
using Words = hn::Vec<decltype(kWords)>;

// As many rows of x are taken at a time as the registers hold sums for.
constexpr int kMostRows = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE2 ? 2 : 4;

// Up to a vector's worth, and zeros after them.
template <typename Element>
HWY_INLINE Floats Load(const Element* from, int64_t count) {
  if constexpr (std::is_same_v<Element, float>) {
    return count == kLanes ? hn::LoadU(kFloats, from) : hn::LoadN(kFloats, from, count);
  } else {
    constexpr hn::Rebind<uint16_t, decltype(kFloats)> kHalves;
    const auto* bits = reinterpret_cast<const uint16_t*>(from);
    const auto halves =
        count == kLanes ? hn::LoadU(kHalves, bits) : hn::LoadN(kHalves, bits, count);
    if constexpr (std::is_same_v<Element, hwy::bfloat16_t>) {
      return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kWords, halves)));
    } else {
      return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<Element, decltype(kFloats)>(), halves));
    }
  }
}

template <typename Element>
using WeightRows = std::array<const Element*, kWeightRows>;

// Past the end, the last row is taken again.
template <typename Element>
HWY_INLINE WeightRows<Element> RowsFrom(const Panel& panel, int64_t first, int64_t end) {
  WeightRows<Element> rows;
  for (int i = 0; i < kWeightRows; ++i) {
    rows[i] = reinterpret_cast<const Element*>(panel.weights) +
              std::min(first + i, end - 1) * panel.weight_pitch;
  }
  return rows;
}

template <typename Element, int kRows>
HWY_INLINE void AddProducts(const WeightRows<Element>& weights, const float* x, int64_t x_pitch,
                            int64_t at, int64_t count, Floats (&sums)[kRows][kWeightRows]) {
  for (int j = 0; j < kWeightRows; ++j) {
    const Floats weight = Load(weights[j] + at, count);
    for (int i = 0; i < kRows; ++i)
      sums[i][j] = hn::MulAdd(weight, Load(x + i * x_pitch + at, count), sums[i][j]);
  }
}

template <int kRows>
HWY_INLINE void AddToPanel(const Panel& panel, int64_t row, int64_t column,
                           const Floats (&sums)[kRows][kWeightRows]) {
  for (int i = 0; i < kRows; ++i) {
    float* to = panel.sums + (row + i) * panel.sum_pitch + column;
    for (int j = 0; j < kWeightRows; ++j) {
      if (column + j < panel.n) to[j] += hn::ReduceSum(kFloats, sums[i][j]);
    }
  }
}

// The rows of x from `row` on, times the rows of weights from `column` on.
template <typename Element, int kRows>
void MultiplyRows(const Panel& panel, int64_t row, int64_t column) {
  constexpr size_t kLineBytes = 64;
  const auto weights = RowsFrom<Element>(panel, column, panel.n);
  const Element* next = weights.back() + panel.weight_pitch;
  for (; row + kRows <= panel.m; row += kRows) {
    Floats sums[kRows][kWeightRows];
    for (auto& of_row : sums) std::ranges::fill(of_row, hn::Zero(kFloats));
    const float* x = panel.x + row * panel.x_pitch;
    int64_t at = 0;
    for (; at + kLanes <= panel.k; at += kLanes) {
      // The processor cannot foresee several short streams. Where the next rows are dense, this
      // goes through them in order.
      for (size_t byte = 0; byte < kWeightRows * kLanes * sizeof(Element); byte += kLineBytes) {
        __builtin_prefetch(reinterpret_cast<const std::byte*>(next + kWeightRows * at) + byte);
      }
      AddProducts(weights, x, panel.x_pitch, at, kLanes, sums);
    }
    if (at < panel.k) AddProducts(weights, x, panel.x_pitch, at, panel.k - at, sums);
    AddToPanel(panel, row, column, sums);
  }
  if constexpr (kRows > 1) {
    if (row < panel.m) MultiplyRows<Element, kRows / 2>(panel, row, column);
  }
}

template <typename Element>
void MultiplyNkOf(const Panel& panel) {
  for (int64_t column = 0; column < panel.n; column += kWeightRows)
    MultiplyRows<Element, kMostRows>(panel, 0, column);
}

// Adds kDepth rows of weights, from row `at` on, to some columns of every row of sums.
template <int kDepth, typename Element>
HWY_INLINE void AddMultiples(const Panel& panel, const WeightRows<Element>& rows, int64_t at,
                             int64_t column, int64_t count) {
  Floats weights[kDepth];
  for (int j = 0; j < kDepth; ++j) weights[j] = Load(rows[j] + column, count);
  for (int64_t i = 0; i < panel.m; ++i) {
    const float* x = panel.x + i * panel.x_pitch + at;
    float* sums = panel.sums + i * panel.sum_pitch + column;
    Floats sum = hn::Mul(weights[0], hn::Set(kFloats, x[0]));
    for (int j = 1; j < kDepth; ++j) sum = hn::MulAdd(weights[j], hn::Set(kFloats, x[j]), sum);
    sum = hn::Add(sum, Load(sums, count));
    count == kLanes ? hn::StoreU(sum, kFloats, sums) : hn::StoreN(sum, kFloats, sums, count);
  }
}

// By value, so that no store to the sums can seem to change the panel.
template <typename Element, int kDepth = kWeightRows>
void MultiplyKnOf(const Panel panel, int64_t at = 0) {
  for (; at + kDepth <= panel.k; at += kDepth) {
    const auto rows = RowsFrom<Element>(panel, at, panel.k);
    int64_t column = 0;
    for (; column + kLanes <= panel.n; column += kLanes)
      AddMultiples<kDepth>(panel, rows, at, column, kLanes);
    if (column < panel.n) AddMultiples<kDepth>(panel, rows, at, column, panel.n - column);
  }
  if constexpr (kDepth > 1) MultiplyKnOf<Element, 1>(panel, at);
}

void MultiplyNk(const Panel& panel) {
  if (panel.type == DType::kF16) return MultiplyNkOf<hwy::float16_t>(panel);
  panel.type == DType::kBF16 ? MultiplyNkOf<hwy::bfloat16_t>(panel) : MultiplyNkOf<float>(panel);
}

void MultiplyKn(const Panel& panel) {
  if (panel.type == DType::kF16) return MultiplyKnOf<hwy::float16_t>(panel);
  panel.type == DType::kBF16 ? MultiplyKnOf<hwy::bfloat16_t>(panel) : MultiplyKnOf<float>(panel);
}

// As ValueOfCode, for the code that begins at bit kShift of each lane.
template <CodeFormat kFormat, int kShift = 0>
HWY_INLINE Floats ValuesOf(Words bytes) {
  constexpr hn::ScalableTag<int32_t> kIntegers;
  constexpr int kBits = BitsOf(kFormat);
  const Words at_top = hn::ShiftLeft<32 - kBits - kShift>(bytes);
  if constexpr (IsSignedInteger(kFormat)) {
    return hn::ConvertTo(kFloats, hn::ShiftRight<32 - kBits>(hn::BitCast(kIntegers, at_top)));
  } else if constexpr (IsInteger(kFormat)) {
    return hn::ConvertTo(kFloats, hn::BitCast(kIntegers, hn::ShiftRight<32 - kBits>(at_top)));
  } else {
    // A subnormal f32 would be slow, or taken for 0 in a process that has asked for that.
    constexpr int kMantissa = kFormat == CodeFormat::kE2M1   ? 1
                              : kFormat == CodeFormat::kE4M3 ? 3
                                                             : 2;
    const Words rest = hn::ShiftRight<33 - kBits>(hn::ShiftLeft<1>(at_top));
    const auto is_above = [&](uint32_t code) HWY_ATTR {
      return hn::RebindMask(kFloats, hn::Gt(rest, hn::Set(kWords, code)));
    };
    const uint32_t bias =
        std::bit_cast<uint32_t>(ValueOfCode(kFormat, 1U << kMantissa)) - (1U << 23);
    Floats size = hn::IfThenElse(
        is_above((1U << kMantissa) - 1),
        hn::BitCast(kFloats, hn::Add(hn::ShiftLeft<23 - kMantissa>(rest), hn::Set(kWords, bias))),
        hn::Mul(hn::ConvertTo(kFloats, hn::BitCast(kIntegers, rest)),
                hn::Set(kFloats, ValueOfCode(kFormat, 1))));
    if (kFormat == CodeFormat::kE5M2) size = hn::IfThenElse(is_above(0x7b), hn::Inf(kFloats), size);
    if (kBits == 8)
      size = hn::IfThenElse(is_above(kFormat == CodeFormat::kE5M2 ? 0x7c : 0x7e), hn::NaN(kFloats),
                            size);
    return hn::CopySignToAbs(size, hn::BitCast(kFloats, at_top));
  }
}

// The values of one vector of bytes.
template <CodeFormat kFormat>
struct Decoded {
  static constexpr int kPerByte = 8 / BitsOf(kFormat);
  static constexpr int64_t kCount = kPerByte * kLanes;
  static_assert(kCodeStep % kCount == 0);

  HWY_INLINE Decoded(const CodeRun& run, int64_t at, const Affine<float>& affine) {
    constexpr hn::Rebind<uint8_t, decltype(kWords)> kBytes;
    const auto* codes = reinterpret_cast<const uint8_t*>(run.codes) + (at >> (kPerByte - 1));
    const Words bytes = hn::PromoteTo(kWords, hn::LoadU(kBytes, codes));
    const auto transform = [&](Floats code) HWY_ATTR {
      return hn::MulAdd(hn::Sub(code, hn::Set(kFloats, affine.before)),
                        hn::Set(kFloats, affine.scale), hn::Set(kFloats, affine.after));
    };
    parts[0] = transform(ValuesOf<kFormat>(bytes));
    if constexpr (kPerByte == 2) parts[1] = transform(ValuesOf<kFormat, 4>(bytes));
  }

  Floats parts[kPerByte];  // Of two, the first has the even values and the second the odd.
};

template <CodeFormat kFormat>
void DecodeAs(const CodeRun run, std::span<float> values) {
  using Step = Decoded<kFormat>;
  const Affine<float>* next = run.affines;
  for (int64_t at = 0, block = run.first_block; at < std::ssize(values); block = run.block) {
    const int64_t end = std::min(at + block, std::ssize(values));
    const Affine<float> affine = *next++;
    for (; at + Step::kCount <= end; at += Step::kCount) {
      const Step step(run, at, affine);
      if constexpr (Step::kPerByte == 1) {
        hn::StoreU(step.parts[0], kFloats, &values[at]);
      } else {
        hn::StoreInterleaved2(step.parts[0], step.parts[1], kFloats, &values[at]);
      }
    }
    for (; at < end; ++at) {
      const auto byte = std::to_integer<uint32_t>(run.codes[at / Step::kPerByte]);
      values[at] = affine(ValueOfCode(kFormat, byte >> (at % Step::kPerByte * 4)));
    }
  }
}

template <CodeFormat kFormat, int kRows>
HWY_INLINE void AddCodeProducts(const CodeRuns& runs, int64_t block, const float* x,
                                int64_t x_pitch, int64_t at, Floats (&sums)[kRows][kWeightRows]) {
  using Step = Decoded<kFormat>;
  // Parting the input's even and odd values serves every row of weights.
  Floats inputs[kRows][Step::kPerByte];
  for (int i = 0; i < kRows; ++i) {
    const float* from = x + i * x_pitch + at;
    inputs[i][0] = hn::LoadU(kFloats, from);
    if constexpr (Step::kPerByte == 2) {
      const Floats later = hn::LoadU(kFloats, from + kLanes);
      inputs[i][1] = hn::ConcatOdd(kFloats, later, inputs[i][0]);
      inputs[i][0] = hn::ConcatEven(kFloats, later, inputs[i][0]);
    }
  }
  for (int j = 0; j < kWeightRows; ++j) {
    const Step step(runs[j], at, runs[j].affines[block]);
    for (int part = 0; part < Step::kPerByte; ++part) {
      for (int i = 0; i < kRows; ++i)
        sums[i][j] = hn::MulAdd(step.parts[part], inputs[i][part], sums[i][j]);
    }
  }
}

template <CodeFormat kFormat, int kRows = kMostRows>
void MultiplyCodesAs(const Panel& panel, const CodeRuns& runs, int64_t row = 0) {
  for (; row + kRows <= panel.m; row += kRows) {
    Floats sums[kRows][kWeightRows];
    for (auto& of_row : sums) std::ranges::fill(of_row, hn::Zero(kFloats));
    const float* x = panel.x + row * panel.x_pitch;
    for (int64_t at = 0, block = 0, end = runs[0].first_block; at < panel.k;
         at += Decoded<kFormat>::kCount) {
      if (at == end) ++block, end += runs[0].block;
      AddCodeProducts<kFormat>(runs, block, x, panel.x_pitch, at, sums);
    }
    AddToPanel(panel, row, 0, sums);
  }
  if constexpr (kRows > 1) {
    if (row < panel.m) MultiplyCodesAs<kFormat, kRows / 2>(panel, runs, row);
  }
}

// Calls `visit` with the format as a template argument.
template <typename Visitor>
void WithFormat(CodeFormat format, const Visitor& visit) {
  [&]<size_t... kAll>(std::index_sequence<kAll...>) {
    ((format == CodeFormat{kAll} ? visit.template operator()<CodeFormat{kAll}>() : void()), ...);
  }(std::make_index_sequence<runtime::kCodeFormatNames.size()>());
}

void MultiplyCodes(const Panel& panel, const CodeRuns& runs) {
  WithFormat(runs[0].format, [&]<CodeFormat kFormat> { MultiplyCodesAs<kFormat>(panel, runs); });
}

void Decode(const CodeRun& run, std::span<float> values) {
  WithFormat(run.format, [&]<CodeFormat kFormat> { DecodeAs<kFormat>(run, values); });
}

constexpr VectorKernels kKernels = {MultiplyNk, MultiplyKn, MultiplyCodes, Decode};

}  // namespace
}  // namespace byoblas::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace byoblas::cpu {

std::span<const VectorKernels> SupportedKernels() {
  // From the most demanding on, so that each processor runs all from some point.
  static constexpr std::array kAll = {
#if HWY_ARCH_X86
      N_AVX3::kKernels, N_AVX2::kKernels,
#endif
      HWY_STATIC_DISPATCH(kKernels)};
#if HWY_ARCH_X86
  return std::span(kAll).subspan(__builtin_cpu_supports("x86-64-v4")   ? 0
                                 : __builtin_cpu_supports("x86-64-v3") ? 1
                                                                       : 2);
#else
  return kAll;
#endif
}

}  // namespace byoblas::cpu
#endif
