// A program that opens byoblas at run time, runs a matmul, and ends in an awkward way.
// Usage: host LIBBYOBLAS ENDING. It prints nothing and exits with 0 if all went well.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <latch>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "byoblas/builder.hpp"
#include "byoblas/byoblas.h"

#define API(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

namespace byoblas::test {
namespace {

constexpr DLDevice kGpu = {kDLCUDA, 0};

void* library = nullptr;

void Require(bool condition, const char* complaint) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", complaint);
  std::_Exit(1);
}

void Check(byoblas_status status) { Require(status == BYOBLAS_OK, API(byoblas_last_error)()); }

// x times a constant, twice: the graph owns device memory, and its thread a handle and scratch.
class Model {
 public:
  Model() {
    Builder builder;
    const Value x = builder.Input("x", kFloat32, shape_);
    const Value w = builder.Constant("w", kFloat32, shape_);
    const std::string json = builder.Build({builder.Matmul(builder.Matmul(x, w), w)});
    Check(API(byoblas_graph_load)(json.data(), json.size(), nullptr, &graph_));
    Matrix twos = Filled(2);
    const DLTensor constant = DenseTensor(twos.data(), kCpu, kFloat32, shape_);
    Check(API(byoblas_graph_set_constants)(graph_, &constant, 1));
  }
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() {
    API(byoblas_graph_free)(graph_);
    API(byoblas_memory_free)(x_);
    API(byoblas_memory_free)(y_);
  }

  [[nodiscard]] byoblas_status Enqueue() const {
    const DLTensor x = DenseTensor(x_, kGpu, kFloat32, shape_);
    const DLTensor y = DenseTensor(y_, kGpu, kFloat32, shape_);
    const byoblas_arguments arguments = {&x, 1, &y, 1};
    return API(byoblas_graph_run)(graph_, &arguments, nullptr);
  }

  void Run(float x = 1) {
    for (void** data : {&x_, &y_}) {
      if (*data == nullptr) Check(API(byoblas_memory_allocate)(kGpu, sizeof(Matrix), data));
    }
    Matrix values = Filled(x);
    Check(API(byoblas_memory_copy)(kGpu, x_, values.data(), sizeof(values), nullptr));
    Check(Enqueue());
    Check(API(byoblas_memory_copy)(kGpu, values.data(), y_, sizeof(values), nullptr));
    Require(values == Filled(x * (8 * 2) * (8 * 2)), "the result is wrong");
  }

 private:
  using Matrix = std::array<float, 64>;

  static Matrix Filled(float value) {
    Matrix matrix;
    matrix.fill(value);
    return matrix;
  }

  Shape shape_ = {8, 8};
  byoblas_graph* graph_ = nullptr;
  void* x_ = nullptr;
  void* y_ = nullptr;
};

void InChild(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  Require(status == 0, "the child did not exit cleanly");
}

void ParkedWorker() {
  static std::latch ran(1);
  std::thread([] {
    Model model;
    model.Run();
    ran.count_down();
    for (;;) pause();
  }).detach();
  ran.wait();
}

void ExitFromWorker() {
  Model model;
  model.Run();
  std::thread([&] {
    model.Run(2);
    std::exit(0);
  }).join();
}

void StaticModel() {
  static Model model;
  model.Run();
}

void UnloadBeforeThreadEnds() {
  std::latch ran(1);
  std::latch unloaded(1);
  std::thread worker([&] {
    Model().Run();
    ran.count_down();
    unloaded.wait();
  });
  ran.wait();
  Require(dlclose(library) == 0, "the library could not be closed");
  unloaded.count_down();
  worker.join();
}

void ForkAfterUse() {
  auto model = std::make_unique<Model>();
  model->Run();
  InChild([&] {
    Require(model->Enqueue() != BYOBLAS_OK, "the child's call was accepted");
    const char* message = API(byoblas_last_error)();
    Require(std::string_view(message).find("fork") != std::string_view::npos, message);
    model.reset();
    Check(API(byoblas_pool_shutdown)());
  });
  model->Run(2);
}

void ForkAfterLoading() {
  Model model;
  InChild([&] { model.Run(); });
  model.Run();
}

}  // namespace
}  // namespace byoblas::test

int main(int count, char** arguments) {
  using namespace byoblas::test;  // NOLINT(google-build-using-namespace)
  const std::map<std::string_view, void (*)()> endings = {
      {"parked_worker", ParkedWorker},  {"exit_from_worker", ExitFromWorker},
      {"static_model", StaticModel},    {"unload", UnloadBeforeThreadEnds},
      {"fork_after_use", ForkAfterUse}, {"fork_after_loading", ForkAfterLoading}};
  Require(count == 3 && endings.contains(arguments[2]), "usage: host LIBBYOBLAS ENDING");
  alarm(60);  // A hang is a failure too.
  library = dlopen(arguments[1], RTLD_NOW);
  Require(library != nullptr, dlerror());
  endings.find(arguments[2])->second();
}
