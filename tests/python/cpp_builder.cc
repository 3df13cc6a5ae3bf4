// Prints the graph that builders_test.py also writes, by the same calls in the same order.
#include <iostream>

#include "byoblas/builder.hpp"

int main() {
  using namespace byoblas;
  Builder b("every operator");
  const Value x = b.Input("x", kFloat32, {kAnySize, 4});
  const Value w = b.Input("w", kFloat32, {4, 4}, {.stable = true});
  const Value v = b.Constant("v", kFloat32, {4});
  const Value codes = b.Input("codes", kUInt8, {2, 4});
  // The items of a braced list are evaluated in order.
  std::cout << b.Build({
      b.Dequantize(codes, w, {.format = "int4", .block = {1, 1}, .axis = 0}),
      b.Dequantize(codes, v,
                   {.format = "uint4",
                    .block = {-1, 2},
                    .zero = v,
                    .zero_point = 8,
                    .size = 7,
                    .dtype = kFloat16}),
      b.Matmul(x, w),
      b.Matmul(w, w, {.transpose_a = true}),
      b.Matmul(x, w, {.transpose_b = true, .out_dtype = kFloat64}),
      b.Add(x, v),
      b.Subtract(x, v),
      b.Multiply(x, v),
      b.Divide(x, v),
      b.Scale(x, 0.1),
      b.AddScalar(x, -0.5),
      b.Relu(x),
      b.Gelu(x),
      b.GeluTanh(x),
      b.Silu(x),
      b.Sigmoid(x),
      b.Tanh(x),
      b.RmsNorm(x),
      b.RmsNorm(x, {.weight = v, .epsilon = 1e-6}),
      b.LayerNorm(x),
      b.LayerNorm(x, {.weight = v, .bias = v, .epsilon = 1e-6}),
      b.Cast(x, kBFloat16),
      b.Reshape(x, {-1, 2, 2}),
      b.Reshape(x, {0, 2, 2}, /*like=*/x),
      b.Slice(x, 1, 3),
      b.Slice(x, -1, std::nullopt, /*axis=*/0),
      b.Split(w, {1, 3})[1],
      b.Split(w, {3, 1}, /*axis=*/0)[0],
      b.SplitEvenly(w, 2)[1],
      b.SplitEvenly(w, 4, /*axis=*/0)[3],
      b.Launch("plain", {x}, {.block = {32}}),
      b.Launch(
          "full", {x, w},
          {.block = {8, 4}, .grid = Shape{2, 3}, .shared_bytes = 64, .like = 1, .dtype = kInt8}),
      b.AllReduce(x),
      b.AllGather(x, 2),
      b.AllGather(w, 2, /*axis=*/0),
      b.Operator("cublas.matmul_bias", {x, w, v}, kFloat32),
  });
}
