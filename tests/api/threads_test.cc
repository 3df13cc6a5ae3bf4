// What one thread's slow call means for the others, on the CPU.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <thread>
#include <vector>

#include "byoblas/builder.hpp"
#include "byoblas/byoblas.hpp"

namespace byoblas {
namespace {

// (x · x + r) + b over 2x2 matrices, in which x · x + r cancels exactly.
class Sums {
 public:
  void Run() {
    graph_.Run(inputs(), {Tensor(y_, square_)});
    EXPECT_THAT(y_, testing::ElementsAre(1, 2, 1, 2));
  }

  // Calls `body` on another thread while this one is in the middle of tuning.
  void WhileTuning(const std::function<void()>& body) {
    bool called = false;
    graph_.Tune(inputs(), {Tensor(y_, square_)}, false, [&](std::string_view, size_t, size_t) {
      if (!std::exchange(called, true)) std::thread(body).join();
      return true;
    });
    EXPECT_TRUE(called);
  }

 private:
  [[nodiscard]] std::string Json() const {
    Builder builder;
    const Value x = builder.Input("x", kFloat32, square_);
    const Value sum = builder.Add(builder.Matmul(x, x), builder.Input("r", kFloat32, square_));
    return builder.Build({builder.Relu(builder.Add(sum, builder.Input("b", kFloat32, row_)))});
  }
  static DLTensor Tensor(std::vector<float>& values, const Shape& shape) {
    return DenseTensor(values.data(), kCpu, kFloat32, shape);
  }
  std::vector<DLTensor> inputs() {
    return {Tensor(x_, square_), Tensor(r_, square_), Tensor(b_, row_)};
  }

  Shape square_ = {2, 2};
  Shape row_ = {2};
  std::vector<float> x_ = std::vector(4, 0x1p14F);
  std::vector<float> r_ = std::vector(4, -0x1p29F);
  std::vector<float> b_ = {1, 2};
  std::vector<float> y_ = std::vector(4, 0.0F);
  Graph graph_{Json()};
};

size_t Counter(const char* name) { return nlohmann::json::parse(pool::Stats())[name]; }

TEST(Fusion, KeepsTheOrderOfAdditions) { Sums().Run(); }

TEST(Threads, FreeingAGraphWaitsForNobodyAndItsScratchStillReturns) {
  pool::Shutdown();
  std::optional<Sums> other(std::in_place);
  other->Run();
  ASSERT_GT(Counter("host_bytes"), 0);
  Sums tuned;
  tuned.WhileTuning([&] { other.reset(); });
  EXPECT_EQ(Counter("host_bytes"), 0);
}

TEST(Threads, AChildForkedDuringPlanningGetsAnErrorAndCanLoadAgain) {
  Sums sums;
  sums.WhileTuning([&] {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      EXPECT_THAT([&] { sums.Run(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("forked")));
      Sums().Run();
      _exit(testing::Test::HasFailure() ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  });
}

TEST(Threads, AThreadLocalDestructorMayStillCall) {
  struct Late {
    ~Late() {
      const size_t idle = Counter("idle_entries");
      Sums().Run();
      EXPECT_EQ(idle, idle_while_alive);
    }
    size_t idle_while_alive = 0;
  };
  std::thread([] {
    thread_local Late late;
    Sums().Run();
    late.idle_while_alive = Counter("idle_entries");
  }).join();
}

}  // namespace
}  // namespace byoblas
