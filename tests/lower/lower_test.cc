// What a graph becomes before any provider has seen it.
#include "runtime/lower/lower.h"

#include <gmock/gmock.h>

#include "byoblas/builder.hpp"
#include "runtime/graph/load.h"
#include "runtime/step/expression.h"
#include "tests/step/examples.h"

namespace byoblas::runtime {
namespace {

using testing::ElementsAre;
using Handle = byoblas::Value;

class Lowering : public testing::Test {
 protected:
  // For dense tensors of the declared shapes. With `in_place`, the output is the first input.
  std::vector<Task> Lowered(const std::vector<Handle>& outputs, bool in_place = false) {
    graph_ = LoadGraph(b_.Build(outputs), "graph");
    slots_.clear();
    binding_ = {.shapes = graph_.shapes};
    const auto bind = [&](const std::vector<int>& values, std::vector<View>& views) {
      for (const int value : values) {
        views.push_back(NewArgument(slots_, graph_.values[value].type, graph_.shapes[value]));
      }
    };
    bind(graph_.inputs, binding_.inputs);
    bind(graph_.outputs, binding_.outputs);
    bind(graph_.constants, binding_.constants);
    for (const View& constant : binding_.constants) {
      slots_[constant.slot].kind = Slot::Kind::kConstant;
    }
    binding_.overwritten_by.assign(graph_.inputs.size(), -1);
    if (in_place) binding_.overwritten_by[0] = 0;
    return Lower(graph_, binding_, options_, slots_);
  }

  std::vector<std::string> Steps(const std::vector<Handle>& outputs) {
    return SummariesOf(Lowered(outputs));
  }

  Handle Input(const Shape& shape) { return b_.Input(Concat("input", ++names_), kFloat16, shape); }
  Handle Constant(const Shape& shape) {
    return b_.Constant(Concat("w", ++names_), kFloat16, shape);
  }

  Builder b_;
  int names_ = 0;
  Options options_;
  Graph graph_;
  Binding binding_;
  Slots slots_;
};

TEST_F(Lowering, AGatedBlockIsTwoMatmuls) {
  const Handle x = Input({4, 64});
  const Handle normed = b_.RmsNorm(x);
  const Handle gate = b_.Silu(b_.Matmul(normed, Constant({64, 128})));
  const Handle hidden = b_.Multiply(gate, b_.Matmul(normed, Constant({64, 128})));
  const Handle y = b_.Add(b_.Matmul(hidden, Constant({128, 64})), x);
  EXPECT_THAT(Steps({y}), ElementsAre("matmul float16 4x128x64 + rms_norm, silu, gate",
                                      "matmul float16 4x64x128 + residual"));
  options_.fuse = false;
  EXPECT_EQ(Steps({y}).size(), 7);
}

TEST_F(Lowering, TheEpilogueHoldsTheGraphsOwnTensors) {
  const Handle product = b_.Matmul(Input({4, 8}), Input({8, 16}));
  const Handle biased = b_.Add(b_.Scale(product, 0.5), Input({16}));
  const std::vector<Task> tasks = Lowered({b_.Add(b_.Relu(biased), Input({4, 16}))});
  ASSERT_EQ(tasks.size(), 1);
  const Gemm gemm = AsGemm(tasks[0].step);
  EXPECT_EQ(gemm.alpha, 0.5);
  EXPECT_EQ(gemm.bias->slot, binding_.inputs[2].slot);
  EXPECT_THAT(gemm.bias->strides, ElementsAre(0, 0, 1));
  EXPECT_EQ(gemm.activation, Activation::kRelu);
  EXPECT_EQ(gemm.residual->slot, binding_.inputs[3].slot);
  EXPECT_EQ(gemm.out.slot, binding_.outputs[0].slot);
}

TEST_F(Lowering, AValueWithTwoReadersIsStored) {
  const Handle product = b_.Matmul(Input({4, 8}), Input({8, 16}));
  EXPECT_THAT(Steps({b_.Relu(product), b_.Silu(product)}),
              ElementsAre("matmul float16 4x16x8", "elementwise float16 [4, 16] + relu",
                          "elementwise float16 [4, 16] + silu"));
}

TEST_F(Lowering, ADivisionStaysOutOfTheEpilogue) {
  EXPECT_THAT(Steps({b_.Divide(b_.Matmul(Input({4, 8}), Input({8, 16})), Input({16}))}),
              ElementsAre("matmul float16 4x16x8", "elementwise float16 [4, 16] + divide"));
}

TEST_F(Lowering, ABatchWithOneWeightIsOneTallProduct) {
  const Handle x = Input({3, 4, 8});
  EXPECT_THAT(Steps({b_.Matmul(x, Input({8, 16})), b_.Matmul(x, Input({3, 8, 16}))}),
              ElementsAre("matmul float16 12x16x8", "matmul float16 4x16x8 batch 3"));
}

TEST_F(Lowering, WhatNoOutputNeedsIsDroppedAndWhatOnlyConstantsGiveRunsOnce) {
  const Handle x = Input({4, 8});
  std::ignore = b_.Relu(x);
  const std::vector<Task> tasks = Lowered({b_.Matmul(x, b_.Silu(Constant({8, 16})))});
  ASSERT_EQ(tasks.size(), 2);
  EXPECT_TRUE(RunsOnce(tasks[0], slots_));
  EXPECT_FALSE(RunsOnce(tasks[1], slots_));
}

TEST_F(Lowering, AMatmulDoesNotWriteOverItsOwnFactor) {
  const Handle x = Input({8, 8});
  const std::vector<Task> tasks =
      Lowered({b_.Add(b_.Matmul(x, Input({8, 8})), x)}, /*in_place=*/true);
  EXPECT_THAT(SummariesOf(tasks),
              ElementsAre("matmul float16 8x8x8", "elementwise float16 [8, 8] + add"));
  EXPECT_NO_THROW(CheckInPlace(graph_, binding_, tasks));
}

TEST_F(Lowering, ProductsOfOneInputAreOneStepWithTheirNorm) {
  const Handle normed = b_.RmsNorm(Input({4, 64}));
  const auto project = [&](int64_t n) { return b_.Matmul(normed, Constant({64, n})); };
  const std::vector<Task> tasks = Lowered({project(32), b_.Relu(project(8)), project(16)});
  ASSERT_EQ(tasks.size(), 1);
  const auto& step = std::get<MatmulStep>(tasks[0].step);
  EXPECT_TRUE(step.norm);
  ASSERT_EQ(step.products.size(), 3);
  for (size_t i = 0; i < 3; ++i) EXPECT_EQ(step.products[i].out.slot, binding_.outputs[i].slot);
  EXPECT_EQ(step.products[1].epilogue.activation, Activation::kRelu);
}

TEST_F(Lowering, OnePlusANormsWeightIsNoStep) {
  for (const double addend : {1, 2}) {
    const Handle normed = b_.RmsNorm(Input({4, 64}), {.weight = b_.AddScalar(Input({64}), addend)});
    const std::vector<Task> tasks = Lowered({b_.Matmul(normed, Input({64, 32}))});
    EXPECT_EQ(tasks.size(), addend == 1 ? 1 : 2);
    EXPECT_EQ(std::get<MatmulStep>(tasks.back().step).norm.value_or(Norm()).zero_centred,
              addend == 1);
  }
}

TEST_F(Lowering, LendingAShapeKeepsNothingFromBeingFused) {
  const Handle product = b_.Matmul(Input({2, 3, 64}), Input({64, 32}));
  const Handle rows = b_.Reshape(b_.Tanh(product), {-1, 32});
  const Handle y = b_.Matmul(b_.Slice(rows, 16), Input({16, 8}));
  EXPECT_THAT(Steps({b_.Reshape(y, {0, 0, 8}, product)}),
              ElementsAre("matmul float16 6x32x64 + tanh", "matmul float16 6x8x16"));
}

TEST_F(Lowering, AProductThatReadsItsSiblingStaysBehindIt) {
  const Handle x = Input({8, 8});
  const Handle first = b_.Matmul(x, Input({8, 8}));
  EXPECT_THAT(Steps({first, b_.Matmul(x, first)}),
              ElementsAre("matmul float16 8x8x8", "matmul float16 8x8x8"));
}

TEST_F(Lowering, ThePartsOfAProductAreWrittenStraightToTheOutputs) {
  const Handle whole = b_.Add(b_.Matmul(Input({4, 64}), Input({64, 48})), Input({48}));
  const std::vector<Task> tasks = Lowered(b_.Split(whole, {16, 16, 16}));
  ASSERT_EQ(tasks.size(), 1);
  const std::vector<Product>& products = std::get<MatmulStep>(tasks[0].step).products;
  ASSERT_EQ(products.size(), 3);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(products[i].out.slot, binding_.outputs[i].slot);
    EXPECT_EQ(products[i].b.data.offset, i * 16 * 2);
    EXPECT_EQ(products[i].epilogue.bias->offset, i * 16 * 2);
  }
}

TEST_F(Lowering, PartsThatWouldNotBeAlignedAreCopiedFromOneProduct) {
  EXPECT_THAT(Steps(b_.Split(b_.Matmul(Input({4, 64}), Input({64, 48})), {1, 47})),
              ElementsAre("matmul float16 4x48x64", "copy float16 [4, 1]", "copy float16 [4, 47]"));
}

TEST(Expression, OneThatNoKernelCouldHoldIsRefused) {
  Slots slots;
  const View x = NewArgument(slots, DType::kF32, {4});
  Expression expression = Expression::Load(x);
  for (int i = 1; i < kMaxProgramLength; ++i) expression.Activate(Activation::kSilu);
  EXPECT_EQ(expression.Into(x).program.size(), kMaxProgramLength);
  EXPECT_THROW(std::ignore = expression.Activate(Activation::kSilu).Into(x), Error);
}

}  // namespace
}  // namespace byoblas::runtime
