// What must work on every machine that the test double plays. The double knows what each refuses.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "byoblas/builder.hpp"
#include "byoblas/context.hpp"
#include "contrib/cli/agreement.h"
#include "contrib/cli/job.h"
#include "tests/double/double.h"

namespace byoblas::cli {
namespace {

namespace fs = std::filesystem;

using testing::HasSubstr;

constexpr DLDevice kGpu = {kDLCUDA, 0};
constexpr int kCallsToReplay = 4;

class Machine : public testing::Test {
 protected:
  void TearDown() override {
    pool::Shutdown();
    EXPECT_THAT(fake::TakeViolations(), testing::IsEmpty());
    EXPECT_EQ(fake::CompiledFatbins(), 0);
    EXPECT_EQ(fake::LiveResources()["allocation"], 0);
    fake::TakeCalls();
  }
};

size_t CountCalls(const std::vector<fake::Call>& calls, std::string_view function) {
  return std::ranges::count(calls, function, &fake::Call::function);
}

Plan PlanOf(const Job& job) {
  const Signature call(job, /*size=*/0);
  return Plan(job.graph.Describe(call.inputs, call.outputs));
}

bool IsVendors(const Step& step) { return step.implementation.starts_with("cublaslt"); }

// Runs the job until it would be replayed, then profiles and tunes it, and runs it again.
HostTensor Exercise(Job& job, const Request& request) {
  job.Complete(request);
  const Call call(job);
  for (int i = 0; i < kCallsToReplay; ++i) call.Enqueue(job.graph);
  HostTensor result = std::move(call.Download().front());
  const Signature& tensors = call.signature();
  const Plan profile(job.graph.Profile(tensors.inputs, tensors.outputs));
  EXPECT_EQ(profile.TotalCost().microseconds > 0, result.size() > 0);
  EXPECT_EQ(ParseTuning(job.graph.Tune(tensors.inputs, tensors.outputs)).empty(),
            result.size() == 0);
  call.Enqueue(job.graph);
  return result;
}

Graph GatedBlock(DLDataType type, int64_t rows, int64_t width) {
  Builder b;
  const Value x = b.Input("x", type, {rows, width});
  const Value gate = b.Input("gate", type, {width, width});
  const Value up = b.Input("up", type, {width, width});
  const Value down = b.Input("down", type, {width, width});
  const Value normed = b.RmsNorm(x);
  const Value opening = b.Silu(b.Matmul(normed, gate));
  const Value hidden = b.Multiply(opening, b.Matmul(normed, up));
  return Graph(b.Build({b.Add(b.Matmul(hidden, down, {.transpose_b = true}), x)}));
}

Graph Product(DLDataType type, int64_t width) {
  Builder b;
  const Value x = b.Input("x", type, {8, width});
  return Graph(b.Build({b.Matmul(x, b.Input("w", type, {width, width}), {.transpose_b = true})}));
}

const Request kOnGpu = {.device = {"cuda"}};

TEST_F(Machine, HasTheSymbolsOfItsDriverAndNoLaterOnes) {
  const int driver = fake::ThisMachine().driver;
  EXPECT_EQ(Property(kGpu, "driver_version"), 10 * driver);
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "cuFuncGetParamInfo") != nullptr, driver >= 12040);
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "cuEventElapsedTime_v2") != nullptr, driver >= 12080);
}

// The shapes are those of Llama 8B and 70B, whose weights would be slow to write out.
TEST_F(Machine, FewRowsReadTheCodesOfAQuantizedWeightFromAmpereOn) {
  const bool has_kernels = fake::ThisMachine().architecture >= 80;
  for (const int64_t rows : {1, 8, 9, 16}) {
    for (const auto& [n, k] : {std::pair{4096, 4096}, {28672, 8192}, {4096, 14336}}) {
      for (const auto& [bits, group] : {std::pair{4, 32}, {4, 128}, {8, 128}}) {
        Builder b;
        const Value x = b.Input("x", kFloat16, {rows, k});
        const Value codes = b.Input("codes", kUInt8, {n, k * bits / 8});
        const Value scale = b.Input("scale", kFloat16, {n, k / group});
        const Value zero = b.Input("zero", kUInt8, {n, k / group});
        const Value w = b.Dequantize(
            codes, scale,
            {.format = "uint" + std::to_string(bits), .block = {1, group}, .zero = zero});
        const Job job(Graph(b.Build({b.Matmul(x, w, {.transpose_b = true})})), kOnGpu);
        EXPECT_EQ(PlanOf(job).steps.size() == 1, has_kernels)
            << rows << 'x' << n << 'x' << k << ", " << bits << " bits in groups of " << group;
      }
    }
  }
}

TEST_F(Machine, RunsProfilesAndTunesEveryGraphOfTheCorpus) {
  int graphs = 0;
  int compared = 0;
  for (const fs::path& graph : fs::recursive_directory_iterator("tests/data")) {
    if (graph.extension() != ".json" || graph.stem() == "edge_permute_heads") continue;
    SCOPED_TRACE(graph);
    ++graphs;
    Request request{.graph = graph,
                    .device = {"cuda"},
                    .tensor_files = {fs::path(graph).replace_extension(".safetensors")}};
    Job job(request);
    const bool is_computed = std::ranges::all_of(PlanOf(job).steps, IsVendors);
    const HostTensor result = Exercise(job, request);
    fake::TakeCalls();
    if (!is_computed) continue;
    request.device = {"cpu"};
    Job reference(request);
    EXPECT_LE(Difference(result, RunOnce(reference, request).front()),
              Tolerance({}, result.dtype(), /*fast_math=*/false));
    ++compared;
  }
  EXPECT_EQ(graphs, 42);
  EXPECT_GE(compared, 2);
}

TEST_F(Machine, RunsProfilesAndTunesGatedBlocks) {
  for (const DLDataType type : {kFloat16, kBFloat16}) {
    for (const char* capture : {"0", "1"}) {
      Job job(GatedBlock(type, 4, 128), kOnGpu);
      job.graph.SetOption("capture", capture);
      const bool replays = PlanOf(job).replay;
      EXPECT_EQ(replays, *capture == '1' || fake::ThisMachine().architecture >= 80);
      Exercise(job, kOnGpu);
      EXPECT_EQ(CountCalls(fake::TakeCalls(), "cuGraphLaunch") > 0, replays);
    }
  }
}

TEST_F(Machine, LaunchesTheKernelsThatItChoosesAtAModelsWidths) {
  for (const int64_t width : {768, 1024}) {
    for (const int64_t rows : {1, 16}) {
      Job job(GatedBlock(kFloat16, rows, width), kOnGpu);
      EXPECT_EQ(RunOnce(job, kOnGpu).front().size(), rows * width);
    }
  }
}

TEST_F(Machine, TakesOurMatmulKernelsOnlyWhereTheyAreKnownToWinAndSaysWhy) {
  const int architecture = fake::ThisMachine().architecture;
  const Step tiny = PlanOf(Job(Product(kFloat16, 256), kOnGpu)).steps.at(0);
  const Step wide = PlanOf(Job(Product(kFloat16, 4096), kOnGpu)).steps.at(0);
  EXPECT_EQ(IsVendors(tiny), architecture < 80);
  EXPECT_EQ(IsVendors(wide), architecture != 90);
  EXPECT_EQ(IsVendors(PlanOf(Job(Product(kFloat16, 2048), kOnGpu)).steps.at(0)),
            architecture != 90);
  if (architecture == 90) return;
  EXPECT_THAT(wide.reason, HasSubstr(architecture < 80 ? "our matmul kernels need sm_80 or later"
                                                       : "have not been measured on sm_" +
                                                             std::to_string(architecture)));
}

TEST_F(Machine, ConvertsBf16OnlyIfTheCardLacksIt) {
  const Plan plan = PlanOf(Job(Product(kBFloat16, 4096), kOnGpu));
  const bool lacks = fake::ThisMachine().architecture < 80;
  EXPECT_EQ(plan.steps.size() > 1, lacks);
  EXPECT_EQ(plan.steps.at(0).reason == "this card does not multiply bf16", lacks);
}

TEST_F(Machine, ServesThePoolAloneAndFreesNothingWhileItIsInUse) {
  const DeviceStream stream(kGpu);
  const auto use = [&] {
    const pool::Batch batch(kGpu, stream.get());
    EXPECT_NE(batch.Handle<void*>("cublas"), nullptr);
    EXPECT_NE(batch.Handle<void*>("cublaslt"), nullptr);
    for (int i = 0; i < 12; ++i) EXPECT_NE(batch.Scratch(4 << 20), nullptr);
    const Memory passing(kGpu, 1 << 20);
  };
  for (int i = 0; i < 5; ++i) use();
  EXPECT_EQ(CountCalls(fake::TakeCalls(), "cuMemFree"), 0);  // That would stall the device.
}

TEST_F(Machine, KeepsOnlySoMuchOfWhatHasBeenFreedAndTheLatestOfIt) {
  {
    std::vector<Memory> blocks;
    blocks.reserve(8);
    for (int i = 0; i < 8; ++i) blocks.emplace_back(kGpu, 64 << 20);
  }
  pool::Collect();
  EXPECT_EQ(fake::LiveResources()["allocation"], fake::ThisMachine().has_memory_pools ? 0 : 3);
}

}  // namespace
}  // namespace byoblas::cli
