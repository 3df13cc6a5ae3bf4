// Pinned host memory, which goes with tensors on the card and with tensors on the CPU.
#include <cuda.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#include "tests/conformance/support/conforms.h"
#include "tests/conformance/support/problem.h"

namespace byoblas::conformance {
namespace {

// Calls the driver's function of this name, whose type is that of `Function`.
template <typename Function, typename... Arguments>
CUresult Driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = library == nullptr ? nullptr : dlsym(library, name);
  return function == nullptr ? CUDA_ERROR_NOT_FOUND
                             : reinterpret_cast<Function*>(function)(arguments...);
}

class Pinned : public testing::Test {
 protected:
  static constexpr size_t kSize = 1 << 20;

  void SetUp() override {
    CUcontext context = nullptr;
    ASSERT_EQ(Driver<decltype(cuInit)>("cuInit", 0), CUDA_SUCCESS);
    ASSERT_EQ(Driver<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain", &context, 0),
              CUDA_SUCCESS);
    ASSERT_EQ(Driver<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent", context), CUDA_SUCCESS);
    ASSERT_EQ(Driver<decltype(cuMemHostAlloc)>("cuMemHostAlloc", &block_.data, kSize, 0),
              CUDA_SUCCESS);
  }

  void TearDown() override {
    EXPECT_EQ(Driver<decltype(cuMemFreeHost)>("cuMemFreeHost", block_.data), CUDA_SUCCESS);
  }

  // Names a stream, and is the one that the copies of a call are ordered on.
  byoblas_stream const stream_ = CU_STREAM_LEGACY;
  Block block_ = {nullptr, kSize, {kDLCUDAHost, 0}};
  const Case case_ = MakeCase(
      {.pattern = "matmul_transposed_bias_gelu", .type = kF16, .a = {8, 128}, .b = {64, 128}});
};

TEST_F(Pinned, InputsGoWithOutputsOnTheCard) {
  const Call pinned(case_, block_);
  for (size_t i = 0; i < pinned.inputs.size(); ++i) {
    Call call(case_);
    call.inputs[i] = pinned.inputs[i];
    for (const Graph& graph : LoadBothWays(call)) EXPECT_TRUE(RunsRight(graph, call)) << i;
  }
}

TEST_F(Pinned, OutputsGoWithInputsOnTheCard) {
  const Call card(case_);
  Call call(case_, block_);
  call.inputs = card.inputs;
  for (const Graph& graph : LoadBothWays(call))
    EXPECT_EQ(call.Verify(call.Run(graph, stream_)), "");
}

TEST_F(Pinned, AloneRunsOnTheCardOnlyIfAStreamIsNamed) {
  const Call call(case_, block_);
  for (const Graph& graph : LoadBothWays(call)) {
    const int64_t replays = PoolCounter("replays");  // Only a card replays.
    EXPECT_TRUE(RunsRight(graph, call));
    EXPECT_EQ(PoolCounter("replays"), replays);
    for (int i = 0; i < 4; ++i) EXPECT_EQ(call.Verify(call.Run(graph, stream_)), "");
    EXPECT_GT(PoolCounter("replays"), replays);
  }
}

}  // namespace
}  // namespace byoblas::conformance
