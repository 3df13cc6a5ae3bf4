#include "contrib/cli/check.h"

#include <algorithm>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "byoblas/builder.hpp"
#include "contrib/cli/agreement.h"
#include "contrib/cli/job.h"
#include "contrib/cli/text.h"

namespace byoblas::cli {
namespace {

// The third call of a plan that is replayed is the first to launch its recording.
constexpr int kCalls = 3;
constexpr int64_t kWidth = 256;

using Activation = Value (Builder::*)(Value);

std::string Layer(DLDataType type, int64_t rows, Activation activation) {
  Builder b(std::string(TypeName(type)) + " layer, " + std::to_string(rows) + " rows");
  const Value x = b.Input("x", type, {rows, kWidth});
  const Value w = b.Constant("w", type, {kWidth, kWidth});
  const Value bias = b.Constant("bias", type, {kWidth});
  return b.Build({(b.*activation)(b.Add(b.Matmul(x, w, {.transpose_b = true}), bias))});
}

std::string GatedBlock(DLDataType type, int64_t rows) {
  Builder b(std::string(TypeName(type)) + " gated block, " + std::to_string(rows) + " rows");
  const Value x = b.Input("x", type, {rows, kWidth});
  const Value gate = b.Constant("gate", type, {kWidth, 2 * kWidth});
  const Value up = b.Constant("up", type, {kWidth, 2 * kWidth});
  const Value down = b.Constant("down", type, {2 * kWidth, kWidth});
  const Value normed = b.RmsNorm(x);
  const Value opening = b.Silu(b.Matmul(normed, gate));
  return b.Build({b.Add(b.Matmul(b.Multiply(opening, b.Matmul(normed, up)), down), x)});
}

std::string QuantizedLayer(DLDataType type, int64_t rows, const std::string& format) {
  constexpr int64_t kGroup = 32;
  Builder b(std::string(TypeName(type)) + " layer of " + format + ", " + std::to_string(rows) +
            " rows");
  const Value x = b.Input("x", type, {rows, kWidth});
  const Value codes = b.Constant("codes", kInt8, {kWidth, kWidth / (format == "int4" ? 2 : 1)});
  const Value scale = b.Constant("scale", type, {kWidth, kWidth / kGroup});
  const Value w = b.Dequantize(codes, scale, {.format = format, .block = {1, kGroup}});
  return b.Build({b.Matmul(x, w, {.transpose_b = true})});
}

std::string Product(const char* kind, DLDataType type, DLDataType result, const Shape& shape) {
  Builder b(std::string(TypeName(type)) + ' ' + kind);
  const Value x = b.Input("x", type, shape);
  const Value y = b.Input("y", type, shape);
  return b.Build({b.Matmul(x, y, {.transpose_b = true, .out_dtype = result})});
}

std::string Norm(DLDataType type) {
  Builder b(std::string(TypeName(type)) + " layer norm");
  return b.Build({b.LayerNorm(b.Input("x", type, {5, 1000}))});
}

std::vector<std::string> Graphs() {
  return {Product("product", kFloat32, kFloat32, {64, kWidth}),
          Product("product", kFloat64, kFloat64, {64, kWidth}),
          Product("product", kInt8, kInt32, {64, kWidth}),
          Product("product", kFloat8E4M3Fn, kFloat16, {64, kWidth}),
          Product("batch of odd size", kFloat16, kFloat16, {4, 19, 67}),
          Layer(kFloat32, 64, &Builder::Relu),
          Layer(kFloat16, 4, &Builder::Gelu),
          Layer(kBFloat16, 16, &Builder::Silu),
          Layer(kFloat16, 2048, &Builder::Gelu),
          Layer(kBFloat16, 2048, &Builder::Relu),
          GatedBlock(kFloat16, 4),
          GatedBlock(kBFloat16, 1024),
          QuantizedLayer(kFloat16, 4, "int4"),
          QuantizedLayer(kBFloat16, 16, "int8"),
          QuantizedLayer(kBFloat16, 128, "int4"),
          Norm(kFloat32)};
}

// Such as "byoblas norm, cublaslt": the first words of the implementations, each once.
std::string ImplementationsIn(const Plan& plan) {
  std::vector<std::string> names;
  for (const Step& step : plan.steps) {
    const std::string& full = step.implementation;
    const size_t first = full.find(' ');
    const std::string name =
        full.substr(0, full.starts_with("byoblas") ? full.find(' ', first + 1) : first);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return Join(names);
}

struct Finding {
  bool passed = false;
  std::string detail;
};

Finding Compare(const std::string& json, const DeviceChoice& device) {
  const Request on_cpu{.device = {"cpu"}};
  Job reference(Graph(json), on_cpu);
  const HostTensor expected = std::move(RunOnce(reference, on_cpu).front());

  const Request request{.device = device};
  Job job(Graph(json), request);
  job.Complete(request);
  Call call(job);
  double difference = 0;
  for (int i = 0; i < kCalls; ++i) {
    call.PoisonOutputs();
    call.Enqueue(job.graph);
    difference = std::max(difference, Difference(call.Download().front(), expected));
  }
  const double tolerance =
      Tolerance({job.arguments.front().declared.dtype}, expected.dtype(), /*fast_math=*/false);
  std::ostringstream detail;
  detail.precision(2);
  detail << "off by " << difference << " of " << tolerance << " allowed; "
         << ImplementationsIn(
                Plan(job.graph.Describe(call.signature().inputs, call.signature().outputs)));
  return {difference <= tolerance, detail.str()};
}

}  // namespace

int CheckDevice(const DeviceChoice& device) {
  int failed = 0;
  Table table("lll");
  for (const std::string& json : Graphs()) {
    Finding finding;
    try {
      finding = Compare(json, device);
    } catch (const Error& error) {
      finding.detail = error.what();
    }
    failed += finding.passed ? 0 : 1;
    table.Add({finding.passed ? "ok" : "FAILED", Graph(json).name(), finding.detail});
  }
  std::cout << table;
  return failed;
}

}  // namespace byoblas::cli
