// What ROCm must run, and what it must refuse. The conformance suite accepts either.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/conformance/support/random_case.h"
#include "tests/conformance/support/random_layout.h"
#include "tests/rocm/application.h"

namespace byoblas::conformance {
namespace {

using testing::HasSubstr;

// In TVM's spelling for this back end, where it has one.
std::string ForHipblas(const Case& c) {
  std::string json = ToJson(c);
  const size_t name = json.find("cublas.");
  return name == json.npos ? json : json.replace(name, 6, "hipblas");
}

testing::AssertionResult IsOneCall(const Case& c, const std::string& json = "") {
  const Call call(c);
  Graph graph(json.empty() ? ToJson(c) : json);
  call.Configure(graph);
  const Plan plan = call.Describe(graph);
  if (plan.steps.size() == 1 && plan.steps[0].implementation.starts_with("hipblaslt ")) {
    return RunsRight(graph, call) << c.Listing();
  }
  return testing::AssertionFailure() << plan.Listing();
}

testing::AssertionResult IsRefused(const Case& c, const std::vector<std::string>& words) {
  const Call call(c);
  const Graph graph = call.Load();
  testing::AssertionResult result =
      Fails([&] { graph.Run(call.inputs, call.outputs); }, BYOBLAS_UNAVAILABLE, words);
  return call.NothingWasWritten() ? result : testing::AssertionFailure() << "something ran";
}

// x · w, then `tail`.
Case MatmulThen(Type type, const std::function<Edge(Case&, Edge)>& tail) {
  Case c;
  const Edge x = c.Add(type, {5, 32});
  c.Output(tail(c, c.Apply("byoblas.matmul", {x, c.Add(type, {32, 24}, {.scale = 0.2})})));
  return c;
}

TEST_F(Rocm, EachOfTvmsPatternsIsOneCall) {
  for (const std::string product : {"matmul", "matmul_transposed"}) {
    for (const std::string tail : {"", "_bias", "_bias_relu", "_bias_gelu"}) {
      for (const Type type : {kF32, kF16, kBf16}) {
        const Case c = MakeCase({.pattern = product + tail,
                                 .type = type,
                                 .a = {3, 5, 32},
                                 .b = product == "matmul" ? Shape{3, 32, 24} : Shape{24, 32},
                                 .fast_math = tail == "_bias_gelu"});
        EXPECT_TRUE(IsOneCall(c, ForHipblas(c)));
      }
    }
  }
}

TEST_F(Rocm, OperandsMayBeTransposedPaddedOrShared) {
  for (const Shape& a : std::vector<Shape>{{}, {400, 40, 1}, {256, 1, 8}, {0, 32, 1}}) {
    for (const Shape& b : std::vector<Shape>{{}, {2000, 1, 48}, {0, 32, 1}}) {
      EXPECT_TRUE(IsOneCall(MakeCase({.pattern = "matmul_bias",
                                      .type = kF16,
                                      .a = {2, 5, 32},
                                      .b = {2, 32, 24},
                                      .a_layout = {a},
                                      .b_layout = {b},
                                      .out_layout = {{200, 32, 1}}})));
    }
  }
}

TEST_F(Rocm, TypesMayWiden) {
  const Problem half = {.pattern = "matmul_bias", .type = kF16, .a = {5, 32}, .b = {32, 24}};
  for (const Type out : {kF16, kF32}) {
    Problem problem = half;
    problem.out_type = out;
    problem.bias_type = kF32;
    EXPECT_TRUE(IsOneCall(MakeCase(problem)));
  }
  EXPECT_TRUE(IsOneCall(MakeCase({.pattern = "matmul_transposed",
                                  .type = kI8,
                                  .a = {32, 64},
                                  .b = {16, 64},
                                  .out_type = kI32})));
}

TEST_F(Rocm, AResidualOrAnActivationJoinsTheCall) {
  EXPECT_TRUE(IsOneCall(MatmulThen(kF16, [](Case& c, Edge y) {
    return c.Apply("byoblas.add", {y, c.Add(kF16, {5, 24}, {.layout = {{32, 1}}})});
  })));
  const auto activated = [](const char* name) {
    return MatmulThen(kF16, [&](Case& c, Edge y) { return c.Apply(name, {y}); });
  };
  EXPECT_TRUE(IsOneCall(activated("byoblas.relu")));
  EXPECT_TRUE(IsOneCall(activated("byoblas.gelu_tanh")));
  const Case silu = activated("byoblas.silu");
  EXPECT_TRUE(IsRocm7() ? IsOneCall(silu) : IsRefused(silu, {"no SiLU before ROCm 7"}));
}

TEST_F(Rocm, ReluKeepsNanAndInfinityAndWritesNoPadding) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const Type type : {kF64, kF32, kF16, kBf16}) {
    Case c;
    const Edge x = c.Add(type, {2, 3, 1}, {.values = {1, -1, NAN, -NAN, kInfinity, -kInfinity}});
    const Edge y = c.Apply("byoblas.matmul", {x, c.Add(type, {2, 1, 300})});
    c.Output(c.Apply("byoblas.relu", {y}), {{1000, 310, 1}});
    EXPECT_TRUE(IsOneCall(c));
  }
}

TEST_F(Rocm, Fp8RunsOnlyOnChipsWhoseFormatIsTheGraphs) {
  const bool ocp = Target() == "gfx950" || Target().starts_with("gfx12");
  for (const std::vector<Shape>& scales :
       std::vector<std::vector<Shape>>{{{1}, {1}}, {{16, 1}, {32}}, {{32}, {16, 1}}}) {
    const Case c = MakeCase({.pattern = "matmul_transposed_multiply",
                             .type = kE4m3,
                             .a = {16, 64},
                             .b = {32, 64},
                             .b_type = kE5m2,
                             .out_type = kBf16,
                             .scales = scales});
    if (!ocp) {
      EXPECT_TRUE(IsRefused(c, {Target(), "float8_e4m3fn", "FNUZ"}));
    } else {
      EXPECT_TRUE(IsRocm7() || scales[0] == scales[1] ? IsOneCall(c) : IsRefused(c, {"scale"}));
    }
  }
}

TEST_F(Rocm, TheRestIsRefusedByNameBeforeAnythingRuns) {
  EXPECT_TRUE(IsRefused(MakeCase({.pattern = "matmul_bias_gelu", .a = {5, 8}, .b = {8, 4}}),
                        {"cublas.matmul_bias_gelu", "tanh form", "fast_math"}));
  EXPECT_TRUE(IsRefused(MakeCase({.a = {5, 8}, .b = {8, 4}, .a_layout = {{16, 2}}}),
                        {"cublas.matmul", "contiguous rows or columns"}));
  EXPECT_TRUE(IsRefused(MakeCase({.a = {5, 8}, .b = {8, 4}, .out_layout = {{1, 5}}}),
                        {"hipBLASLt writes only contiguous"}));
  EXPECT_TRUE(IsRefused(
      MakeCase({.pattern = "matmul_bias", .a = {5, 8}, .b = {8, 4}, .bias = {{1}}}), {"bias"}));
  EXPECT_TRUE(IsRefused(MakeCase({.a = {5, 8}, .b = {8, 4}, .out_type = kF16}),
                        {"does not make float16 from float32"}));
  EXPECT_TRUE(IsRefused(MakeCase({.a = {5, 0}, .b = {0, 4}}), {"k is 0"}));
  // The matmul before it could run, and its result is an output.
  Case c = MatmulThen(kF32, [](Case&, Edge y) { return y; });
  c.Output(c.Apply("byoblas.rms_norm", {c.heads()[0].edge}));
  EXPECT_TRUE(IsRefused(c, {"byoblas.rms_norm", "ROCm runs only matmuls"}));
}

TEST_F(Rocm, RandomMatmulsAreRightOrRefused) {
  constexpr int kCases = 300;
  int taken = 0;
  for (uint64_t seed = 0; seed < kCases; ++seed) {
    Random random(seed);
    const auto size = [&] { return random.Pick<int64_t>({1, 2, 7, 16, 33}); };
    const int64_t batch = random.Between(1, 3);
    const Shape a = {random.Pick({batch, int64_t{1}}), size(), size()};
    const Shape b = {batch, a[2], size()};
    const Case c = MakeCase(
        {.pattern = random.Pick({"matmul", "matmul_bias", "matmul_bias_relu", "matmul_bias_gelu"}),
         .type = random.Pick({kF32, kF16, kBf16}),
         .a = a,
         .b = b,
         .a_layout = RandomLayout(random, a, 0.4, /*writable=*/false),
         .b_layout = RandomLayout(random, b, 0.4, /*writable=*/false),
         .out_layout = RandomLayout(random, {batch, a[1], b[2]}, 0.2, /*writable=*/true),
         .seed = seed,
         .fast_math = random.Chance(0.5)});
    const int64_t calls = PoolCounter("calls");
    ASSERT_TRUE(Conforms(c)) << "seed " << seed;
    taken += PoolCounter("calls") > calls ? 1 : 0;
  }
  EXPECT_GT(taken, kCases / 2);
}

TEST_F(Rocm, RandomGraphsAreRightOrRefused) {
  const int64_t calls = PoolCounter("calls");
  // Few graphs are all matmuls, and the test must meet one that is.
  for (uint64_t seed = 0; seed < 150 || PoolCounter("calls") == calls; ++seed) {
    ASSERT_LT(seed, 1000) << "every graph was refused";
    ASSERT_TRUE(Conforms(RandomCase(seed))) << seed;
  }
}

TEST_F(Rocm, PinnedTensorsGoToTheGpuIfTheCallNamesAStream) {
  const ApplicationStream stream;
  const Memory pinned({kDLROCMHost, 0}, 1 << 16);
  const Case c = MakeCase({.a = {5, 8}, .b = {8, 4}});
  const Call call(c, Block{pinned.data(), pinned.size(), pinned.device()});
  EXPECT_EQ(call.Verify(call.Run(call.Load())), "");
  EXPECT_EQ(Handles(), 0);
  EXPECT_EQ(call.Verify(call.Run(call.Load(), stream)), "");
  EXPECT_GT(Handles(), 0);
}

TEST_F(Rocm, TunedAndProfiledGraphsStayRight) {
  Layer layer;
  layer.graph.SetOption("tuning_file", NewTuningFile());
  EXPECT_GE(
      NumberAt(layer.graph.Tune(layer.call.inputs, layer.call.outputs), "/problems/0/candidates"),
      1);
  EXPECT_THAT(layer.graph.Profile(layer.call.inputs, layer.call.outputs),
              HasSubstr("microseconds"));
  EXPECT_TRUE(layer.call.NothingWasWritten());
  EXPECT_TRUE(RunsRight(layer.graph, layer.call));
}

TEST_F(Rocm, IsListedWithItsCaveat) {
  EXPECT_THAT(Devices(), testing::AllOf(HasSubstr("rocm:0"), HasSubstr(Target()),
                                        HasSubstr("has not run on AMD hardware")));
  EXPECT_THAT(Property(Device(), "warp_threads"), testing::AnyOf(32, 64));
  EXPECT_TRUE(Fails([] { Memory({kDLROCM, 99}, 1); }, BYOBLAS_UNAVAILABLE, {"rocm:99"}));
}

}  // namespace
}  // namespace byoblas::conformance
