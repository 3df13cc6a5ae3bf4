// Quantised weights: their values, what they lower to, and what is refused.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "byoblas/builder.hpp"
#include "byoblas/context.hpp"
#include "tests/conformance/support/codes.h"
#include "tests/conformance/support/conforms.h"
#include "tests/conformance/support/device.h"
#include "tests/conformance/support/quantized.h"

namespace byoblas::conformance {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::Not;
using testing::SizeIs;

Edge Linear(Case& c, Edge x, Edge weight) {
  return c.Apply("byoblas.matmul", {x, weight}, {.transpose_b = true});
}

Plan PlanOf(const Case& c) {
  const Call call(c);
  return call.Describe(call.Load());
}

bool ReadsCodes() { return !MayRefuse() && (!OnGpu() || Property(Device(), "architecture") >= 80); }

std::vector<double> MiddlesOf(const Array& x) {
  std::vector<double> middles;
  middles.reserve(x.elements.size());
  for (const Interval element : x.elements) middles.push_back(std::round(element.middle() * 4) / 4);
  return middles;
}

TEST(Dequantize, TheLowestBitsComeFirstAndIntegerZerosAreSubtractedBeforeScaling) {
  Case c;
  const Edge codes = c.Add(kU32, {1, 1}, {.values = {0xfedc3210}});
  const Edge scale = c.Add(kF32, {1, 2}, {.values = {0.5, -2}});
  const auto values = [&](const char* format, std::vector<Edge> zero = {},
                          std::optional<double> zero_point = {}) {
    zero.insert(zero.begin(), {codes, scale});
    const Edge y =
        c.Apply("byoblas.dequantize", zero,
                {.format = format, .block = Shape{1, 4}, .size = 7, .zero_point = zero_point});
    c.Output(y);
    return MiddlesOf(c[y]);
  };
  EXPECT_THAT(values("uint4"), ElementsAre(0, 0.5, 1, 1.5, -24, -26, -28));
  EXPECT_THAT(values("int4"), ElementsAre(0, 0.5, 1, 1.5, 8, 6, 4));
  EXPECT_THAT(values("e2m1"), ElementsAre(0, 0.25, 0.5, 0.75, 4, 6, 8));
  EXPECT_THAT(values("uint4", {c.Add(kU8, {1, 2}, {.values = {1, 13}})}),
              ElementsAre(-0.5, 0, 0.5, 1, 2, 0, -2));
  EXPECT_THAT(values("uint4", {c.Add(kF16, {1, 2}, {.values = {1, 13}})}, 2),
              ElementsAre(0, 0.5, 1, 1.5, -7, -9, -11));
  EXPECT_TRUE(Conforms(c));
}

// Row i of the weight has code i in column i % 64, and elsewhere the code for 0. So each code,
// NaN and infinity among them, reaches one column of the output through each kind of kernel.
TEST(Dequantize, EveryCodeOfEveryFormatHasItsValueInAProduct) {
  constexpr int64_t kK = 64;
  for (const char* format : {"uint4", "int4", "uint8", "int8", "e2m1", "e4m3", "e5m2"}) {
    const int bits = BitsOfFormat(format);
    const int64_t n = 1 << bits;
    const int64_t bytes = kK * bits / 8;
    std::vector<double> words(n * bytes);
    for (int64_t code = 0; code < n; ++code) {
      const int64_t bit = code % kK * bits;
      words[code * bytes + bit / 8] = static_cast<double>(code << bit % 8);
    }
    for (const Type type : {kF16, kBf16, kF32}) {
      for (const int64_t m : {1, 12, 70}) {
        Case c;
        const Edge x = c.Add(type, {m, kK}, {.values = {1, -0.5, 0.25}});
        const std::vector<Edge> operands = {c.Add(kU8, {n, bytes}, {.values = words}),
                                            c.Add(type, {n, 2}, {.values = {0.5, -0.25}})};
        c.Output(Linear(
            c, x,
            c.Apply("byoblas.dequantize", operands, {.format = format, .block = Shape{1, 32}})));
        EXPECT_TRUE(Conforms(c)) << format;
      }
    }
  }
}

TEST(Dequantize, AScaleThatIsNanOrTinySpoilsOnlyItsOwnRow) {
  for (const Type scale : {kBf16, kF32, kE8m0}) {
    for (const int64_t m : {2, 40}) {
      Case c;
      const Edge x = c.Add(kBf16, {m, 96});
      const std::vector<Edge> operands = {
          c.Add(kU8, {8, 48}),
          c.Add(scale, {8, 3},
                {.values = {1, 2, 4, NAN, 1, 1, 0x1p-100, 0x1p-99, 0x1p-98, 1, 1, NAN}})};
      c.Output(Linear(c, x,
                      c.Apply("byoblas.dequantize", operands,
                              {.dtype = kBf16, .format = "int4", .block = Shape{1, 32}})));
      EXPECT_TRUE(Conforms(c));
    }
  }
}

TEST(Dequantize, AFusedNormTakesConstantAndHugeRows) {
  for (const char* norm : {"byoblas.layer_norm", "byoblas.rms_norm"}) {
    Case c;
    Random random(0);
    std::vector<double> rows(128, 1.3);
    for (int i = 0; i < 256; ++i) rows.push_back((i % 7 - 3) * (i < 128 ? 1e37 : 1));
    const Edge x = c.Apply(norm, {c.Add(kBf16, {3, 128}, {.values = rows})});
    c.Output(Linear(c, x, AddQuantized(c, {}, {kBf16, {24, 128}}, random)));
    EXPECT_TRUE(Conforms(c));
  }
}

TEST(Dequantize, AGatedLayerOfFewRowsNeverWritesItsWeightsOut) {
  if (!ReadsCodes()) GTEST_SKIP() << "this card has no kernel for codes";
  Case c;
  Random random(0);
  const auto weight = [&](const Shape& shape) {
    return AddQuantized(c, {.zero = kU8}, {kF16, shape, true, 0.05}, random);
  };
  const Edge x = c.Add(kF16, {1, 256});
  const Edge normed = c.Apply("byoblas.rms_norm", {x, c.Add(kF16, {256})});
  const Edge gate = c.Apply("byoblas.silu", {Linear(c, normed, weight({512, 256}))});
  const Edge hidden = c.Apply("byoblas.multiply", {gate, Linear(c, normed, weight({512, 256}))});
  c.Output(c.Apply("byoblas.add", {Linear(c, hidden, weight({256, 512})), x}));
  const Plan plan = PlanOf(c);
  EXPECT_THAT(plan.steps, Not(Contains(Field(&Step::op, "dequantize")))) << plan.Listing();
  if (OnGpu()) {
    EXPECT_THAT(plan.steps, SizeIs(2)) << plan.Listing();
  }
  EXPECT_TRUE(Conforms(c));
}

TEST(Dequantize, TwoReadersAndAnOddEpilogueStillReadTheCodes) {
  if (!ReadsCodes()) GTEST_SKIP() << "this card has no kernel for codes";
  Case c;
  Random random(0);
  const Edge weight = AddQuantized(c, {}, {kBf16, {64, 128}, true, 0.1}, random);
  c.Output(Linear(c, c.Add(kBf16, {3, 128}), weight));
  c.Output(
      c.Apply("byoblas.multiply", {Linear(c, c.Add(kBf16, {2, 128}), weight), c.Add(kF32, {1})}));
  EXPECT_THAT(PlanOf(c).steps, Not(Contains(Field(&Step::op, "dequantize"))))
      << PlanOf(c).Listing();
  EXPECT_TRUE(Conforms(c));
}

TEST(Dequantize, TheValuesOfAConstantAreNeverKept) {
  if (MayRefuse()) GTEST_SKIP() << "this device cannot dequantise";
  Case c;
  Random random(0);
  const Placement constant = [](const Shape& /*shape*/, Argument& argument) {
    argument.role = Role::kHostConstant;
  };
  const Edge weight = AddQuantized(c, {.packs_k = false}, {kF16, {32, 48}}, random, constant);
  c.Output(Linear(c, c.Add(kF16, {100, 48}), weight));
  c.Output(Linear(c, c.Add(kF16, {100, 48}), c.Apply("byoblas.relu", {weight})));
  EXPECT_THAT(PlanOf(c).steps, Contains(Field(&Step::op, "dequantize")));
  EXPECT_THAT(PlanOf(c).steps, Each(Field(&Step::once, false)));
  EXPECT_TRUE(Conforms(c));
}

// The graph x @ dequantize(codes, scale[, zero]).T, with an x that fits the codes of [8, 16] bytes.
struct Declaration {
  DLDataType codes = kUInt8;
  Shape codes_shape = {8, 16};
  DLDataType scale = kFloat16;
  Shape scale_shape = {8, 2};
  std::optional<DLDataType> zero;
  Shape zero_shape = {8, 2};
  DequantizeOptions options = {.format = "uint4", .block = {1, 16}};

  [[nodiscard]] std::string Json() const {
    Builder b("layer");
    const Value x = b.Input("x", kFloat16, {kAnySize, kAnySize});
    const Value words = b.Input("codes", codes, codes_shape);
    const Value scales = b.Input("scale", scale, scale_shape);
    DequantizeOptions all = options;
    if (zero) all.zero = b.Input("zero", *zero, zero_shape);
    return b.Build({b.Matmul(x, b.Dequantize(words, scales, all), {.transpose_b = true})});
  }
};

TEST(Dequantize, WhatDoesNotFitIsRefusedWithWhatWasExpected) {
  const std::vector<std::pair<Declaration, std::string>> misfits = {
      {{.scale_shape = {8, 1}},
       "expected a scale of shape [8, 2] for [8, 32] values in blocks of [1, 16], but got [8, 1]"},
      {{.scale_shape = {2, 8}}, "expected a scale of shape [8, 2]"},
      {{.scale_shape = {3, 8, 2}}, "expected a scale of shape [8, 2]"},
      {{.codes = kInt32}, "expected a scale of shape [8, 8] for [8, 128] values"},
      {{.codes_shape = {16}}, "expected codes of rank 2 or more, but got [16]"},
      {{.codes = kFloat16}, "codes in words of uint8, int8, uint32 or int32, but got float16"},
      {{.codes = kFloat8E4M3Fn}, "but got float8_e4m3fn"},
      {{.scale = kUInt8}, "expected a scale of floats, but got uint8"},
      {{.scale = kFloat8E8M0Fnu}, "there is none, and the scale is float8_e8m0fnu"},
      {{.zero = kUInt8, .zero_shape = {8, 1}},
       "expected unpacked zeros of the scale's shape [8, 2]"},
      {{.zero = kUInt8, .options = {.format = "uint4", .block = {1, 16}, .zero_point = 8}},
       "integer zeros or a zero_point, but got both"},
      {{.options = {.format = "nf4", .block = {1, 16}}}, "one of uint4, int4, uint8, int8, e2m1"},
      {{.options = {.format = "uint4", .block = {16}}}, "expected two sizes"},
      {{.options = {.format = "uint4", .block = {1, 0}}}, "expected two sizes"},
      {{.options = {.format = "uint4", .block = {1, 16}, .zero_point = 1e9}}, "within 65536 of 0"},
      {{.options = {.format = "uint4", .block = {1, 16}, .axis = 2}}, "axis 2 is out of range"},
      {{.codes_shape = {2, 8, 16}, .options = {.format = "uint4", .block = {1, 16}, .axis = 0}},
       "one of the last two axes"},
      {{.options = {.format = "uint4", .block = {1, 16}, .size = 33}}, "at most the 32 codes"},
      {{.options = {.format = "uint4", .block = {1, 16}, .dtype = kInt8}}, "but got int8"},
  };
  EXPECT_NO_THROW(Graph(Declaration().Json()));
  for (const auto& misfit : misfits) {
    EXPECT_TRUE(Fails([&] { const Graph graph(misfit.first.Json()); }, BYOBLAS_INVALID_GRAPH,
                      {"layer", "byoblas.dequantize", misfit.second}));
  }
}

TEST(Dequantize, StorageTypesCanBeMovedButHaveNoArithmetic) {
  for (const Type type : {kU8, kU32, kE8m0}) {
    Case c;
    const Edge x = c.Add(type, {6, 4}, {.layout = {.strides = {1, 6}}});
    c.Output(c.Apply("byoblas.split",
                     {c.Apply("byoblas.reshape", {x}, {.new_shape = Shape{2, 12}})},
                     {.num_outputs = 2}));
    EXPECT_TRUE(Conforms(c));

    Builder reads;
    const Value stored = reads.Input("x", DlpackType(type), {4});
    Builder writes;
    const Value cast = writes.Cast(writes.Input("x", kFloat32, {4}), DlpackType(type));
    for (const std::string& json :
         {reads.Build({reads.Add(stored, stored)}), writes.Build({cast})}) {
      EXPECT_TRUE(
          Fails([&] { const Graph graph(json); }, BYOBLAS_INVALID_GRAPH,
                {std::string(NameOf(type)), "only holds the operands of byoblas.dequantize"}));
    }
  }
}

TEST(Dequantize, TheScratchOfAHugeWeightIsBounded) {
  if (MayRefuse()) GTEST_SKIP() << "this device cannot dequantise";
  for (const int64_t batch : {1, 40}) {
    const Shape x = {batch, 512, 8192};
    const Shape codes = {batch, 131072 / batch, 4096};
    const Shape scale = {batch, codes[1], 512};
    const Shape y = {batch, 512, codes[1]};
    Builder b;
    const Value input = b.Input("x", kFloat32, x);
    const Value words = b.Input("codes", kUInt8, codes);
    const Value weight = b.Dequantize(words, b.Input("scale", kFloat32, scale),
                                      {.format = "int4", .block = {1, 16}});
    const Graph graph(b.Build({b.Matmul(input, weight, {.transpose_b = true})}));
    const auto tensor = [](DLDataType type, const Shape& shape) {
      return DenseTensor(nullptr, Device(), type, shape);
    };
    const Plan plan(
        graph.Describe({tensor(kFloat32, x), tensor(kUInt8, codes), tensor(kFloat32, scale)},
                       {tensor(kFloat32, y)}));
    EXPECT_LE(plan.arena_bytes, 64 << 20);
    EXPECT_GT(plan.arena_bytes, 16 << 20);
  }
}

TEST(Dequantize, HundredsOfLargeExpertsCanBePlanned) {
  if (MayRefuse()) GTEST_SKIP() << "this device cannot dequantise";
  const Shape x = {256, 65, 7168};
  const Shape codes = {256, 4096, 7168};
  const Shape scale = {256, 4096, 448};
  Builder b;
  const Value input = b.Input("x", kBFloat16, x);
  const Value words = b.Input("codes", kUInt8, codes);
  const Value weight =
      b.Dequantize(words, b.Input("scale", kBFloat16, scale), {.format = "e4m3", .block = {1, 16}});
  const Graph graph(b.Build({b.Matmul(input, weight, {.transpose_b = true})}));
  const auto tensor = [](DLDataType type, const Shape& shape) {
    return DenseTensor(nullptr, Device(), type, shape);
  };
  const Plan plan(
      graph.Describe({tensor(kBFloat16, x), tensor(kUInt8, codes), tensor(kBFloat16, scale)},
                     {tensor(kBFloat16, {256, 65, 4096})}));
  EXPECT_LE(plan.arena_bytes, 256 << 20);
}

// Each slab takes its own columns of the codes, the scales, the bias and the output.
TEST(Dequantize, SlabsMeetWhereWordsAndBlocksDo) {
  if (MayRefuse()) GTEST_SKIP() << "this device cannot dequantise";
  constexpr int64_t kN = 1099;
  constexpr int64_t kK = 2048;
  Case c;
  Random random(0);
  const Edge x = c.Add(kF64, {2, kK});
  const Form form = {.word = kU32, .packs_k = false, .block_n = 7, .block_k = 40, .zero = kU8};
  const Edge y = Linear(c, x, AddQuantized(c, form, {kF64, {kN, kK}}, random));
  c.Output(c.Apply("byoblas.add", {y, c.Add(kF64, {kN})}));
  EXPECT_THAT(PlanOf(c).steps, Contains(Field(&Step::op, "dequantize")).Times(2));
  EXPECT_TRUE(Conforms(c));
}

}  // namespace
}  // namespace byoblas::conformance
