// Which calls reach the vendor, and from where. Only the test double can tell.
#include "tests/support/calls.h"

#include <latch>
#include <optional>
#include <thread>

#include "tests/support/blas.h"
#include "tests/support/fixture.h"

namespace byoblas::test {
namespace {

using testing::AnyOfArray;
using testing::Contains;
using testing::Each;
using testing::IsEmpty;
using testing::Not;
using Calls = PoolTest;

// None of these waits, creates or plans.
const std::vector<std::string_view> kWarmFunctions = {"cuCtxGetCurrent",
                                                      "cuCtxGetId",
                                                      "cuStreamGetCtx",
                                                      "cuCtxPushCurrent",
                                                      "cuCtxPopCurrent",
                                                      "cuStreamIsCapturing",
                                                      "cuStreamGetId",
                                                      "cuEventRecord",
                                                      "cuTensorMapEncodeTiled",
                                                      "cuLaunchKernelEx",
                                                      "cuGraphLaunch",
                                                      "cublasLtMatmul",
                                                      "cublasLtMatmulDescSetAttribute"};

TEST_F(Calls, LoadingConfiguringAndFreeingAGraphMakeNone) {
  Layers layers = kChain;
  layers.constants = true;
  const Problem problem(layers);
  const Stream stream;
  std::optional<Graph> graph;
  EXPECT_THAT(FunctionsDuring([&] { graph = problem.Load({{"capture", "1"}}); }), IsEmpty());
  for (int i = 0; i < kWarmCalls; ++i) problem.Run(graph.value(), stream);
  EXPECT_THAT(FunctionsDuring([&] { graph.reset(); }), IsEmpty());
}

TEST_F(Calls, AnEndingThreadMakesNone) {
  const Problem problem(DeepK());
  const Graph graph = LoadWithWorkspace(problem, {{"capture", "1"}});
  const Stream stream;
  InThread([&] {
    for (int i = 0; i < kWarmCalls; ++i) problem.Run(graph, stream);
    BorrowBlas(stream);
    fake::TakeCalls();
  });
  EXPECT_THAT(fake::TakeCalls(), IsEmpty());
}

TEST_F(Calls, EndingABatchThatHoldsNoMemoryMakesNone) {
  const Stream stream;
  std::optional<pool::Batch> batch(std::in_place, kGpu, stream);
  std::ignore = batch->Handle("cublaslt");
  EXPECT_THAT(FunctionsDuring([&] { batch.reset(); }), IsEmpty());
}

TEST_F(Calls, AWarmRunOnlyLaunches) {
  const Stream stream;
  for (const Layers& layers : {kDense, kChain, DeepK()}) {
    const Problem problem(layers);
    for (const char* kernels : {"0", "1"}) {
      for (const char* capture : {"0", "1"}) {
        const Graph graph = problem.Load({{"kernels", kernels}, {"capture", capture}});
        for (int i = 0; i < kWarmCalls; ++i) problem.Run(graph, stream);
        EXPECT_THAT(FunctionsDuring([&] { problem.Run(graph, stream); }),
                    Each(AnyOfArray(kWarmFunctions)));
      }
    }
  }
}

// One on which cuBLASLt's kernel is a little faster than ours, and its call much slower.
Problem DecidedByTheHost() {
  for (const int64_t m : {128, 256, 512}) {
    for (int64_t size = 64; size <= 512; size += 64) {
      Problem problem({.m = m, .n = size, .k = size});
      if (problem.Describe(problem.Load({{"kernels", "1"}})).differs_in_capture) return problem;
    }
  }
  throw std::logic_error("the host's time decided nothing");
}

TEST_F(Calls, ACaptureGetsWhatIsFastestOnTheDeviceAndPreparePlansThatToo) {
  const Problem problem = DecidedByTheHost();
  const Graph graph = problem.Load({{"kernels", "1"}});
  const Stream stream;
  graph.Prepare(problem.inputs(), {problem.output()}, stream);
  const size_t plans = Stats().plans;
  const auto launched = [&] { return FunctionsDuring([&] { problem.Run(graph, stream); }); };
  EXPECT_THAT(launched(), Not(Contains("cublasLtMatmul")));
  const ApplicationGraph captured =
      Captured(stream, [&] { EXPECT_THAT(launched(), Contains("cublasLtMatmul")); });
  captured.Launch(stream);
  EXPECT_TRUE(problem.IsSolved(stream));
  EXPECT_THAT(launched(), Not(Contains("cublasLtMatmul")));
  EXPECT_EQ(Stats().plans, plans);
}

TEST_F(Calls, TheFirstRunAfterPrepareOnlyLaunches) {
  Layers layers = kChain;
  layers.constants = true;
  const Problem problem(layers);
  for (const char* kernels : {"0", "1"}) {
    const Stream stream;
    const Graph graph = problem.Load({{"kernels", kernels}});
    graph.Prepare(problem.inputs(), {problem.output()}, stream);
    EXPECT_THAT(FunctionsDuring([&] { problem.Run(graph, stream); }),
                Each(AnyOfArray(kWarmFunctions)));
  }
}

TEST_F(Calls, DefaultOptionsNeverBeginACapture) {
  const Stream stream;
  for (const Layers& layers : {kSmall, kDense, kChain, DeepK()}) {
    const Problem problem(layers);
    for (const char* kernels : {"0", "1"}) {
      const Graph graph = problem.Load({{"kernels", kernels}});
      const auto functions = FunctionsDuring([&] {
        for (int i = 0; i < kWarmCalls; ++i) problem.Run(graph, stream);
      });
      EXPECT_THAT(functions, Not(Contains("cuStreamBeginCapture")));
    }
  }
}

TEST_F(Calls, OurKernelsAreRecordedAsExplicitNodesAndNeedNoHandle) {
  const Problem problem(kChain);
  const Graph graph = problem.Load({{"kernels", "1"}});
  const Stream stream;
  const auto warming = FunctionsDuring([&] {
    for (int i = 0; i < kWarmCalls; ++i) problem.Run(graph, stream);
  });
  EXPECT_EQ(warming.count("cuGraphAddKernelNode"), kChain.layers);
  EXPECT_EQ(warming.count("cublasLtCreate"), 0);
  const auto warm = FunctionsDuring([&] { problem.Run(graph, stream); });
  EXPECT_EQ(warm.count("cuGraphLaunch"), 1);
  EXPECT_EQ(warm.count("cuLaunchKernelEx"), 0);
}

TEST_F(Calls, ACallersCaptureGetsOneMatmulAndNoTuning) {
  const Problem problem(kSmall);
  const Graph graph = problem.Load({{"tune", "1"}});
  const Stream stream(0, CU_STREAM_DEFAULT);
  const Capture capture(stream);
  const auto first = FunctionsDuring([&] { problem.Run(graph, stream); });
  EXPECT_EQ(first.count("cublasLtMatmul"), 1);
  EXPECT_EQ(first.count("cuUserObjectCreate"), 0) << "the call uses no memory of ours";
  const auto second = CallsDuring([&] { problem.Run(graph, stream); });
  for (const fake::Call& call : second) {
    EXPECT_NE(call.function, "cublasLtMatmulAlgoGetHeuristic");
    EXPECT_TRUE(call.function != "cublasLtMatmul" || call.capture != 0);
  }
  EXPECT_FALSE(capture.IsRuined());
}

TEST_F(Calls, ThreadsOnOneStreamShareNoHandleOrWorkspace) {
  const std::vector<Problem> problems = Problems(DeepK(), 4);
  const Graph graph = LoadWithWorkspace(problems[0]);
  const Stream stream;
  std::latch all_alive(4);
  const auto calls = CallsDuring([&] {
    InThreads(4, [&](size_t i) {
      EXPECT_NO_THROW(problems[i].Run(graph, stream));
      all_alive.arrive_and_wait();
      problems[i].Run(graph, stream);
    });
  });
  std::map<const void*, std::set<std::thread::id>> users;
  for (const fake::Call& call : calls) {
    if (call.function != "cublasLtMatmul") continue;
    users[call.handle].insert(call.thread);
    users[call.workspace].insert(call.thread);
  }
  EXPECT_EQ(users.size(), 2 * problems.size());
  EXPECT_THAT(users, Each(testing::Pair(testing::_, testing::SizeIs(1))));
}

TEST_F(Calls, AThreadThatAlternatesDevicesHasAHandleWorkspaceAndPlanOnEach) {
  Layers layers = DeepK();
  layers.constants = true;
  const Problem problems[] = {Problem(layers, {.device = 0}), Problem(layers, {.device = 1})};
  const Stream streams[] = {Stream(0), Stream(1)};
  const Graph graph = LoadWithWorkspace(problems[0], {{"capture", "1"}});
  const size_t plans = Stats().plans;
  const Current current(1);
  const auto calls = CallsDuring([&] {
    for (int i = 0; i < 2 * kWarmCalls; ++i) {
      EXPECT_TRUE(problems[i % 2].Solve(graph, streams[i % 2]));
      EXPECT_EQ(CurrentContext(), PrimaryContext(1));
    }
  });
  std::set<std::pair<int, const void*>> handles;
  std::set<std::pair<int, const void*>> workspaces;
  for (const fake::Call& call : calls) {
    if (call.function != "cublasLtMatmul") continue;
    handles.emplace(call.device, call.handle);
    workspaces.emplace(call.device, call.workspace);
  }
  EXPECT_EQ(handles.size(), 2);
  EXPECT_EQ(workspaces.size(), 2);
  EXPECT_EQ(Stats().lt_handles, 2);
  EXPECT_EQ(Stats().plans, plans + 2);
}

TEST_F(Calls, OperandsOnTwoDevicesAreRefusedBeforeAnyLaunch) {
  const Problem here(DeepK());
  const Problem there(DeepK(), {.device = 1});
  const Graph graph = here.Load();
  const Stream stream;
  EXPECT_TRUE(here.Solve(graph, stream));
  const auto mixed = [&] {
    graph.Run({here.inputs()[0], there.inputs()[1]}, {here.output()}, stream);
  };
  const auto functions = FunctionsDuring([&] {
    EXPECT_THAT(mixed,
                testing::ThrowsMessage<Error>(testing::ContainsRegex("input 1 .*but got cuda:1")));
  });
  EXPECT_EQ(functions.count("cublasLtMatmul"), 0);
  EXPECT_TRUE(here.Solve(graph, stream));
}

TEST_F(Calls, RecordingsAreBounded) {
  constexpr size_t kSites = 2000;
  const Problem problem({.m = 1, .n = 8, .k = 8}, {.outputs = kSites});
  const Graph graph = problem.Load({{"capture", "1"}});
  const Stream stream;
  for (size_t slot = 0; slot < kSites; ++slot) {
    for (int i = 0; i < kWarmCalls; ++i) problem.Run(graph, stream, slot);
    ASSERT_TRUE(problem.IsSolved(stream, slot));
    fake::TakeCalls();
  }
  EXPECT_THAT(fake::LiveResources()["executable graph"],
              testing::AllOf(testing::Gt(0), testing::Lt(kSites)));
}

TEST_F(Calls, RecordingsAreBoundedOverAllStreamsToo) {
  constexpr size_t kSites = 500;
  const Problem problem({.m = 1, .n = 8, .k = 8, .layers = 2}, {.outputs = kSites});
  const Graph graph = problem.Load({{"kernels", "1"}});
  const std::vector<Stream> streams(17);
  const auto visit = [&](const Stream& stream, size_t slot, int calls) {
    for (int i = 0; i < calls; ++i) problem.Run(graph, stream, slot);
    stream.Wait();
    fake::TakeCalls();
  };
  for (const Stream& stream : streams) {
    for (size_t slot = 0; slot < kSites; ++slot) visit(stream, slot, 3);
  }
  EXPECT_EQ(fake::LiveResources()["executable graph"], 8192);

  // Those that have gone stale still make way.
  const size_t recordings = Stats().recordings;
  visit(streams.back(), kSites - 1, 17'000);
  EXPECT_EQ(Stats().recordings, recordings + 1);
}

}  // namespace
}  // namespace byoblas::test
