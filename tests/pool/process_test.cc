// The first and last moments of a process.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "tests/pool/fixture.h"

namespace byoblas::test {
namespace {

std::string LibraryPath() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&byoblas_version), &info);
  return info.dli_fname;
}

// host.cc has the scenarios.
TEST(Process, EndsSilentlyAfterExitsUnloadsAndForks) {
  const std::string command = std::string("tests/pool/") + (OnCard() ? "host" : "host_on_double") +
                              " '" + LibraryPath() + "' 2>&1 ";
  for (int round = 0; round < (OnCard() ? 2 : 50) && !HasFailure(); ++round) {
    std::map<std::string, FILE*> hosts;
    for (const char* ending : {"parked_worker", "exit_from_worker", "static_model", "unload",
                               "fork_after_use", "fork_after_loading"}) {
      hosts[ending] = popen((command + ending).c_str(), "r");
    }
    for (const auto& [ending, host] : hosts) {
      std::string printed(4096, '\0');
      printed.resize(std::fread(printed.data(), 1, printed.size(), host));
      EXPECT_EQ(printed, "") << ending;
      EXPECT_EQ(pclose(host), 0) << ending;
    }
  }
}

TEST(ProcessDeathTest, MayMakeItsFirstCallInsideACapture) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto first_call = [] {
    const Problem problem(kSmall);
    const Graph graph = problem.Load({{"tune", "1"}});
    const Stream stream;
    Captured(stream, [&] { problem.Run(graph, stream); }).Launch(stream);
    std::_Exit(problem.IsSolved(stream) ? 0 : 1);
  };
  EXPECT_EXIT(first_call(), testing::ExitedWithCode(0), "^$");
}

}  // namespace
}  // namespace byoblas::test
