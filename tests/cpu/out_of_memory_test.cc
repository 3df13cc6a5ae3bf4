// Products on the CPU in a process that is short of address space. Each scenario runs in a child of
// a process that never multiplies, so that it finds OpenBLAS without buffers or workers.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <barrier>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "byoblas/builder.hpp"
#include "byoblas/byoblas.hpp"
#include "tests/cpu/address_space.h"

constexpr int kCores = 4;

// OpenBLAS counts the cores with these two, and so has three workers on any machine.
extern "C" long sysconf(int name) noexcept {
  if (name == _SC_NPROCESSORS_CONF) return kCores;
  static const auto next = reinterpret_cast<decltype(&sysconf)>(dlsym(RTLD_NEXT, "sysconf"));
  return next(name);
}
extern "C" int sched_getaffinity(pid_t /*process*/, size_t /*size*/, cpu_set_t* /*set*/) noexcept {
  return -1;
}

namespace byoblas::test {
namespace {

constexpr size_t kBuffer = 130 * kMiB;

// A child's assertions reach the parent only through its exit status and standard error.
void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s (%s)\n", what, byoblas_last_error());
  std::_Exit(1);
}

void InChild(const std::function<void()>& scenario) {
  const auto run = [&] {
    alarm(120);  // A hang is a failure, too.
    scenario();
    std::_Exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "^$");
}

// Element (i, j) is k times a(i) times b(j), which small whole numbers keep exact.
template <typename T = float>
class Product {
 public:
  explicit Product(int64_t m = 128, int64_t n = 128, int64_t k = 128)
      : shapes_{{m, k}, {k, n}, {m, n}}, a_(m * k), b_(k * n), out_(m * n), graph_(Json()) {
    for (int64_t i = 0; i < m * k; ++i) a_[i] = static_cast<T>(i / k % 3 + 1);
    for (int64_t i = 0; i < k * n; ++i) b_[i] = static_cast<T>(i % n % 5 + 1);
    for (int64_t i = 0; i < m * n; ++i) {
      expected_.push_back(static_cast<T>(k * (i / n % 3 + 1) * (i % n % 5 + 1)));
    }
  }

  // True with the right values, or false for want of memory.
  bool Try() {
    std::ranges::fill(out_, -1);
    const DLTensor inputs[] = {DenseTensor(a_.data(), kCpu, kType, shapes_[0]),
                               DenseTensor(b_.data(), kCpu, kType, shapes_[1])};
    const DLTensor output = DenseTensor(out_.data(), kCpu, kType, shapes_[2]);
    const byoblas_arguments arguments = {inputs, 2, &output, 1};
    const byoblas_status status = byoblas_graph_run(graph_.get(), &arguments, nullptr);
    if (status == BYOBLAS_OUT_OF_MEMORY) return false;
    Require(status == BYOBLAS_OK, "the status is wrong");
    Require(out_ == expected_, "the values are wrong");
    return true;
  }

 private:
  static constexpr DLDataType kType = sizeof(T) == 4 ? kFloat32 : kFloat64;

  [[nodiscard]] std::string Json() const {
    Builder b("product");
    const Value a = b.Input("a", kType, shapes_[0]);
    return b.Build({b.Matmul(a, b.Input("b", kType, shapes_[1]))});
  }

  std::vector<Shape> shapes_;
  std::vector<T> a_, b_, out_, expected_;
  Graph graph_;
};

// While it lives, malloc has only small blocks left.
class FullHeap {
 public:
  FullHeap() {
    blocks_.reserve(100'000);
    room_.emplace(0);
    while (void* block = std::malloc(kMiB / 4)) blocks_.push_back(block);
    std::free(std::exchange(spare_, nullptr));
  }
  FullHeap(const FullHeap&) = delete;
  FullHeap& operator=(const FullHeap&) = delete;
  ~FullHeap() {
    for (void* block : blocks_) std::free(block);
  }

 private:
  void* spare_ = std::malloc(kMiB / 10);
  std::vector<void*> blocks_;
  std::optional<Room> room_;
};

int64_t Threads() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
}

bool Blames(const char* text) {
  return std::string_view(byoblas_last_error()).find(text) != std::string_view::npos;
}

TEST(OutOfMemoryDeathTest, AProductWorksIfItsOwnBufferFitsAndIsAnErrorIfNot) {
  for (size_t bytes = 0; bytes < (kCores + 2) * kBuffer; bytes += 12 * kMiB) {
    SCOPED_TRACE(bytes);
    InChild([&] {
      Product product;
      {
        const Room room(bytes);
        Require(product.Try() == (bytes > kBuffer), "the room does not explain the status");
      }
      Require(product.Try(), "it fails though there is room again");
    });
  }
}

TEST(OutOfMemoryDeathTest, TheMessageNamesTheGraphAndTheNeed) {
  InChild([] {
    Product<double> product;
    const Room room(kBuffer / 2);
    Require(!product.Try(), "it should have failed");
    Require(Blames("product") && Blames("OpenBLAS needs 136314880 bytes"), "the message is wrong");
  });
}

TEST(OutOfMemoryDeathTest, WorkersStartOnlyOnceThereIsRoomForAll) {
  InChild([] {
    Product product;
    {
      const Room room(3 * kBuffer);
      Require(product.Try() && Threads() == 1, "it should have run on its caller");
    }
    Require(product.Try() && Threads() == kCores, "the workers did not start");
  });
}

TEST(OutOfMemoryDeathTest, IfOneWorkerHasNoStackTheOthersGiveBackTheirs) {
  InChild([] {
    constexpr size_t kStack = 8 * kBuffer;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStack);
    pthread_setattr_default_np(&attributes);
    Product product;
    const size_t before = MappedBytes();
    {
      const Room room(kCores * kBuffer + 2 * kStack);
      Require(product.Try(), "it should have run on its caller");
      Require(MappedBytes() < before + 2 * kBuffer, "more than the caller's buffer was kept");
    }
    Require(product.Try() && MappedBytes() > before + 3 * kStack, "the workers did not start");
  });
}

template <typename T>
void ShareOutWithAFullHeap() {
  Product<T> product;
  Require(product.Try() && Threads() == kCores, "it was not shared out");
  const FullHeap full;
  Require(product.Try(), "the table of jobs did not fit");
}

TEST(OutOfMemoryDeathTest, SharingOutAProductNeedsNoRoomOnTheHeap) {
  InChild(ShareOutWithAFullHeap<float>);
  InChild(ShareOutWithAFullHeap<double>);
}

// With AVX-512 it needs no buffer, but a copy of one operand on the heap.
template <typename T>
void FailInANarrowProduct() {
  Product<T> product(9, 3, 35'000);  // Fewer rows would not go to OpenBLAS.
  {
    const FullHeap full;
    Require(!product.Try() && Blames("OpenBLAS needs"), "it should have failed in OpenBLAS");
  }
  Require(product.Try(), "it fails though there is room again");
}

TEST(OutOfMemoryDeathTest, ANarrowProductFailsLikeAnyOther) {
  InChild(FailInANarrowProduct<float>);
  InChild(FailInANarrowProduct<double>);
}

TEST(OutOfMemoryDeathTest, ManyCallersEachGetTheRightValuesOrTheError) {
  for (const size_t buffers : {0, 1, 3, kCores + 2}) {
    SCOPED_TRACE(buffers);
    InChild([&] {
      constexpr int kCallers = 80;
      std::barrier stage(kCallers + 1);
      std::atomic<int> successes = 0;
      std::deque<std::jthread> callers;
      for (int i = 0; i < kCallers; ++i) {
        callers.emplace_back([&, i] {
          // Half are too small for the workers, and so do not wait for them.
          Product product(i % 2 == 0 ? 128 : 16, 128, 128);
          stage.arrive_and_wait();
          stage.arrive_and_wait();
          for (int call = 0; call < 2; ++call) successes += product.Try() && i % 2 == 0 ? 1 : 0;
          stage.arrive_and_wait();
          stage.arrive_and_wait();
          Require(product.Try(), "it fails though there is room again");
        });
      }
      stage.arrive_and_wait();
      {
        const Room room(buffers * kBuffer + 32 * kMiB);
        stage.arrive_and_wait();
        stage.arrive_and_wait();
      }
      stage.arrive_and_wait();
      Require(buffers > 0 || successes == 0, "a large product ran without a buffer");
    });
  }
}

}  // namespace
}  // namespace byoblas::test
