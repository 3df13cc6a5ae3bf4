// Types, rounding and special values, as "Numbers" in docs/graph-format.md gives them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "tests/conformance/support/conforms.h"
#include "tests/conformance/support/device.h"
#include "tests/conformance/support/problem.h"

namespace byoblas::conformance {
namespace {

using testing::DoubleNear;
using testing::Each;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr const char* kTransposed = "matmul_transposed";

std::vector<double> ValuesOf(const Graph& graph, const Call& call) {
  return call.Values(call.Run(graph), 0);
}

TEST(Types, EveryOperandTypeGivesEveryOutputType) {
  for (const Type type : {kF64, kF32, kF16, kBf16, kE4m3, kE5m2, kI8}) {
    for (const Type out : kAllTypes) {
      EXPECT_TRUE(Conforms(MakeCase(
          {.pattern = kTransposed, .type = type, .a = {5, 32}, .b = {16, 32}, .out_type = out})));
    }
  }
}

TEST(Types, ABiasMayHaveAnyType) {
  for (const Type out : {kF32, kF16}) {
    for (const Type bias : kAllTypes) {
      EXPECT_TRUE(Conforms(MakeCase({.pattern = "matmul_bias",
                                     .type = kF16,
                                     .a = {8, 16},
                                     .b = {16, 24},
                                     .out_type = out,
                                     .bias_type = bias})));
    }
  }
}

TEST(Types, NarrowProblemsThatCublasLtRefusesRun) {
  const std::string biased = "matmul_transposed_bias";
  const Problem problems[] = {
      {.pattern = kTransposed, .type = kI8, .a = {3, 6}, .b = {4, 6}, .out_type = kI32},
      {.type = kI8, .a = {3, 8}, .b = {8, 5}, .out_type = kI32},
      {.pattern = biased, .type = kI8, .a = {8, 16}, .b = {24, 16}, .out_type = kI32},
      {.pattern = biased, .type = kI8, .a = {8, 16}, .b = {24, 16}, .out_type = kF32},
      {.type = kE4m3, .a = {17, 64}, .b = {64, 32}, .out_type = kF16},
      {.pattern = kTransposed, .type = kE4m3, .a = {17, 24}, .b = {32, 24}, .out_type = kF16},
      {.pattern = kTransposed, .type = kE4m3, .a = {17, 32}, .b = {5, 32}, .out_type = kF16},
      {.pattern = biased, .type = kE4m3, .a = {16, 32}, .b = {32, 32}, .out_type = kF32},
      {.pattern = kTransposed, .type = kE5m2, .a = {16, 32}, .b = {32, 32}, .out_type = kF16},
      {.pattern = kTransposed,
       .type = kE5m2,
       .a = {16, 32},
       .b = {32, 32},
       .b_type = kE4m3,
       .out_type = kBf16,
       .a_layout = {.shift = 1}},
  };
  for (const Problem& problem : problems) EXPECT_TRUE(Conforms(MakeCase(problem)));
}

TEST(Types, CastsRoundSaturateAndWrap) {
  const std::vector<double> values = {
      0, 1, -1.5, 2.5, 17, 19, 127.9, 128, -129, 257, 259, 448, 464, 465, -500, 2049, 2051, 57344,
      61440, 65504, 65519, 65520, 0x1p31, -3e9, 1e30, 0x1p-10, 0x1.8p-9, 0x1p-17, 0x1p-25,
      0x1.8p-24, kInfinity, -kInfinity, kNan,
      // Just past a tie, by less than f32 can hold: rounding twice gives the other neighbour.
      2049 + 0x1p-30, 257 + 0x1p-30, 17 + 0x1p-30, 9 + 0x1p-30, 0x1p30 + 0x1p22 + 1};
  for (const Type from : kAllTypes) {
    Case c;
    const Edge x = c.Add(from, {std::ssize(values)}, {.values = values});
    for (const Type to : kAllTypes) c.Output(c.Apply("byoblas.cast", {x}, {.dtype = to}));
    EXPECT_TRUE(Conforms(c));
  }
}

TEST(Types, ACastBetweenFusedOperatorsRounds) {
  for (const Type narrow : {kF16, kBf16, kE4m3, kI8}) {
    Case c;
    const Edge x = c.Add(kF32, {4, 16});
    Edge y = c.Apply("byoblas.matmul", {x, c.Add(kF32, {16, 16})});
    y = c.Apply("byoblas.cast", {y}, {.dtype = narrow});
    c.Output(c.Apply("byoblas.add", {x, y}));
    EXPECT_TRUE(Conforms(c));
  }
}

TEST(Sums, StayInF32HoweverKIsSplit) {
  const Case c = CancellingDeepSum();
  const Call call(c);
  for (const Graph& graph : LoadBothWays(call)) {
    EXPECT_TRUE(RunsRight(graph, call));
    EXPECT_THAT(ValuesOf(graph, call), Each(0.0));
  }
}

TEST(Zeros, KeepTheirSignsInStepsThatAreOtherwiseTheSame) {
  Case c;
  const Edge x = c.Add(kF32, {4}, {.values = {1}});
  for (const double zero : {0.0, -0.0}) c.Output(c.Apply("byoblas.scale", {x}, {.factor = zero}));
  const Call call(c);
  const Graph graph = call.Load();
  if (!CanRun(graph, call)) return;
  const Bytes outputs = call.Run(graph);
  EXPECT_FALSE(std::signbit(call.Values(outputs, 0).at(0)));
  EXPECT_TRUE(std::signbit(call.Values(outputs, 1).at(0)));
}

TEST(Sums, OfInt8AreExact) {
  // The last shape's sums pass 2^24, where f32 starts to skip integers.
  for (const Shape& shape : std::vector<Shape>{{3, 8}, {2, 3, 8}, {70'000, 8}, {3, 4099}}) {
    Case c;
    const Edge x = c.Add(kI8, shape, {.values = {-128, 127, 127, 127, 127, 127, 125}});
    const Edge w = c.Add(kI8, {4, shape.back()},
                         {.values = {127, 127, 127, 127, 127, 123, -128, 127, 127, 127, 127}});
    c.Output(c.Apply("byoblas.matmul", {x, w}, {.transpose_b = true}));
    EXPECT_TRUE(Conforms(c));
  }
}

TEST(Scales, DequantizeInt8) {
  for (const Type out : {kF32, kF16}) {
    EXPECT_TRUE(Conforms(MakeCase({.pattern = "matmul_transposed_dequantize",
                                   .type = kI8,
                                   .a = {3, 8},
                                   .b = {4, 8},
                                   .out_type = out})));
  }
}

TEST(Scales, MayBePerTensorRowOrColumn) {
  for (const Type type : {kE4m3, kI8, kF16}) {
    for (const std::vector<Shape>& scales : std::vector<std::vector<Shape>>{
             {{}, {1}}, {{16, 1}, {32}}, {{32}, {16, 1}}, {{1}, {32}}, {{32}, {32}}}) {
      EXPECT_TRUE(Conforms(MakeCase({.pattern = "matmul_transposed_multiply",
                                     .type = type,
                                     .a = {16, 64},
                                     .b = {32, 64},
                                     .out_type = kBf16,
                                     .scales = scales})));
    }
  }
}

TEST(Scales, AreReadAtEveryCall) {
  const Memory memory(Device(), 1 << 16);
  for (const int64_t m : {1, 2, 17}) {
    // Each seed puts other scales at the same addresses, which are aligned only to four bytes.
    const auto make = [&](uint64_t seed) {
      return MakeCase({.pattern = "matmul_transposed_multiply",
                       .type = kE4m3,
                       .a = {m, 64},
                       .b = {32, 64},
                       .out_type = kF16,
                       .bias_layout = {.shift = 1},
                       .seed = seed});
    };
    for (const Graph& graph : LoadBothWays(Call(make(0)))) {
      for (const uint64_t seed : {0, 1, 2}) {
        EXPECT_TRUE(
            RunsRight(graph, Call(make(seed), Block{memory.data(), memory.size(), Device()})));
      }
    }
  }
}

// The activation of -2.7, where the two forms differ most, after a sum of k zeros.
Case GeluOfBias(Type type, int64_t k, const Layout& layout, bool fast_math = false) {
  Case c(0, fast_math);
  const Edge x = c.Add(type, {8, k}, {.values = {0}});
  const Edge w = c.Add(type, {k, 16});
  const Edge bias = c.Add(kF32, {16}, {.values = {-2.7}});
  c.Output(c.Apply("cublas.matmul_bias_gelu", {x, w, bias}), layout);
  return c;
}

TEST(Gelu, IsTheErfFormOnEveryPath) {
  for (const Type type : {kF32, kF16}) {
    for (const int64_t k : {0, 3, 64}) {
      for (const Layout& layout : {Layout{}, Layout{{32, 2}}}) {
        const Case c = GeluOfBias(type, k, layout);
        EXPECT_TRUE(Conforms(c));
        const Call call(c);
        EXPECT_THAT(ValuesOf(call.Load(), call), Each(DoubleNear(-0.009361, 5e-5)));
      }
    }
  }
}

TEST(FastMath, StaysWithinTheTanhFormAndTf32) {
  EXPECT_TRUE(Conforms(GeluOfBias(kF32, 64, {}, true)));
  for (const Type type : {kF64, kF32, kF16}) {
    EXPECT_TRUE(Conforms(MakeCase({.pattern = "matmul_bias_gelu",
                                   .type = type,
                                   .a = {64, 128},
                                   .b = {128, 64},
                                   .fast_math = true})));
  }
}

TEST(FastMath, LeavesNoTraceOnceSwitchedOff) {
  const Case c = MakeCase({.pattern = "matmul_bias_gelu", .a = {64, 128}, .b = {128, 64}});
  const Call call(c);
  for (Graph& graph : LoadBothWays(call)) {
    graph.SetOption("fast_math", "on");
    graph.Run(call.inputs, call.outputs);
    graph.SetOption("fast_math", "off");
    EXPECT_TRUE(RunsRight(graph, call));
  }
}

TEST(Norms, SurviveALargeMeanAndSquaresBeyondF16) {
  std::vector<double> values;
  for (const int64_t i : Offsets({61}, {7}))
    values.push_back(3000 + static_cast<double>(i % 13) * 2);
  for (const Type type : {kF32, kF16}) {
    for (const char* norm : {"byoblas.layer_norm", "byoblas.rms_norm"}) {
      Case c;
      const Edge y = c.Apply(norm, {c.Add(type, {4, 64}, {.values = values})});
      c.Output(c.Apply("byoblas.matmul", {y, c.Add(type, {64, 32}, {.density = 0.1})}));
      EXPECT_TRUE(Conforms(c));
    }
  }
}

// Random-looking rows of which the second holds `special`.
Edge RowsWith(Case& c, Type type, double special) {
  std::vector<double> values;
  for (const int64_t i : Offsets({8, 64}, {}))
    values.push_back(static_cast<double>(i * 5 % 11 - 5) / 4);
  values[64 + 9] = special;
  return c.Add(type, {8, 64}, {.values = values});
}

TEST(SpecialValues, PassThroughAMatmulToTheirOwnRow) {
  for (const Type type : {kF64, kF32, kF16, kBf16, kE4m3, kE5m2}) {
    for (const double special : {kNan, kInfinity, -kInfinity}) {
      for (const bool transposed : {false, true}) {
        Case c;
        const Edge x = RowsWith(c, type, special);
        const Edge w = c.Add(type, {64, 64});
        c.Output(c.Apply("byoblas.matmul", {x, w},
                         {.dtype = IsFp8(type) ? kF16 : type, .transpose_b = transposed}));
        EXPECT_TRUE(Conforms(c)) << special;
      }
    }
  }
}

TEST(SpecialValues, PassThroughEveryOtherOperator) {
  for (const Type type : {kF64, kF32, kF16, kBf16}) {
    for (const double special : {kNan, kInfinity}) {
      Case c;
      const Edge x = RowsWith(c, type, special);
      for (const std::string name :
           {"relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "rms_norm", "layer_norm"}) {
        c.Output(c.Apply("byoblas." + name, {x}));
      }
      c.Output(c.Apply("byoblas.add", {x, x}));
      c.Output(c.Apply("byoblas.multiply", {x, c.Add(type, {}, {.values = {0}})}));
      EXPECT_TRUE(Conforms(c)) << special;
    }
  }
}

TEST(SpecialValues, NanSurvivesAFusedActivation) {
  const std::vector<Shape> sizes = {{8, 64, 64}, {7, 33, 65}, {1, 96, 80}, {130, 44, 13}};
  for (const Type type : {kF64, kF32, kF16, kBf16, kE4m3}) {
    for (const Shape& mnk : sizes) {
      for (const std::string activation : {"relu", "gelu"}) {
        for (const bool fast_math : {false, true}) {
          std::vector<double> values(mnk[2] * 3, 0.5);
          values[1] = kNan;
          const Type out = IsFp8(type) ? kF16 : type;
          Case c(0, fast_math);
          const Edge x = c.Add(type, {mnk[0], mnk[2]}, {.values = values});
          c.Output(c.Apply("cublas.matmul_transposed_bias_" + activation,
                           {x, c.Add(type, {mnk[1], mnk[2]}), c.Add(out, {mnk[1]})},
                           {.dtype = out}));
          EXPECT_TRUE(Conforms(c));
        }
      }
    }
  }
}

TEST(SpecialValues, ASumBeyondItsTypeOverflowsOrSaturates) {
  for (const Type out : {kF16, kE4m3, kE5m2}) {
    Case c;
    const Edge x = c.Add(kF16, {4, 64}, {.values = {100}});
    const Edge w = c.Add(kF16, {64, 16}, {.values = {100, -100}});
    c.Output(c.Apply("byoblas.matmul", {x, w}, {.out_dtype = out}));
    EXPECT_TRUE(Conforms(c));
  }
}

}  // namespace
}  // namespace byoblas::conformance
