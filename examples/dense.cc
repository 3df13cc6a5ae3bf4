// relu(x w + b) on the CPU through the C++ API, from a graph that the builder writes.
#include <iostream>
#include <vector>

#include "byoblas/builder.hpp"
#include "byoblas/byoblas.hpp"

int main() try {
  using byoblas::kFloat32;
  byoblas::Builder builder("dense");
  const byoblas::Value input = builder.Input("x", kFloat32, {byoblas::kAnySize, 2});
  const byoblas::Value weight = builder.Constant("w", kFloat32, {2, 2});
  const byoblas::Value bias = builder.Constant("b", kFloat32, {2});
  const byoblas::Value output = builder.Relu(builder.Add(builder.Matmul(input, weight), bias));
  byoblas::Graph graph(builder.Build({output}));

  const auto floats = [](std::vector<float>& values, const byoblas::Shape& shape) {
    return byoblas::DenseTensor(values.data(), byoblas::kCpu, kFloat32, shape);
  };
  std::vector<float> x = {1, 2}, w = {3, 4, 5, 6}, b = {1, -20}, y(2);
  const byoblas::Shape row = {1, 2}, square = {2, 2}, pair = {2};
  graph.SetConstants({floats(w, square), floats(b, pair)});
  graph.Run({floats(x, row)}, {floats(y, row)});

  std::cout << "y = [" << y[0] << ", " << y[1] << "]\n";
  return y == std::vector<float>{14, 0} ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
