// Tuning and profiling through the public API, on the CPU and on a card.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <random>
#include <thread>

#include "byoblas/builder.hpp"
#include "byoblas/context.hpp"
#include "runtime/files/file.h"
#include "tests/tensor_files/fixtures.h"

namespace byoblas::test {
namespace {

using Json = nlohmann::json;
using files::ReadFile;
using files::WriteFile;
using testing::HasSubstr;
using testing::ThrowsMessage;

#ifdef ON_CARD
constexpr bool kOnCard = true;
#else
constexpr bool kOnCard = false;
#endif
constexpr DLDevice kDevice = {kOnCard ? kDLCUDA : kDLCPU, 0};

// relu(x · w) in bf16. Its operands are -1, 0 and 1, so every sum is exact.
class Layer {
 public:
  Layer(int64_t m, int64_t n, int64_t k, DLDataType result = kFloat32)
      : x_shape_{m, k},
        w_shape_{n, k},
        y_shape_{m, n},
        result_(result),
        x_(kDevice, m * k * 2),
        w_(kDevice, n * k * 2),
        y_(kDevice, m * n * 4) {
    const std::vector<int> x = Fill(x_);
    const std::vector<int> w = Fill(w_);
    for (int64_t i = 0; i < m * n; ++i) {
      const int* row = &x[i / n * k];
      expected_.push_back(
          static_cast<float>(std::max(0, std::inner_product(row, row + k, &w[i % n * k], 0))));
    }
  }

  [[nodiscard]] Graph Load(const std::string& tuning_file = "") const {
    Builder builder;
    const Value x = builder.Input("x", kBFloat16, x_shape_);
    const Value w = builder.Input("w", kBFloat16, w_shape_);
    Graph graph(builder.Build(
        {builder.Relu(builder.Matmul(x, w, {.transpose_b = true, .out_dtype = result_}))}));
    graph.SetOption("tuning_file", tuning_file);
    return graph;
  }

  Json Tune(Graph& graph, bool exhaustive = false, const Graph::Progress& progress = {}) const {
    return Json::parse(graph.Tune(inputs(), {output()}, exhaustive, progress))["problems"];
  }

  [[nodiscard]] Json Matmul(const Graph& graph, bool timed = false) const {
    const Json report = Json::parse(timed ? graph.Profile(inputs(), {output()})
                                          : graph.Describe(inputs(), {output()}));
    for (const Json& step : report["steps"]) {
      if (step["operator"] == "matmul") return step;
    }
    return {};
  }

  void Prepare(const Graph& graph) const { graph.Prepare(inputs(), {output()}); }

  // Runs it, checks the result, and returns what it printed.
  std::string Solve(const Graph& graph) {
    std::vector<float> y(expected_.size(), -1);
    y_.CopyFrom(y.data());
    testing::internal::CaptureStderr();
    EXPECT_NO_THROW(graph.Run(inputs(), {output()}));
    std::string printed = testing::internal::GetCapturedStderr();
    y_.CopyTo(y.data());
    if (result_.bits == 16) {
      std::vector<uint16_t> halves(2 * y.size());
      y_.CopyTo(halves.data());
      for (size_t i = 0; i < y.size(); ++i) y[i] = std::bit_cast<float>(uint32_t{halves[i]} << 16);
    }
    EXPECT_TRUE(y == expected_);
    return printed;
  }

 private:
  std::vector<int> Fill(Memory& memory) {
    constexpr std::array<uint16_t, 3> kBits = {0xbf80, 0, 0x3f80};
    std::vector<int> values(memory.size() / 2);
    std::vector<uint16_t> bits;
    for (int& value : values) {
      value = static_cast<int>(random_() % 3) - 1;
      bits.push_back(kBits[value + 1]);
    }
    memory.CopyFrom(bits.data());
    return values;
  }

  [[nodiscard]] std::vector<DLTensor> inputs() const {
    return {DenseTensor(x_.data(), kDevice, kBFloat16, x_shape_),
            DenseTensor(w_.data(), kDevice, kBFloat16, w_shape_)};
  }
  [[nodiscard]] DLTensor output() const {
    return DenseTensor(y_.data(), kDevice, result_, y_shape_);
  }

  Shape x_shape_, w_shape_, y_shape_;
  DLDataType result_;
  Memory x_, w_, y_;
  std::vector<float> expected_;
  std::minstd_rand random_;
};

class Tuner : public testing::Test {
 protected:
  void Edit(const char* key, const std::string& value) const {
    Json root = Json::parse(ReadFile(file_));
    for (Json& entry : root["entries"]) entry[key] = value;
    WriteFile(file_, {root.dump(2)});
  }

  fixtures::Folder folder_;
  const std::string file_ = folder_ / "tuning.json";
  Layer layer_{16, kOnCard ? 1024 : 128, kOnCard ? 1024 : 128, kBFloat16};
};

TEST_F(Tuner, AChoiceIsKeptAndFollowedWithoutTimingAgain) {
  Graph graph = layer_.Load(file_);
  const Json tuned = layer_.Tune(graph).back();
  EXPECT_GE(tuned["candidates"], kOnCard ? 4 : 1);
  EXPECT_EQ(tuned["rejected"], 0);
  EXPECT_LE(tuned["chosen_microseconds"], tuned["default_microseconds"]);
  EXPECT_EQ(layer_.Solve(graph), "");

  const auto saved = std::filesystem::last_write_time(file_) - std::chrono::hours(1);
  std::filesystem::last_write_time(file_, saved);
  Graph restarted = layer_.Load(file_);
  restarted.SetOption("tune", "1");
  EXPECT_EQ(layer_.Solve(restarted), "");
  const Json followed = layer_.Matmul(restarted)["implementation"];
  EXPECT_EQ(followed, layer_.Matmul(graph)["implementation"]);
  EXPECT_THAT(tuned["chosen"], testing::AnyOf(followed, Json("separate steps")));
  EXPECT_TRUE(std::filesystem::last_write_time(file_) == saved);
}

TEST_F(Tuner, TheTuneOptionTimesAtFirstUse) {
  Graph graph = layer_.Load(file_);
  graph.SetOption("tune", "1");
  EXPECT_EQ(layer_.Solve(graph), "");
  EXPECT_THAT(ReadFile(file_),
              HasSubstr(layer_.Matmul(graph)["implementation"].get<std::string>()));
}

TEST_F(Tuner, ThreadsThatMeetAShapeTogetherShareOneWinner) {
  Graph graph = layer_.Load();
  graph.SetOption("tune", "1");
  const auto plans = [] { return Json::parse(pool::Stats())["plans"].get<int>(); };
  const int before = plans();
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) thread = std::jthread([&] { layer_.Prepare(graph); });
  }
  EXPECT_EQ(layer_.Solve(graph), "");
  EXPECT_EQ(plans() - before, 1);
}

TEST_F(Tuner, AnEntryOfAnotherCardOrLibraryIsPassedOverAndKept) {
  for (const char* key : {"device", "libraries"}) {
    Graph graph = layer_.Load(file_);
    layer_.Tune(graph);
    Edit(key, "another");
    Graph stale = layer_.Load(file_);
    stale.SetOption("log", "1");
    EXPECT_THAT(layer_.Solve(stale), testing::ContainsRegex("ignoring the choice .*another"));
    layer_.Tune(stale);
    EXPECT_THAT(ReadFile(file_), HasSubstr("another"));
  }
}

TEST_F(Tuner, AnInvalidChoiceIsNeverLaunched) {
  const Json usual = layer_.Matmul(layer_.Load())["implementation"];
  Graph graph = layer_.Load(file_);
  layer_.Tune(graph);
  for (const char* choice : {"", "byoblas 9999", "cublaslt algo=66",
                             "cublaslt algo=66 tile=9999 stages=35 splits=1 reduction=0 swizzle=0 "
                             "custom=0 inner=0 cluster=0",
                             "cublaslt algo=21 tile=15 stages=12 splits=4 reduction=4 swizzle=0 "
                             "custom=0 inner=0 cluster=0"}) {
    Edit("choice", choice);
    const Graph edited = layer_.Load(file_);
    EXPECT_THAT(layer_.Solve(edited), HasSubstr("ignoring the tuned choice")) << choice;
    EXPECT_EQ(layer_.Matmul(edited)["implementation"], usual);
  }
}

TEST_F(Tuner, TroubleWithTheFileStopsTuningButOnlyWarnsARun) {
  WriteFile(file_, {R"({"format": "byobl)"});
  for (const std::string& path : {file_, file_ + ".d/no/such/folder"}) {
    Graph graph = layer_.Load(path);
    EXPECT_THAT([&] { layer_.Tune(graph); }, ThrowsMessage<Error>(HasSubstr(path)));
    Graph at_first_use = layer_.Load(path);
    at_first_use.SetOption("tune", "1");
    EXPECT_THAT(layer_.Solve(at_first_use), HasSubstr(path));
  }
  EXPECT_EQ(ReadFile(file_), R"({"format": "byobl)");
}

TEST_F(Tuner, CancellingLeavesTheGraphUsable) {
  Graph graph = layer_.Load(file_);
  const auto stop = [](std::string_view, size_t, size_t) { return false; };
  EXPECT_THAT([&] { layer_.Tune(graph, false, stop); },
              ThrowsMessage<Error>(HasSubstr("cancelled")));
  EXPECT_FALSE(std::filesystem::exists(file_));
  EXPECT_EQ(layer_.Solve(graph), "");
}

TEST_F(Tuner, ACallbackThatUsesTheGraphGetsAnErrorInsteadOfADeadlock) {
  Graph graph = layer_.Load();
  const std::function<void()> uses[] = {[&] { std::ignore = layer_.Matmul(graph); },
                                        [&] { layer_.Prepare(graph); },
                                        [&] { layer_.Tune(graph); },
                                        [&] { graph.SetOption("fuse", "0"); },
                                        [&] { graph.MarkStable(1); },
                                        [&] { graph.SetConstants({}); }};
  for (const auto& use : uses) {
    const auto progress = [&](std::string_view, size_t, size_t) {
      use();
      return true;
    };
    EXPECT_THAT([&] { layer_.Tune(graph, false, progress); },
                ThrowsMessage<Error>(HasSubstr("a callback from byoblas may not")));
  }
  EXPECT_EQ(layer_.Solve(graph), "");
}

TEST_F(Tuner, AProfileGivesEachStepATime) {
  const Json step = layer_.Matmul(layer_.Load(), /*timed=*/true);
  EXPECT_GT(step["microseconds"], 0);
  EXPECT_EQ(step["flops"], kOnCard ? 2 * 16 * 1024 * 1024 : 2 * 16 * 128 * 128);
  EXPECT_EQ(step.contains("share_of_limit"), kOnCard);
}

#ifdef ON_CARD
TEST_F(Tuner, TheFileDecidesWhatRuns) {
  Graph vendors = layer_.Load();
  vendors.SetOption("kernels", "0");
  const std::string other = layer_.Matmul(vendors)["implementation"];
  Graph graph = layer_.Load(file_);
  ASSERT_NE(layer_.Matmul(graph)["implementation"], other);
  layer_.Tune(graph);
  Edit("choice", other);
  const Graph edited = layer_.Load(file_);
  EXPECT_EQ(layer_.Matmul(edited)["implementation"], other);
  EXPECT_EQ(layer_.Solve(edited), "");
}

TEST_F(Tuner, TuningAtFirstUseKeepsNoneOfItsBuffers) {
  const auto held = [] { return Json::parse(pool::Stats())["device_bytes"].get<int64_t>(); };
  Graph graph = layer_.Load();
  EXPECT_EQ(layer_.Solve(graph), "");
  const int64_t before = held();
  graph.SetOption("tune", "1");
  EXPECT_EQ(layer_.Solve(graph), "");
  EXPECT_LE(held() - before, Property(kDevice, "scratch_limit_bytes"));
}

TEST_F(Tuner, AChoiceThatNeedsMoreWorkspaceThanIsNowAllowedIsPassedOver) {
  Layer deep(16, 64, 16384);
  const auto load = [&] {
    Graph graph = deep.Load(file_);
    graph.SetOption("kernels", "0");
    return graph;
  };
  Graph graph = load();
  const Json split = deep.Matmul(graph);
  ASSERT_GT(split["workspace_bytes"], 0) << split;
  deep.Tune(graph);
  Edit("choice", split["implementation"]);
  EXPECT_EQ(deep.Solve(load()), "");

  pool::SetScratchLimit(kDevice, 0);
  const Graph limited = load();
  EXPECT_THAT(deep.Solve(limited), HasSubstr("ignoring the tuned choice"));
  EXPECT_EQ(deep.Matmul(limited)["workspace_bytes"], 0);
  pool::SetScratchLimit(kDevice, 32 << 20);
}

TEST_F(Tuner, AnExhaustiveSearchLooksFurtherAndItsChoiceCanBeRestored) {
  Layer large(200, 384, 512);
  Graph graph = large.Load(file_);
  graph.SetOption("kernels", "0");
  const Json usual = large.Tune(graph).back();
  const Json exhaustive = large.Tune(graph, /*exhaustive=*/true).back();
  std::cout << exhaustive << "\n";
  EXPECT_GT(exhaustive["candidates"], 2 * usual["candidates"].get<int>());
  Graph restarted = large.Load(file_);
  restarted.SetOption("kernels", "0");
  EXPECT_EQ(large.Matmul(restarted)["implementation"], exhaustive["chosen"]);
  EXPECT_EQ(large.Solve(restarted), "");
}
#endif

}  // namespace
}  // namespace byoblas::test
