#include "byoblas/builder.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "byoblas/byoblas.hpp"
#include "contrib/tensor_files/host_tensor.h"

namespace byoblas {
namespace {

using tensor_files::HostTensor;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

// Each operator is applied to x = [[1, -2], [3, 4]], with v = [2, -1] at hand.
class Operators : public testing::Test {
 protected:
  HostTensor Evaluate(Value output) {
    const Graph graph(b.Build({output}));
    const HostTensor matrix(kFloat64, {2, 2}, {1, -2, 3, 4});
    const HostTensor vector(kFloat64, {2}, {2, -1});
    const TensorInfo info = graph.Infer({matrix.view(), vector.view()}).at(0);
    HostTensor result(info.dtype, info.shape);
    graph.Run({matrix.view(), vector.view()}, {result.view()});
    return result;
  }

  void Expect(Value output, const std::vector<double>& expected) {
    EXPECT_THAT(Evaluate(output).Values(), Pointwise(DoubleNear(1e-6), expected));
  }

  void ExpectEach(Value output, const std::function<double(double)>& f) {
    Expect(output, {f(1), f(-2), f(3), f(4)});
  }

  Builder b;
  Value x = b.Input("x", kFloat64, {kAnySize, 2});
  Value v = b.Input("v", kFloat64, {2});
};

TEST_F(Operators, Matmul) {
  Expect(b.Matmul(x, x), {-5, -10, 15, 10});
  Expect(b.Matmul(x, x, {.transpose_a = true}), {10, 10, 10, 20});
  Expect(b.Matmul(x, x, {.transpose_b = true}), {5, -5, -5, 25});
  EXPECT_EQ(TypeName(Evaluate(b.Matmul(x, x, {.out_dtype = kFloat32})).dtype()), "float32");
  Expect(b.Operator("cublas.matmul_bias_relu", {x, x, v}, kFloat64), {0, 0, 17, 9});
}

TEST_F(Operators, Elementwise) {
  Expect(b.Add(x, v), {3, -3, 5, 3});
  Expect(b.Subtract(x, v), {-1, -1, 1, 5});
  Expect(b.Multiply(x, v), {2, 2, 6, -4});
  Expect(b.Divide(x, v), {0.5, 2, 1.5, -4});
  Expect(b.Scale(x, -0.5), {-0.5, 1, -1.5, -2});
  Expect(b.Relu(x), {1, 0, 3, 4});
  ExpectEach(b.Gelu(x), [](double t) { return t * std::erfc(-t / std::sqrt(2)) / 2; });
  ExpectEach(b.GeluTanh(x), [](double t) {
    return t * (1 + std::tanh(std::sqrt(2 / M_PI) * (t + 0.044715 * t * t * t))) / 2;
  });
  ExpectEach(b.Silu(x), [](double t) { return t / (1 + std::exp(-t)); });
  Expect(b.Cast(b.Gelu(x), kInt8), {0, 0, 2, 3});
}

TEST_F(Operators, Norms) {
  const double low = std::sqrt(14.5);  // The root of 12.5 + epsilon.
  const double high = std::sqrt(4.5);
  Expect(b.RmsNorm(x, {.weight = v, .epsilon = 2}), {2 / high, 2 / high, 6 / low, -4 / low});
  Expect(b.LayerNorm(x, {.epsilon = 1e-12}), {1, -1, -1, 1});
  Expect(b.LayerNorm(x, {.weight = v, .bias = v, .epsilon = 1e-12}), {4, 0, 0, -2});
  EXPECT_THAT([&] { b.LayerNorm(x, {.bias = v}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("a bias but no weight")));
}

TEST_F(Operators, ReshapeAndSplit) {
  EXPECT_THAT(Evaluate(b.Reshape(x, {1, -1})).shape(), ElementsAre(1, 4));
  Expect(b.Split(b.Reshape(x, {-1}), {1, 3}).at(1), {-2, 3, 4});
  Expect(b.SplitEvenly(x, 2).at(1), {-2, 4});
  Expect(b.SplitEvenly(x, 2, /*axis=*/0).at(1), {3, 4});
}

TEST(Builder, NamesStayText) {
  const std::string name = "a\"}], \\ \n\t\x01 gr\u00f6\u00dfe";
  Builder b(name);
  const Graph graph(b.Build({b.Relu(b.Input(name, kFloat32, {}))}));
  EXPECT_EQ(graph.name(), name);
  EXPECT_EQ(graph.inputs().at(0).name, name);
}

TEST(Builder, SpellsEveryTypeAsTheLibraryReadsIt) {
  for (const DLDataType type : {kFloat64, kFloat32, kFloat16, kBFloat16, kFloat8E4M3Fn, kFloat8E5M2,
                                kInt8, kInt32, kUInt8, kUInt32, kFloat8E8M0Fnu}) {
    Builder b;
    const DLDataType read =
        Graph(b.Build({b.Reshape(b.Input("x", type, {1}), {1})})).inputs().at(0).dtype;
    EXPECT_EQ(read.code, type.code);
    EXPECT_EQ(read.bits, type.bits);
  }
  Builder b;
  const std::string json = b.Build({b.Relu(b.Input("x", {kDLUInt, 16, 1}, {1}))});
  EXPECT_THAT([&] { return Graph(json); }, ThrowsMessage<Error>(HasSubstr("unsupported")));
}

}  // namespace
}  // namespace byoblas
