// Random graphs against the reference. CONFORMANCE_CASES sets how many, and CONFORMANCE_SEED the
// first seed; so a failure is rerun with CONFORMANCE_CASES=1 and the seed that it printed.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "tests/conformance/support/conforms.h"
#include "tests/conformance/support/device.h"
#include "tests/conformance/support/random_case.h"
#include "tests/support/environment.h"

namespace byoblas::conformance {
namespace {

constexpr int kMaxFailures = 15;
constexpr size_t kMaxFailureText = 1400;
constexpr unsigned kMaxThreads = 16;

TEST(Property, RandomGraphsMatchTheReference) {
  const int64_t first = FromEnvironment("CONFORMANCE_SEED", 0);
  const int64_t cases = FromEnvironment("CONFORMANCE_CASES", OnGpu() ? 5000 : 500);
  const int64_t replays_before = PoolCounter("replays");
  std::atomic<int64_t> next = first;
  std::atomic<int64_t> passed = 0;
  std::atomic<int> failed = 0;
  const auto work = [&](Block block) {
    for (int64_t seed = next++; seed < first + cases && failed < kMaxFailures; seed = next++) {
      const testing::AssertionResult result = Conforms(RandomCase(seed), {}, block);
      if (result) {
        ++passed;
      } else if (failed++ < kMaxFailures) {
        const std::string text = std::string(result.message()).substr(0, kMaxFailureText);
        std::cout << "seed " + std::to_string(seed) + ", " + text + "\n" << std::flush;
      }
    }
  };

  // Freeing waits for the whole device, which `capture` forbids, so memory outlives the workers.
  std::vector<Memory> memories;
  const unsigned cores = std::clamp(std::thread::hardware_concurrency(), 1U, kMaxThreads);
  const auto threads = static_cast<size_t>(FromEnvironment("CONFORMANCE_THREADS", cores));
  while (memories.size() < threads) memories.emplace_back(Device(), kRandomCaseBytes);
  std::vector<std::future<void>> workers;
  workers.reserve(threads);
  for (const Memory& memory : memories) {
    workers.push_back(
        std::async(std::launch::async, work, Block{memory.data(), memory.size(), Device()}));
  }
  for (std::future<void>& worker : workers) worker.get();

  const int64_t replays = PoolCounter("replays") - replays_before;
  std::cout << passed << " cases passed, with " << replays << " replays\n";
  ASSERT_EQ(passed.load(), cases);
  // Each case has four calls that can be replays; a few cases are empty, and enqueue nothing.
  EXPECT_GE(replays, OnGpu() ? cases / 2 : 0);
}

}  // namespace
}  // namespace byoblas::conformance
