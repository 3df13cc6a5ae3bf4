// A transformer's feed-forward block at GPT-2's size, as one graph:
//
//   y = x + gelu(layer_norm(x) up' + up_bias) down' + down_bias
//
// Runs on the GPU if there is one, and checks its values against plain loops.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numbers>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "byoblas/builder.hpp"
#include "byoblas/byoblas.hpp"
#include "contrib/tensor_files/host_tensor.h"

namespace byoblas {
namespace {

using nlohmann::json;
using tensor_files::HostTensor;
using Row = std::vector<double>;

constexpr int64_t kTokens = 16;
constexpr int64_t kWidth = 768;
constexpr int64_t kHidden = 3072;
constexpr double kEpsilon = 1e-5;

struct Weights {
  HostTensor norm, norm_bias, up, up_bias, down, down_bias;
};

Graph BuildBlock(const Weights& weights) {
  Builder b("feed_forward");
  std::vector<DLTensor> constants;
  const auto constant = [&](const char* name, const HostTensor& tensor) {
    constants.push_back(tensor.view());
    return b.Constant(name, tensor.dtype(), tensor.shape());
  };
  const Value x = b.Input("x", weights.up.dtype(), {kAnySize, kWidth});
  Value h = b.LayerNorm(x, {.weight = constant("norm", weights.norm),
                            .bias = constant("norm_bias", weights.norm_bias),
                            .epsilon = kEpsilon});
  h = b.Matmul(h, constant("up", weights.up), {.transpose_b = true});
  h = b.Gelu(b.Add(h, constant("up_bias", weights.up_bias)));
  h = b.Matmul(h, constant("down", weights.down), {.transpose_b = true});
  h = b.Add(h, constant("down_bias", weights.down_bias));

  Graph graph(b.Build({b.Add(h, x)}));
  graph.SetConstants(constants);
  return graph;
}

// The same block in f64, one token at a time.
class PlainBlock {
 public:
  explicit PlainBlock(const Weights& weights)
      : weights_(weights), up_(weights.up.Values()), down_(weights.down.Values()) {}

  Row operator()(const Row& x) const {
    Row hidden = Linear(Normalize(x), up_, weights_.up_bias);
    for (double& h : hidden) h *= (1 + std::erf(h / std::numbers::sqrt2)) / 2;
    Row y = Linear(hidden, down_, weights_.down_bias);
    for (size_t i = 0; i < y.size(); ++i) y[i] += x[i];
    return y;
  }

 private:
  [[nodiscard]] Row Normalize(Row x) const {
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / kWidth;
    for (double& value : x) value -= mean;
    const double variance = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / kWidth;
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] =
          x[i] / std::sqrt(variance + kEpsilon) * weights_.norm.Get(i) + weights_.norm_bias.Get(i);
    }
    return x;
  }

  static Row Linear(const Row& x, const Row& weight, const HostTensor& bias) {
    Row y = bias.Values();
    for (size_t i = 0; i < y.size(); ++i) {
      y[i] += std::inner_product(x.begin(), x.end(), &weight[i * x.size()], 0.0);
    }
    return y;
  }

  const Weights& weights_;
  Row up_;
  Row down_;
};

void CheckValues(const Weights& weights, const HostTensor& x, const HostTensor& y) {
  // Outputs reach about 3, where f16 takes steps of 2e-3.
  const double tolerance = y.dtype().bits == 16 ? 5e-3 : 1e-5;
  const PlainBlock block(weights);
  const Row tokens = x.Values();
  double largest = 0;
  for (int64_t start = 0; start < kTokens * kWidth; start += kWidth) {
    const Row expected = block(Row(tokens.begin() + start, tokens.begin() + start + kWidth));
    for (int64_t i = 0; i < kWidth; ++i) {
      const double error = std::abs(y.Get(start + i) - expected[i]);
      if (!(error <= tolerance)) {
        throw std::runtime_error("element " + std::to_string(start + i) + " is " +
                                 std::to_string(y.Get(start + i)) + ", but the plain loops give " +
                                 std::to_string(expected[i]));
      }
      largest = std::max(largest, error);
    }
  }
  std::cout << "values: match plain f64 loops to " << largest << '\n';
}

DLDevice ChooseDevice() {
  const json report = json::parse(Devices());
  for (const json& backend : report.at("backends")) {
    if (backend.at("name") != "cuda" || backend.at("available") == false) continue;
    std::cout << "device: cuda:0, " << backend.at("devices").at(0).value("model", "") << '\n';
    return {kDLCUDA, 0};
  }
  std::cout << "device: cpu (`byoblas devices` says why no GPU was found)\n";
  return kCpu;
}

void PrintSteps(const json& plan) {
  std::cout << "steps:\n";
  for (const json& step : plan.at("steps")) {
    std::cout << "  " << step.value("summary", "") << "  [" << step.value("implementation", "")
              << "]\n";
  }
}

// The mean over about half a second, with the weights warm in the cache.
void PrintTime(const Graph& graph, const DLTensor& x, const DLTensor& y) {
  using Clock = std::chrono::steady_clock;
  const int batch = x.device.device_type == kDLCUDA ? 100 : 1;  // Calls between waits.
  const Clock::time_point start = Clock::now();
  std::chrono::duration<double, std::micro> elapsed{};
  int calls = 0;
  for (; elapsed < std::chrono::milliseconds(500); calls += batch) {
    for (int i = 0; i < batch; ++i) graph.Run({x}, {y});
    Synchronize(x.device);
    elapsed = Clock::now() - start;
  }
  std::cout.precision(1);
  std::cout << "time: " << std::fixed << elapsed.count() / calls << " us a block\n";
}

void Demo() {
  std::cout.precision(2);
  const DLDevice device = ChooseDevice();
  const DLDataType dtype = device.device_type == kDLCUDA ? kFloat16 : kFloat32;
  std::cout << "block: layer norm, " << kWidth << " -> " << kHidden << " -> " << kWidth
            << " with GELU, residual; " << kTokens << " tokens of " << TypeName(dtype) << '\n';

  std::mt19937 engine(1);
  const auto random = [&](const Shape& shape, double low, double high) {
    HostTensor tensor(dtype, shape);
    std::uniform_real_distribution<double> draw(low, high);
    for (size_t i = 0; i < tensor.size(); ++i) tensor.Set(i, draw(engine));
    return tensor;
  };
  const Weights weights = {.norm = random({kWidth}, 0.5, 1.5),
                           .norm_bias = random({kWidth}, -0.1, 0.1),
                           .up = random({kHidden, kWidth}, -0.06, 0.06),
                           .up_bias = random({kHidden}, -0.1, 0.1),
                           .down = random({kWidth, kHidden}, -0.03, 0.03),
                           .down_bias = random({kWidth}, -0.1, 0.1)};
  const HostTensor input = random({kTokens, kWidth}, -1, 1);
  HostTensor output(dtype, input.shape());

  Memory x_memory(device, input.bytes().size());
  const Memory y_memory(device, output.bytes().size());
  const DLTensor x = DenseTensor(x_memory.data(), device, dtype, input.shape());
  const DLTensor y = DenseTensor(y_memory.data(), device, dtype, output.shape());

  const Graph graph = BuildBlock(weights);
  PrintSteps(json::parse(graph.Describe({x}, {y})));
  x_memory.CopyFrom(input.bytes().data());
  graph.Run({x}, {y});
  y_memory.CopyTo(output.bytes().data());
  CheckValues(weights, input, output);
  PrintTime(graph, x, y);
}

}  // namespace
}  // namespace byoblas

int main() try { byoblas::Demo(); } catch (const std::exception& error) {
  std::cerr << "demo: " << error.what() << '\n';
  return 1;
}
