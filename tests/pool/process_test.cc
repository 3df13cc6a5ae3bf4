// The first and last moments of a process, and of a device.
#include <cstdlib>
#include <optional>

#include "tests/support/application.h"
#include "tests/support/blas.h"
#include "tests/support/environment.h"
#include "tests/support/fixture.h"

namespace byoblas::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

void ExpectSilence(const char* device, int rounds, std::initializer_list<const char*> scenarios) {
  for (int round = 0; round < rounds && !testing::Test::HasFailure(); ++round) {
    std::map<std::string, Application> applications;
    for (const char* scenario : scenarios) applications.try_emplace(scenario, device, scenario);
    for (auto& [scenario, application] : applications)
      EXPECT_EQ(application.Finish(), "") << scenario;
  }
}

// PROCESS_ROUNDS overrides this, for a longer run on a card.
int Rounds() { return static_cast<int>(FromEnvironment("PROCESS_ROUNDS", OnCard() ? 2 : 50)); }

TEST(Process, EndsSilentlyAfterExitsAndUnloads) {
  ExpectSilence("cuda", Rounds(),
                {"parked_worker", "busy_workers", "exit_from_worker", "statics", "unload"});
}

TEST(Process, ForksAChildThatIsRefusedTheGpuOnceADriverHasStarted) {
  ExpectSilence("cuda", OnCard() ? 1 : 10,
                {"fork_after_loading", "fork_after_use", "fork_among_workers",
                 "fork_while_starting", "fork_after_own_use"});
}

TEST(Process, ExitsAndForksWhileThreadsMultiplyOnTheCpu) {
  ExpectSilence("cpu", 3,
                {"busy_workers", "statics", "unload", "fork_after_use", "fork_among_workers"});
}

TEST(Process, MayMultiplyOnTheCpuFromHundredsOfThreads) {
  ExpectSilence("cpu", 1, {"hundreds_of_callers"});
}

TEST(Process, ThatMayStartNoThreadStillMultipliesOnTheCpu) {
  ExpectSilence("cpu", 1, {"refused_threads"});
}

TEST(Process, GetsNoThreadsFromLoadingTheLibraryAndAGraph) {
  ExpectSilence("cuda", 1, {"starts_no_thread"});
}

TEST(Process, ThatHidesAllDevicesIsToldSo) {
  EXPECT_THAT(
      Application("cuda", "explain", UsualEnvironment() + " CUDA_VISIBLE_DEVICES=").Finish(),
      AllOf(HasSubstr("cuda:0"), HasSubstr("CUDA_VISIBLE_DEVICES is \"\"")));
}

class ProcessDeathTest : public testing::Test {
 protected:
  ProcessDeathTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

TEST_F(ProcessDeathTest, MayMakeItsFirstCallInsideACapture) {
  const auto first_call = [] {
    const Problem problem(kSmall);
    const Graph graph = problem.Load({{"tune", "1"}});
    const Stream stream;
    Captured(stream, [&] { problem.Run(graph, stream); }).Launch(stream);
    std::_Exit(problem.IsSolved(stream) ? 0 : 1);
  };
  EXPECT_EXIT(first_call(), testing::ExitedWithCode(0), "^$");
}

// Prints what is wrong, since a death test hides the failures of its child.
void RequireSticky(const char* what, const std::function<void()>& call) {
  try {
    call();
    std::fprintf(stderr, "%s: no error\n", what);
  } catch (const Error& error) {
    if (error.status() == BYOBLAS_DEVICE_ERROR && testing::Value(error.what(), HasSubstr("sticky")))
      return;
    std::fprintf(stderr, "%s: %s\n", what, error.what());
  }
}

TEST_F(ProcessDeathTest, WhoseOwnKernelHasFaultedIsToldSoByEveryCall) {
  const auto outlive_the_device = [] {
    const Problem problem(kChain);
    const Stream stream;
    std::optional<Graph> ours = problem.Load({{"kernels", "1"}});
    const Graph vendors = problem.Load();
    for (int i = 0; i < kWarmCalls; ++i) problem.Run(*ours, stream);
    problem.Run(vendors, stream);
    LoseDevice(stream);
    RequireSticky("a replay", [&] { problem.Run(*ours, stream); });
    RequireSticky("cuBLASLt", [&] { problem.Run(vendors, stream); });
    RequireSticky("planning", [&] { problem.Run(problem.Load(), stream); });
    RequireSticky("allocating", [] { const Memory memory(kGpu, 256); });
    RequireSticky("a new handle", [&] { BorrowBlas(stream); });
    RequireSticky("waiting", [&] { Synchronize(kGpu, stream); });
    ours.reset();
    std::ignore = byoblas_pool_shutdown();  // It may fail, but must return.
    std::exit(0);
  };
  EXPECT_EXIT(outlive_the_device(), testing::ExitedWithCode(0), "^$");
}

}  // namespace
}  // namespace byoblas::test
