// Tensors that share memory: what "Tensors" in docs/graph-format.md allows, and what it refuses.
#include <gtest/gtest.h>

#include <random>
#include <utility>
#include <vector>

#include "tests/conformance/support/conforms.h"
#include "tests/conformance/support/device.h"
#include "tests/conformance/support/json.h"
#include "tests/conformance/support/problem.h"

namespace byoblas::conformance {
namespace {

void ExpectOverlapIsRefused(const Case& c) {
  SCOPED_TRACE(c.Listing());
  const Call call(c);
  for (const char* fuse : {"1", "0"}) {
    Graph graph = call.Load();
    graph.SetOption("fuse", fuse);
    EXPECT_TRUE(Fails([&] { graph.Run(call.inputs, call.outputs); }, BYOBLAS_INVALID_ARGUMENT,
                      {"output", "overlap"}));
    EXPECT_TRUE(call.NothingWasWritten());
  }
}

TEST(InPlace, AResidualIsAddedIntoItself) {
  for (const Type type : {kF32, kF16}) {
    for (const Shape& strides : std::vector<Shape>{{}, {72, 1}, {1, 4}}) {
      Case c;
      const Edge residual = c.Add(type, {4, 64}, {.layout = {strides}});
      const Edge y = c.Apply("cublas.matmul_bias",
                             {c.Add(type, {4, 32}), c.Add(type, {32, 64}), c.Add(type, {64})});
      c.Output(c.Apply("byoblas.add", {y, residual}), {.strides = strides, .anchor = residual});
      EXPECT_TRUE(Conforms(c));
    }
  }
}

// Fused into one step, the matmul would read rows that it has already overwritten.
TEST(InPlace, TheResidualMayAlsoBeTheOperand) {
  for (const bool normed : {false, true}) {
    Case c;
    const Edge x = c.Add(kF16, {4, 512});
    const Edge a = normed ? c.Apply("byoblas.rms_norm", {x}) : x;
    const Edge y = c.Apply("byoblas.matmul", {a, c.Add(kF16, {512, 512}, {.density = 0.03})});
    c.Output(c.Apply("byoblas.add", {x, y}), {.anchor = x});
    EXPECT_TRUE(Conforms(c));
  }
}

TEST(InPlace, AnActivationOverwritesItsInput) {
  Case c;
  const Edge x = c.Add(kBf16, {5, 333});
  c.Output(c.Apply("byoblas.silu", {x}), {.anchor = x});
  EXPECT_TRUE(Conforms(c));
}

TEST(Interleaved, OutputsMayBeSlicesOfOneBuffer) {
  // Alternate columns, and the left and right halves of each row.
  for (const auto& [strides, shift] : {std::pair(Shape{32, 2}, 1), std::pair(Shape{32, 1}, 16)}) {
    Case c;
    const Edge x = c.Add(kF16, {8, 24});
    const Edge first = c.Apply("byoblas.matmul", {x, c.Add(kF16, {24, 16})});
    c.Output(first, {strides});
    c.Output(c.Apply("byoblas.matmul", {x, c.Add(kF16, {24, 16})}),
             {.strides = strides, .shift = shift, .anchor = first});
    EXPECT_TRUE(Conforms(c));
  }
}

// The product of the first two nodes, both 8×8, laid out as given.
Case Product(const Layout& out, const Layout& x = {}, Role w = Role::kInput) {
  return MakeCase({.a = {8, 8}, .b = {8, 8}, .a_layout = x, .out_layout = out, .b_role = w});
}

constexpr Edge kX = {0, 0};
constexpr Edge kW = {1, 0};

TEST(Interleaved, AnOutputMayLieInTheGapsOfAnInput) {
  EXPECT_TRUE(Conforms(Product({.strides = {16, 2}, .shift = 1, .anchor = kX}, {{16, 2}})));
  EXPECT_TRUE(Conforms(Product({.strides = {16, 1}, .shift = 8, .anchor = kX}, {{16, 1}})));
}

TEST(Interleaved, AnOutputMayStartWhereAnInputEnds) {
  EXPECT_TRUE(Conforms(Product({.shift = 64, .anchor = kW})));
}

TEST(Overlap, OfAnOutputWithItselfIsRefused) {
  for (const Shape& strides : std::vector<Shape>{{0, 1}, {1, 1}, {7, 1}, {4, 2}}) {
    ExpectOverlapIsRefused(Product({strides}));
  }
}

TEST(Overlap, WithAnOperandIsRefused) {
  ExpectOverlapIsRefused(Product({.anchor = kX}));
  ExpectOverlapIsRefused(Product({.anchor = kW}));
  ExpectOverlapIsRefused(Product({.shift = 63, .anchor = kW}));
  ExpectOverlapIsRefused(Product({.strides = {16, 1}, .shift = 7, .anchor = kX}, {{16, 1}}));
}

TEST(Overlap, WithABorrowedConstantIsRefused) {
  const Case c = Product({.anchor = kW}, {}, Role::kDeviceConstant);
  if (OnGpu()) return ExpectOverlapIsRefused(c);
  // The CPU's constants are host tensors, which were copied, so their memory is free to reuse.
  const Call call(c);
  EXPECT_TRUE(RunsRight(call.Load(), call));
}

TEST(Overlap, ThatIsNotTheSameViewIsRefused) {
  for (Layout layout : {Layout{.shift = 1}, Layout{{1, 8}}}) {
    Case c;
    layout.anchor = c.Add(kF32, {8, 8});
    c.Output(c.Apply("byoblas.relu", {kX}), layout);
    ExpectOverlapIsRefused(c);
  }
}

TEST(Overlap, WithAnInputThatIsReadLaterIsRefused) {
  Case c;
  const Edge x = c.Add(kF32, {8, 8});
  const Edge y = c.Apply("byoblas.relu", {x});
  c.Output(y, {.anchor = x});
  c.Output(c.Apply("byoblas.matmul", {y, x}));
  ExpectOverlapIsRefused(c);
}

// Slices of one buffer, forwards or backwards, against a check of every pair.
TEST(Overlap, AmongManyTensorsIsFoundWhereverTheyLie) {
  constexpr size_t kPairs = 4;
  Case c;
  for (size_t i = 0; i < kPairs; ++i) {
    c.Output(c.Apply("byoblas.relu", {c.Add(kF32, {1}, {.declared = Shape{kAnySize}})}));
  }
  const Graph graph(ToJson(c));
  std::vector<float> buffer(200);
  std::minstd_rand random;
  int refusals = 0;
  for (int round = 0; round < 500; ++round) {
    std::vector<int64_t> sizes(kPairs);
    for (int64_t& size : sizes) size = 2 + static_cast<int64_t>(random() % 12);
    std::vector<int64_t> steps(2 * kPairs);
    std::vector<DLTensor> tensors;
    std::vector<int> users(buffer.size());
    bool overlaps = false;
    for (size_t i = 0; i < 2 * kPairs; ++i) {
      // Inputs start at even places and outputs at odd ones, so that none is in place.
      const int64_t start = 20 + static_cast<int64_t>(random() % 80 * 2 + i / kPairs);
      steps[i] = random() % 2 == 0 ? 1 : -1;
      for (int64_t j = 0; j < sizes[i % kPairs]; ++j) {
        overlaps |= users[start + j * steps[i]]++ > 0 && i >= kPairs;
      }
      tensors.push_back({&buffer[start], kCpu, 1, kFloat32, &sizes[i % kPairs], &steps[i]});
    }
    const auto run = [&] {
      graph.Run(std::vector(tensors.begin(), tensors.begin() + kPairs),
                std::vector(tensors.begin() + kPairs, tensors.end()));
    };
    ASSERT_EQ(static_cast<bool>(Fails(run, BYOBLAS_INVALID_ARGUMENT, {"overlaps"})), overlaps)
        << round;
    refusals += overlaps ? 1 : 0;
  }
  EXPECT_TRUE(refusals > 50 && refusals < 450) << refusals;
}

TEST(Overlap, OfTwoOutputsIsRefused) {
  for (const int64_t shift : {0, 63}) {
    Case c;
    const Edge x = c.Add(kF32, {8, 8});
    const Edge first = c.Apply("byoblas.relu", {x});
    c.Output(first);
    c.Output(c.Apply("byoblas.silu", {x}), {.shift = shift, .anchor = first});
    ExpectOverlapIsRefused(c);
  }
}

TEST(Overlap, IsRefusedEvenWhenThePlanIsCached) {
  const Case c = Product({});
  const Call call(c);
  for (const Graph& graph : LoadBothWays(call)) {
    ASSERT_TRUE(RunsRight(graph, call));
    EXPECT_TRUE(Fails([&] { graph.Run(call.inputs, {call.inputs[0]}); }, BYOBLAS_INVALID_ARGUMENT,
                      {"overlap"}));
    EXPECT_TRUE(RunsRight(graph, call));
  }
}

TEST(ReadOnly, InputsRunAndOutputsAreRefused) {
  const Case c = Product({});
  const Call call(c);
  const Graph graph = call.Load();
  const auto run = [&](uint64_t output_flags, uint32_t major = DLPACK_MAJOR_VERSION) {
    const auto wrap = [&](const DLTensor& tensor, uint64_t flags) {
      return DLManagedTensorVersioned{
          .version = {major, DLPACK_MINOR_VERSION}, .flags = flags, .dl_tensor = tensor};
    };
    const DLManagedTensorVersioned x = wrap(call.inputs[0], DLPACK_FLAG_BITMASK_READ_ONLY);
    const DLManagedTensorVersioned w = wrap(call.inputs[1], DLPACK_FLAG_BITMASK_READ_ONLY);
    const DLManagedTensorVersioned out = wrap(call.outputs[0], output_flags);
    const DLManagedTensorVersioned* const tensors[] = {&x, &w, &out};
    Check(byoblas_graph_run_versioned(graph.get(), tensors, 2, tensors + 2, 1, nullptr));
  };
  EXPECT_TRUE(Fails([&] { run(DLPACK_FLAG_BITMASK_READ_ONLY); }, BYOBLAS_INVALID_ARGUMENT,
                    {"output", "read-only"}));
  EXPECT_TRUE(Fails([&] { run(0, 2); }, BYOBLAS_INVALID_ARGUMENT, {"input 0", "major version 1"}));
  EXPECT_TRUE(call.NothingWasWritten());
  run(0);
  EXPECT_EQ(call.Verify(call.Result()), "");
}

}  // namespace
}  // namespace byoblas::conformance
