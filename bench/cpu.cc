// Measures an f32 layer with bias and ReLU on the CPU, beside a bare sgemm. See docs/benchmarks.md.
#include <cblas.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <exception>
#include <functional>
#include <limits>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "bench/interleave.h"
#include "byoblas/builder.hpp"
#include "byoblas/byoblas.hpp"

namespace byoblas::bench {
namespace {

// Square matrices, with the weight stored [n,k].
class Layer {
 public:
  explicit Layer(int size)
      : size_(size),
        matrix_{size, size},
        vector_{size},
        x_(Random(matrix_[0] * size)),
        weight_(Random(matrix_[0] * size)),
        bias_(Random(size)),
        y_(x_.size()),
        graph_(Json()),
        inputs_{Tensor(x_, matrix_), Tensor(weight_, matrix_), Tensor(bias_, vector_)},
        output_(Tensor(y_, matrix_)) {}

  void RunByoblas() { graph_.Run(inputs_, {&output_, 1}); }

  void RunSgemm() {
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, size_, size_, size_, 1, x_.data(), size_,
                weight_.data(), size_, 0, y_.data(), size_);
  }

  void VerifyBoth() {
    Verify("byoblas", &Layer::RunByoblas,
           [&](double sum, size_t column) { return std::max(sum + bias_[column], 0.0); });
    Verify("sgemm", &Layer::RunSgemm, [](double sum, size_t /*column*/) { return sum; });
  }

 private:
  std::vector<float> Random(int64_t count) {
    std::uniform_real_distribution<float> draw(-1, 1);
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return draw(random_); });
    return values;
  }

  [[nodiscard]] std::string Json() const {
    Builder builder("dense");
    const Value x = builder.Input("x", kFloat32, matrix_);
    const Value weight = builder.Input("weight", kFloat32, matrix_);
    const Value bias = builder.Input("bias", kFloat32, vector_);
    return builder.Build(
        {builder.Operator("cublas.matmul_transposed_bias_relu", {x, weight, bias}, kFloat32)});
  }

  static DLTensor Tensor(std::vector<float>& values, const Shape& shape) {
    return DenseTensor(values.data(), kCpu, kFloat32, shape);
  }

  // Compares evenly spread rows with sums in f64.
  void Verify(const std::string& name, void (Layer::*run)(),
              const std::function<double(double, size_t)>& finish) {
    std::ranges::fill(y_, std::numeric_limits<float>::quiet_NaN());
    (this->*run)();
    const size_t size = size_;
    const double allowed = 4.0 * size_ * std::numeric_limits<float>::epsilon();
    for (size_t row = 0; row < size; row += size / 32 + 1) {
      for (size_t column = 0; column < size; ++column) {
        double sum = 0;
        for (size_t i = 0; i < size; ++i) {
          sum += double{x_[row * size + i]} * weight_[column * size + i];
        }
        const double expected = finish(sum, column);
        const double got = y_[row * size + column];
        if (std::abs(got - expected) <= allowed) continue;
        throw std::runtime_error(name + ": expected " + std::to_string(expected) + ", got " +
                                 std::to_string(got));
      }
    }
  }

  std::mt19937 random_;
  int size_;
  Shape matrix_, vector_;
  std::vector<float> x_, weight_, bias_, y_;
  Graph graph_;
  std::array<DLTensor, 3> inputs_;
  DLTensor output_;
};

struct Times {
  double byoblas, sgemm;  // Microseconds for one call.
};

Times Measure(int size, int calls, int rounds, std::chrono::milliseconds pause) {
  Layer layer(size);
  layer.VerifyBoth();
  const std::vector<double> medians = InterleavedMedians(2, rounds, [&](size_t contestant) {
    const auto run = [&] { contestant == 0 ? layer.RunByoblas() : layer.RunSgemm(); };
    std::this_thread::sleep_for(pause);
    run();  // Wakes the workers.
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < calls; ++i) run();
    return Microseconds(Clock::now() - start) / calls;
  });
  return {medians[0], medians[1]};
}

const char* Verdict(bool met) { return met ? "met" : "missed"; }

void Main() {
  using std::chrono_literals::operator""ms;
  // byoblas holds its own copy of OpenBLAS. After a call, each copy's workers spin for up to 2^28
  // cycles; the pause lets them fall asleep before the other copy needs their cores.
  const Times large = Measure(1024, 4, 21, 250ms);
  const Times small = Measure(4, 10000, 51, 0ms);
  const double ratio = large.byoblas / large.sgemm;
  const double extra = small.byoblas - small.sgemm;

  std::printf("byoblas %s; %s; %d threads\n\n", Version().c_str(), openblas_get_config(),
              openblas_get_num_threads());
  std::printf("| f32, bias + ReLU | byoblas, µs | Bare sgemm, µs | Target | Reached | |\n");
  std::printf("|---|---|---|---|---|---|\n");
  std::printf("| 1024³ | %.0f | %.0f | ≤ 1.1× | %.3f× | %s |\n", large.byoblas, large.sgemm, ratio,
              Verdict(ratio <= 1.1));
  std::printf("| 4×4×4, repeated | %.3f | %.3f | < 1 µs more | %.3f µs more | %s |\n",
              small.byoblas, small.sgemm, extra, Verdict(extra < 1));
}

}  // namespace
}  // namespace byoblas::bench

int main() {
  try {
    byoblas::bench::Main();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
