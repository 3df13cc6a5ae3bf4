// Which steps of a plan load their weights before they wait. neighbours_test.cc runs them.
#include <optional>

#include "byoblas/builder.hpp"
#include "tests/support/fixture.h"

namespace byoblas::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class EarlyReads : public PoolTest {
 protected:
  Value Input(const Shape& shape) { return b_.Input("in", kFloat16, shape); }
  Value Layer(Value x, int64_t n = 256, int64_t k = 256) {
    return b_.Matmul(x, Input({n, k}), {.transpose_b = true});
  }

  // Every tensor has an address of its own, except that the output is input `overwritten`.
  static Plan PlanOf(const Graph& graph, std::optional<size_t> overwritten = {}) {
    std::vector<TensorInfo> infos = graph.inputs();
    infos.push_back(graph.outputs()[0]);
    const Buffer addresses(infos.size() * 256);
    std::vector<DLTensor> tensors;
    tensors.reserve(infos.size());
    for (const TensorInfo& info : infos) {
      tensors.push_back(
          DenseTensor(addresses.data() + tensors.size() * 256, kGpu, info.dtype, info.shape));
    }
    if (overwritten) tensors.back().data = tensors[*overwritten].data;
    return Describe(graph, Tensors(tensors).first(infos.size() - 1), {tensors.back()});
  }

  Builder b_;
};

TEST_F(EarlyReads, NeedNoPromiseAfterACallsFirstKernel) {
  const Value x = Input({8, 256});
  const Plan plan = PlanOf(Graph(b_.Build({Layer(Layer(Layer(x)))})));
  EXPECT_THAT(plan.reads_early, ElementsAre(false, true, true));
}

TEST_F(EarlyReads, AFirstKernelHoldsItsSuccessorBackOnlyIfALaterOneHasNoPromise) {
  const Value x = Input({8, 256});
  Graph graph(b_.Build({Layer(Layer(x))}));
  graph.MarkStable(1);
  EXPECT_THAT(PlanOf(graph).reads_early, ElementsAre(true, true));
  EXPECT_THAT(PlanOf(graph).implementations,
              ElementsAre(Not(HasSubstr("eager")), HasSubstr("eager")));
  graph.MarkStable(2);
  EXPECT_THAT(PlanOf(graph).implementations, testing::Each(HasSubstr("eager")));
}

TEST_F(EarlyReads, ANormThatIsSplitOffServesAsTheFirstKernel) {
  const Value x = Input({8, 2048});
  const Value normed = b_.RmsNorm(x, {Input({2048})});
  EXPECT_THAT(PlanOf(Graph(b_.Build({Layer(normed, 256, 2048)}))).reads_early,
              ElementsAre(false, true));
}

TEST_F(EarlyReads, AVendorsKernelDoesNot) {
  const Value large = Layer(Input({2048, 65536}), 256, 65536);
  const Plan plan = PlanOf(Graph(b_.Build({Layer(Layer(large, 16, 256), 16, 16)})));
  EXPECT_THAT(plan.implementations,
              ElementsAre(StartsWith("cublaslt"), StartsWith("byoblas"), StartsWith("byoblas")));
  EXPECT_THAT(plan.reads_early, ElementsAre(false, false, true));
}

TEST_F(EarlyReads, WhatTheCallWritesIsNeverReadEarly) {
  const Value x = Input({256, 256});
  const Value hidden = Layer(x);
  const Value second = Layer(hidden);
  const Graph graph(b_.Build({b_.Matmul(second, hidden, {.transpose_b = true})}));
  EXPECT_THAT(PlanOf(graph).implementations, testing::Each(StartsWith("byoblas")));
  EXPECT_THAT(PlanOf(graph).reads_early, ElementsAre(false, true, false));
  EXPECT_THAT(PlanOf(graph, /*overwritten=*/2).reads_early, ElementsAre(false, false, false));
}

}  // namespace
}  // namespace byoblas::test
