// Long runs of an application that never trims. Every result is checked, and memory has to level
// off. LOAD_PERCENT shortens them on a card; on the test double they are always short.
#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <cstdlib>
#include <future>
#include <latch>
#include <list>
#include <random>

#include "tests/load/corners.h"
#include "tests/load/gauge.h"
#include "tests/support/environment.h"
#include "tests/support/fixture.h"

namespace byoblas::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Layers kConstantChain = {
    .m = 2, .n = 32, .k = 32, .bias_relu = true, .layers = 2, .constants = true};

// How much of a run falls to each round.
size_t PerRound(size_t on_card, size_t on_double) {
  if (!OnCard()) return on_double / kRounds;
  return on_card * FromEnvironment("LOAD_PERCENT", 100) / 100 / kRounds;
}

// A graph that is replayed: by default on a card, and by stream capture on the test double.
Graph LoadReplayed(const Problem& problem) {
  return problem.Load(OnCard() ? Options{{"kernels", "1"}} : Options{{"capture", "1"}});
}

void ExpectLevel(size_t per_round, const std::string& what, const std::function<void(int)>& round) {
  const Curve curve = Follow(round);
  Tabulate(std::to_string(per_round * kRounds) + " " + what, curve);
  EXPECT_TRUE(curve.LevelsOff());
}

class UnderLoad : public PoolTest {
 protected:
  // So that no run is charged with starting the driver and cuBLASLt.
  static void SetUpTestSuite() {
    for (const Layers& layers : {kSmall, kConstantChain, DeepK()}) {
      const Problem problem(layers);
      EXPECT_TRUE(problem.Solve(LoadReplayed(problem), Stream()));
    }
  }
};

// What a request does on a stream that serves it alone: it needs a recording, constants, an arena
// and a workspace.
class Requests {
 public:
  explicit Requests(size_t count)
      : count_(count),
        chain_(kConstantChain, {.outputs = count}),
        deep_(DeepK(), {.outputs = count}) {}

  void Serve(size_t request, CUstream stream) const {
    deep_.Run(deep_graph_, stream, request);
    for (int i = 0; i < kWarmCalls; ++i) chain_.Run(chain_graph_, stream, request);
  }

  void CheckAll() const {
    Settle();
    const Stream stream;
    EXPECT_TRUE(chain_.IsSolved(stream, 0, count_));
    EXPECT_TRUE(deep_.IsSolved(stream, 0, count_));
  }

 private:
  size_t count_;
  Problem chain_;
  Problem deep_;
  Graph chain_graph_ = LoadReplayed(chain_);
  Graph deep_graph_ = LoadWithWorkspace(deep_);
};

TEST_F(UnderLoad, TheGaugeNoticesALeakOnEitherSide) {
  std::list<std::vector<char>> host;
  EXPECT_THAT(Follow([&](int) { host.emplace_back(1 << 20); }).LevelsOff().message(),
              testing::HasSubstr("heap"));
  std::list<Buffer> device;
  EXPECT_FALSE(Follow([&](int) { device.emplace_back(4 << 20); }).LevelsOff());
}

TEST_F(UnderLoad, AnIdleThreadHoldsUnder2MiBOfDeviceMemory) {
  constexpr size_t kThreads = 128;
  const std::vector<Stream> streams(kThreads);
  const Problem small(kSmall, {.outputs = kThreads});
  const Problem dense(kDense, {.outputs = kThreads});
  const Graph graphs[] = {small.Load(), dense.Load({{"kernels", ComputingKernels().back()}})};
  EXPECT_TRUE(dense.Solve(graphs[1], streams[0]));
  const int64_t before = MeasureUsage().device;
  int64_t held = 0;
  std::barrier idle(kThreads, [&]() noexcept { held = MeasureUsage().device - before; });
  InThreads(kThreads, [&](size_t i) {
    EXPECT_NO_THROW(small.Run(graphs[0], streams[i], i));
    EXPECT_NO_THROW(dense.Run(graphs[1], streams[i], i));
    idle.arrive_and_wait();
  });
  EXPECT_TRUE(small.IsSolved(streams[0], 0, kThreads));
  EXPECT_TRUE(dense.IsSolved(streams[0], 0, kThreads));
  EXPECT_GE(Stats().lt_handles, kThreads);
  std::printf("An idle thread holds %.3f MiB of device memory\n",
              static_cast<double>(held) / kThreads / (1 << 20));
  EXPECT_LT(held / int64_t{kThreads}, 2 << 20);
}

// Each ends with its work in flight, on its own default stream.
TEST_F(UnderLoad, ShortLivedThreads) {
  constexpr size_t kAtOnce = 4;
  const size_t count = PerRound(10'000, 1'000);
  const Requests requests(count);
  ExpectLevel(count, "short-lived threads", [&](int) {
    for (size_t first = 0; first < count; first += kAtOnce) {
      const size_t wave = std::min(kAtOnce, count - first);
      std::latch all_alive(static_cast<ptrdiff_t>(wave));
      InThreads(wave, [&](size_t i) {
        EXPECT_NO_THROW(requests.Serve(first + i, CU_STREAM_PER_THREAD));
        all_alive.arrive_and_wait();
      });
    }
    requests.CheckAll();
  });
}

// Each is destroyed with its work in flight.
TEST_F(UnderLoad, ShortLivedStreams) {
  const size_t count = PerRound(10'000, 1'000);
  const Requests requests(count);
  ExpectLevel(count, "streams", [&](int) {
    for (size_t i = 0; i < count; ++i) requests.Serve(i, Stream());
    requests.CheckAll();
  });
}

// Each goes to cuBLASLt, whose own cache holds 8,192, and on a card to our kernels too.
TEST_F(UnderLoad, DistinctShapes) {
  const size_t count = PerRound(20'000, 9'000);
  const int64_t step = OnCard() ? 16 : 1;
  const Layers largest = {.m = OnCard() ? 50 : 25, .n = 20 * step, .k = 20 * step};
  std::vector<Layers> shapes;
  for (int64_t m = 1; m <= largest.m; ++m) {
    for (int64_t n = step; n <= largest.n; n += step) {
      for (int64_t k = step; k <= largest.k; k += step) shapes.push_back({m, n, k});
    }
  }
  std::ranges::shuffle(shapes, std::mt19937(1));
  const Corners corners(largest);
  std::vector<Graph> graphs;
  for (const auto& kernels : ComputingKernels()) {
    graphs.push_back(Load(largest, {{"kernels", kernels}}));
  }
  const size_t plans = Stats().plans;
  ExpectLevel(count, "shapes", [&](int round) {
    for (size_t i = 0; i < count; ++i) {
      for (const Graph& graph : graphs) {
        ASSERT_TRUE(corners.Solve(graph, shapes.at(round * count + i)));
      }
    }
  });
  EXPECT_EQ(Stats().plans - plans, count * kRounds * graphs.size());
}

// No output address is used twice. One call in eight goes to cuBLASLt.
TEST_F(UnderLoad, FreshPointers) {
  constexpr size_t kBatch = 1'000;
  const size_t count = PerRound(1'000'000, 20'000);
  const Problem problem(kConstantChain, {.outputs = count * kRounds});
  const Graph graphs[] = {LoadReplayed(problem), problem.Load()};
  const Stream stream;
  const size_t recordings = Stats().recordings;
  ExpectLevel(count, "calls with fresh pointers", [&](int round) {
    for (size_t first = round * count; first < (round + 1) * count; first += kBatch) {
      for (size_t i = 0; i < kBatch; ++i) problem.Run(graphs[i % 8 / 7], stream, first + i);
      ASSERT_TRUE(problem.IsSolved(stream, first, kBatch));
    }
  });
  EXPECT_EQ(Stats().recordings, recordings);
}

std::vector<Layers> Mix() {
  return {kSmall, kDense, kChain, DeepK(), {.m = 3, .n = 48, .k = 128, .dtype = kBFloat16}};
}

// One thread of a server. It has data of its own for the graphs that all share, and a private graph
// that it keeps replacing. Now and then it calls from inside a capture.
class Worker {
 public:
  Worker(unsigned seed, const std::vector<Graph>& shared)
      : shared_(shared), random_(seed), own_(kConstantChain, {seed}) {
    for (const Layers& layers : Mix()) problems_.emplace_back(layers, Placement{seed});
  }

  void Step() {
    const Stream& stream = streams_[random_() % streams_.size()];
    const size_t which = random_() % shared_.size();
    const Problem& problem = problems_[which % problems_.size()];
    if (random_() % 256 == 0) own_graph_ = LoadReplayed(own_);
    own_.Run(own_graph_, stream);
    if (random_() % 256 == 0) {
      Capture capture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
      problem.Run(shared_[which], stream);
      capture.End().Launch(stream);
    } else {
      problem.Run(shared_[which], stream);
    }
    EXPECT_TRUE(own_.IsSolved(stream));
    EXPECT_TRUE(problem.IsSolved(stream));
  }

  // Brings all that the thread keeps to its full size, so that measurements can be compared.
  void Fill() {
    for (const Stream& stream : streams_) {
      for (int i = 0; i < kWarmCalls; ++i) {
        own_.Run(own_graph_, stream);
        for (size_t which = 0; which < shared_.size(); ++which) {
          problems_[which % problems_.size()].Run(shared_[which], stream);
        }
      }
      EXPECT_TRUE(own_.IsSolved(stream));
      for (const Problem& problem : problems_) EXPECT_TRUE(problem.IsSolved(stream));
    }
  }

 private:
  const std::vector<Graph>& shared_;
  std::minstd_rand random_;
  std::vector<Stream> streams_ = std::vector<Stream>(2);
  std::vector<Problem> problems_;
  Problem own_;
  Graph own_graph_ = LoadReplayed(own_);
};

TEST_F(UnderLoad, SixtyFourThreadsOnMixedGraphs) {
  constexpr size_t kThreads = 64;
  const std::chrono::milliseconds length(PerRound(60'000, 1'000));
  std::vector<Graph> shared;
  for (const auto& kernels : ComputingKernels()) {
    for (const Layers& layers : Mix()) shared.push_back(Load(layers, {{"kernels", kernels}}));
  }
  std::barrier gate(kThreads + 1);
  Clock::time_point end;
  std::atomic<size_t> steps = 0;
  auto workers = std::async(std::launch::async, InThreads, kThreads, [&](size_t i) {
    Worker worker(i + 1, shared);
    gate.arrive_and_wait();
    for (int round = 0; round < kRounds; ++round) {
      gate.arrive_and_wait();
      try {
        for (; Clock::now() < end && !HasFailure(); ++steps) worker.Step();
        worker.Fill();
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
      }
      gate.arrive_and_wait();
    }
    gate.arrive_and_wait();  // Its memory goes only after the last measurement.
  });
  gate.arrive_and_wait();
  const Curve curve = Follow([&](int) {
    end = Clock::now() + length;
    gate.arrive_and_wait();
    gate.arrive_and_wait();
  });
  gate.arrive_and_wait();
  workers.get();
  Tabulate("64 threads on mixed graphs, " + std::to_string(2 * steps) + " calls", curve);
  EXPECT_TRUE(curve.LevelsOff());
}

}  // namespace
}  // namespace byoblas::test
