// Arithmetic whose every bit docs/graph-format.md fixes, however it is fused.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "tests/conformance/support/conforms.h"

namespace byoblas::conformance {
namespace {

MATCHER(IsSame, "") {
  const auto& [actual, expected] = arg;
  return actual == expected || (std::isnan(actual) && std::isnan(expected));
}

// Requires exactly these values of the first output: fused or not, with our kernels or without.
void ExpectExactly(const Case& c, const std::vector<double>& expected) {
  const Call call(c);
  for (Graph& graph : LoadBothWays(call)) {
    for (const char* fuse : {"1", "0"}) {
      graph.SetOption("fuse", fuse);
      if (!CanRun(graph, call)) continue;
      EXPECT_THAT(call.Values(call.Run(graph), 0), testing::Pointwise(IsSame(), expected))
          << c.Listing() << call.Describe(graph).Listing();
    }
  }
}

Edge Diagonal(Case& c, Type type, int64_t n, double value) {
  std::vector<double> values(n + 1);
  values[0] = value;
  return c.Add(type, {n, n}, {.values = values});
}

TEST(Divide, IsCorrectlyRounded) {
  for (const Type type : {kF64, kF32, kF16, kBf16}) {
    Case c;
    const Edge a = c.Add(type, {16, 67}, {.scale = 100});
    const Edge b = c.Add(type, {67}, {.scale = 10});
    c.Output(c.Apply("byoblas.divide", {a, b}));
    std::vector<double> quotients;
    for (const Interval x : c[a].elements) {
      quotients.push_back(Round(type, x.low / c[b].elements[quotients.size() % 67].low));
    }
    ExpectExactly(c, quotients);
  }
}

// In f32, 41 times the reciprocal of 41 is less than 1.
TEST(Divide, AfterAMatmulIsNoProductWithTheReciprocal) {
  std::vector<double> counts(64);
  std::iota(counts.begin(), counts.end(), 1);
  Case c;
  const Edge x = c.Add(kF32, {8, 8}, {.values = counts});
  const Edge y = c.Apply("byoblas.matmul", {x, Diagonal(c, kF32, 8, 41)});
  const Edge divisor = c.Add(kF32, {}, {.role = Role::kHostConstant, .values = {41}});
  c.Output(c.Apply("byoblas.divide", {y, divisor}));
  ExpectExactly(c, counts);
}

TEST(Divide, TruncatesIntegersAndNeverTraps) {
  for (const auto& [type, least] : {std::pair<Type, double>(kI8, INT8_MIN), {kI32, INT32_MIN}}) {
    Case c;
    const Edge a = c.Add(type, {7}, {.values = {7, -7, 7, 5, 0, least, -least - 2}});
    const Edge b = c.Add(type, {7}, {.values = {2, 2, -2, 0, 0, -1, -least - 1}});
    c.Output(c.Apply("byoblas.divide", {a, b}));
    ExpectExactly(c, {3, -3, -3, 0, 0, least, 0});
  }
}

TEST(Slice, HasPythonsBounds) {
  const auto expect = [](std::optional<int64_t> begin, std::optional<int64_t> end,
                         const std::vector<double>& expected) {
    Case c;
    const Edge x = c.Add(kF32, {5}, {.values = {0, 1, 2, 3, 4}});
    c.Output(c.Apply("byoblas.slice", {x}, {.begin = begin, .end = end}));
    ExpectExactly(c, expected);
  };
  expect(1, 3, {1, 2});
  expect(-1, std::nullopt, {4});
  expect(std::nullopt, -3, {0, 1});
  expect(-9, 9, {0, 1, 2, 3, 4});
  expect(4, 2, {});
}

// In bf16, 1 + 2^-9 would be 1.
TEST(AddScalar, GivesANormsWeightInFullPrecision) {
  Case c;
  const Edge x = c.Add(kF32, {1, 2}, {.values = {4, -4}});
  const Edge w = c.Add(kBf16, {2}, {.values = {0x1p-9, -3}});
  const Edge sum = c.Apply("byoblas.add_scalar", {w}, {.dtype = kF32, .addend = 1});
  c.Output(c.Apply("byoblas.rms_norm", {x, sum}, {.epsilon = 0}));
  ExpectExactly(c, {1 + 0x1p-9, 2});
}

// A program evaluates its deeper operand first.
TEST(Operands, KeepTheirOrderWhicheverIsDeeper) {
  for (const bool deep_left : {false, true}) {
    for (const bool divides : {false, true}) {
      Case c;
      const Edge shallow = c.Add(kF32, {1}, {.values = {2}});
      const Edge deep = c.Apply("byoblas.add", {shallow, c.Add(kF32, {1}, {.values = {6}})});
      c.Output(c.Apply(divides ? "byoblas.divide" : "byoblas.subtract",
                       deep_left ? std::vector{deep, shallow} : std::vector{shallow, deep}));
      ExpectExactly(c, {divides ? (deep_left ? 4 : 0.25) : (deep_left ? 6 : -6)});
    }
  }
}

TEST(Subtract, JoinsAMatmulWhereASignCanChangeForFree) {
  for (const bool product_first : {false, true}) {
    Case c;
    const Edge x = c.Add(kF16, {8, 64});
    const Edge y = c.Apply("byoblas.matmul", {x, c.Add(kF16, {64, 64})});
    const Edge bias = c.Add(kF16, {64}, {.role = Role::kHostConstant});
    c.Output(c.Apply("byoblas.subtract", product_first ? std::vector{y, bias} : std::vector{x, y}));
    EXPECT_TRUE(Conforms(c));
    const Call call(c);
    const Graph graph = call.Load();
    if (!CanRun(graph, call)) continue;
    const Plan plan = call.Describe(graph);
    for (const Step& step : plan.PerCall()) {
      EXPECT_THAT(step.nodes, testing::ElementsAre(y.node, c.heads()[0].edge.node));
    }
  }
}

Edge Scaled(Case& c, Edge x, double factor) {
  return c.Apply("byoblas.scale", {x}, {.factor = factor});
}

Edge Times(Case& c, Edge x, double factor) {
  return c.Apply("byoblas.multiply", {x, c.Add(kF32, {1}, {.values = {factor}})});
}

// Requires `result` of every element, after `tail` on a product whose sums are 16 * a * b.
void ExpectOfProduct(Type type, double a, double b, const std::function<Edge(Case&, Edge)>& tail,
                     double result) {
  Case c;
  const Edge x = c.Add(type, {16, 16}, {.values = {a}});
  const Edge w = c.Add(type, {16, 16}, {.values = {b}});
  c.Output(tail(c, c.Apply("byoblas.matmul", {x, w}, {.out_dtype = kF32, .transpose_b = true})));
  ExpectExactly(c, std::vector(256, result));
}

TEST(Scales, AreNotMultipliedTogether) {
  for (const auto first : {Scaled, Times}) {
    for (const auto second : {Scaled, Times}) {
      const auto by = [&](double one, double other) {
        return [=](Case& c, Edge y) { return second(c, first(c, y, one), other); };
      };
      for (const Type type : {kF32, kBf16}) {
        ExpectOfProduct(type, 0x1p-74, 1, by(0x1p66, 0x1p66), 0x1p62);
        ExpectOfProduct(type, 0x1p96, 1, by(0x1p-90, 0x1p-90), 0x1p-80);
        // In the other order, these would overflow.
        ExpectOfProduct(type, 0x1p96, 1, by(0x1p-90, 0x1p90), 0x1p100);
      }
      ExpectOfProduct(kE4m3, 0x1p-6, 0x1p-6, by(0x1p66, 0x1p66), 0x1p124);
    }
  }
}

TEST(Scales, InTurnAreEachRounded) {
  const auto tail = [](Case& c, Edge y) { return Scaled(c, Scaled(c, y, 0.1F), 0.3F); };
  for (const float a : {3.F, 7.F, 11.F, 13.F, 19.F}) {
    ExpectOfProduct(kF32, a, 1, tail, 16 * a * 0.1F * 0.3F);
  }
}

TEST(Scales, MayLieBeyondTheRangeOfF32) {
  const auto by = [](double factor) {
    return [=](Case& c, Edge y) { return Scaled(c, y, factor); };
  };
  for (const Type type : {kF32, kBf16}) {
    ExpectOfProduct(type, 0x1p-104, 1, by(0x1p200), 0x1p100);
    ExpectOfProduct(type, 0x1p96, 1, by(0x1p-200), 0x1p-100);
    ExpectOfProduct(type, 0, 1, by(1e300), 0);
  }
}

TEST(Scales, OfZeroKeepNanAndMakeItOfInfinity) {
  for (const auto scale : {Scaled, Times}) {
    const auto by_zero = [&](Case& c, Edge y) { return scale(c, y, 0); };
    for (const Type type : {kF32, kF16, kE4m3}) {
      ExpectOfProduct(type, NAN, 1, by_zero, NAN);
      ExpectOfProduct(type, INFINITY, 1, by_zero, NAN);
    }
  }
  ExpectOfProduct(kF32, NAN, 1, [](Case& c, Edge y) { return Scaled(c, y, 1e-60); }, NAN);
}

// As Relax has it. In turn, the first would overflow.
TEST(Scales, OfTvmsPatternAreMultipliedTogetherFirst) {
  for (const Type type : {kF32, kF16, kE4m3}) {
    Case c;
    const Edge x = c.Add(type, {16, 16}, {.values = {16}});
    const Edge large = c.Add(kF32, {1}, {.values = {0x1p120}});
    const Edge small = c.Add(kF32, {1}, {.values = {0x1p-120}});
    c.Output(c.Apply("cublas.matmul_transposed_multiply", {x, x, large, small}, {.dtype = kF32}));
    ExpectExactly(c, std::vector(256, 4096.0));
  }
}

// Each sum is k * 2^14.
Case Int8Product(int64_t k, const std::string& name, const Attributes& attributes) {
  Case c;
  std::vector<Edge> inputs = {c.Add(kI8, {1, k}, {.values = {-128}}),
                              c.Add(kI8, {2, k}, {.role = Role::kHostConstant, .values = {-128}})};
  if (name.ends_with("bias")) inputs.push_back(c.Add(kF32, {2}, {.values = {0}}));
  c.Output(c.Apply(name, inputs, attributes));
  return c;
}

TEST(Sums, OfInt8DoNotWrapIfTheResultIsAFloat) {
  // The last has more parts than one elementwise step can add.
  for (const int64_t k : {131'071, 131'072, 1'200'000}) {
    const std::vector sums(2, 0x1p14 * static_cast<double>(k));
    ExpectExactly(Int8Product(k, "byoblas.matmul", {.out_dtype = kF64, .transpose_b = true}), sums);
    if (k > 200'000) continue;
    ExpectExactly(Int8Product(k, "cublas.matmul_transposed", {.dtype = kF32}), sums);
    ExpectExactly(Int8Product(k, "cublas.matmul_transposed_bias", {.dtype = kF32}), sums);
  }
}

TEST(Sums, OfInt8WrapIfTheProductIsAnInteger) {
  ExpectExactly(Int8Product(131'072, "byoblas.matmul", {.transpose_b = true}), {-0x1p31, -0x1p31});
  ExpectExactly(Int8Product(131'072, "cublas.matmul_transposed_dequantize",
                            {.dtype = kF32, .out_dtype = kI32, .dq_scale = 0.5}),
                {-0x1p30, -0x1p30});
}

TEST(Sums, AreTakenInF64IfTheResultIsAFloat64) {
  for (const Type type : {kF32, kF16, kBf16, kE5m2}) {
    for (const std::string name : {"byoblas.matmul", "cublas.matmul", "cublas.matmul_bias"}) {
      for (const Role role : {Role::kInput, Role::kHostConstant}) {
        Case c;
        std::vector<Edge> inputs = {
            c.Add(type, {1, 2}, {.values = {0x1p10, 0x1p-10}}),
            c.Add(type, {2, 1}, {.role = role, .values = {0x1p10, 0x1p-10}})};
        if (name.ends_with("bias")) inputs.push_back(c.Add(kF64, {1}, {.values = {0}}));
        c.Output(c.Apply(name, inputs, {.dtype = kF64}));
        ExpectExactly(c, {0x1p20 + 0x1p-20});
      }
    }
  }
}

}  // namespace
}  // namespace byoblas::conformance
