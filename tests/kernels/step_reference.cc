#include "tests/kernels/step_reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>
#include <stdexcept>

#include "runtime/base/error.h"
#include "runtime/step/views.h"
#include "tests/kernels/quantized_weight.h"

namespace byoblas::test {
namespace {

using runtime::Activation;
using runtime::DType;
using runtime::Opcode;
using runtime::View;
using Element = StepReference::Element;
using Row = std::vector<double>;

// For values of about 1: f32 arithmetic, with the card's approximate exponential and division.
constexpr double kF32Error = 5e-5;
constexpr double kF64Error = 1e-12;
constexpr double kSteepestActivation = 1.13;

// The largest relative error of rounding to the type.
double RoundoffOf(DType type) {
  if (type == DType::kBF16) return 0x1p-8;
  if (type == DType::kF16) return 0x1p-11;
  return type == DType::kF32 ? 0x1p-24 : 0x1p-53;
}

double Activate(Activation activation, double x) {
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::kTanh:
      return std::tanh(x);
  }
  return x;
}

// Several sums at once keep the additions from waiting for each other.
double Dot(const Row& a, const Row& b) {
  std::array<double, 4> sums{};
  size_t i = 0;
  for (; i + 4 <= a.size(); i += 4) {
    sums[0] += a[i] * b[i];
    sums[1] += a[i + 1] * b[i + 1];
    sums[2] += a[i + 2] * b[i + 2];
    sums[3] += a[i + 3] * b[i + 3];
  }
  for (; i < a.size(); ++i) sums[0] += a[i] * b[i];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

Row RowOr(const HostTensors& tensors, const std::optional<View>& view, int64_t row, size_t size,
          double absent) {
  return view ? tensors.Row(*view, row) : Row(size, absent);
}

Row Normalize(const runtime::Norm& norm, const HostTensors& tensors, Row x) {
  const auto count = static_cast<double>(x.size());
  if (norm.kind == runtime::NormKind::kLayer) {
    const double mean = std::reduce(x.begin(), x.end()) / count;
    for (double& value : x) value -= mean;
  }
  const double deviation = std::sqrt(Dot(x, x) / count + norm.epsilon);
  const Row weight = RowOr(tensors, norm.weight, 0, x.size(), 1);
  const Row bias = RowOr(tensors, norm.bias, 0, x.size(), 0);
  const double base = norm.zero_centred ? 1 : 0;
  for (size_t i = 0; i < x.size(); ++i) x[i] = x[i] / deviation * (base + weight[i]) + bias[i];
  return x;
}

// A norm or a weight's decoder may round its results to `type` before the product. Those errors are
// independent, and this bound on their sum is at least seven standard deviations.
double ErrorOfRounding(const Row& a, const Row& b, DType type) {
  double squares = 0;
  for (size_t i = 0; i < a.size(); ++i) squares += a[i] * b[i] * a[i] * b[i];
  return 4.1 * RoundoffOf(type) * std::sqrt(squares);
}

// norm(a) · b, as [batch, m, n].
std::vector<Element> Multiply(const runtime::MatmulStep& step, const runtime::Weight& b,
                              const HostTensors& tensors) {
  const int64_t m = step.m();
  const int64_t n = b.size(2);
  const runtime::Weight columns = b.Transposed();
  const int roundings = (step.norm ? 1 : 0) + (b.quantization ? 1 : 0);
  std::vector<Element> sums(step.batch() * m * n);
  for (int64_t batch = 0; batch < step.batch(); ++batch) {
    std::vector<Row> a;
    for (int64_t i = 0; i < m; ++i) {
      a.push_back(tensors.Row(step.a, batch * m + i));
      if (step.norm) a.back() = Normalize(*step.norm, tensors, a.back());
    }
    for (int64_t j = 0; j < n; ++j) {
      const Row column = RowOfValues(columns, tensors, batch * n + j);
      for (int64_t i = 0; i < m; ++i) {
        sums[(batch * m + i) * n + j] = {
            Dot(a[i], column),
            kF32Error + (roundings > 0
                             ? std::sqrt(roundings) * ErrorOfRounding(a[i], column, step.a.type)
                             : 0)};
      }
    }
  }
  return sums;
}

std::vector<Element> Compute(const runtime::MatmulStep& step, const HostTensors& tensors) {
  const auto& [b, up, epilogue, out] = step.products.front();
  const int64_t n = out.shape[2];
  std::vector<Element> results = Multiply(step, b, tensors);
  const auto ups = up ? Multiply(step, up->b, tensors) : std::vector<Element>();
  for (int64_t row = 0; row < RowCount(out); ++row) {
    Row factors(n, epilogue.alpha);
    for (const View& scale : epilogue.scales) {
      std::ranges::transform(factors, tensors.Row(scale, row), factors.begin(), std::multiplies());
    }
    const Row bias = RowOr(tensors, epilogue.bias, row, n, 0);
    const Row up_bias = RowOr(tensors, up ? up->bias : std::nullopt, row, n, 0);
    const Row residual = RowOr(tensors, epilogue.residual, row, n, 0);
    for (int64_t j = 0; j < n; ++j) {
      auto& [value, error] = results[row * n + j];
      value = Activate(epilogue.activation, value * factors[j] + bias[j]);
      error = kSteepestActivation * error * std::abs(factors[j]) + kF32Error;
      if (up) {
        const auto [sum, up_error] = ups[row * n + j];
        error = error * (std::abs(sum + up_bias[j]) + up_error) + std::abs(value) * up_error;
        value *= sum + up_bias[j];
      }
      value += residual[j];
    }
  }
  return results;
}

double ErrorOf(const View& out) { return out.type == DType::kF64 ? kF64Error : kF32Error; }

std::vector<Element> Compute(const runtime::NormStep& step, const HostTensors& tensors) {
  std::vector<Element> results;
  for (int64_t row = 0; row < RowCount(step.x); ++row) {
    for (const double value : Normalize(step.norm, tensors, tensors.Row(step.x, row))) {
      results.push_back({value, ErrorOf(step.out)});
    }
  }
  return results;
}

std::vector<Element> Compute(const runtime::DequantizeStep& step, const HostTensors& tensors) {
  std::vector<Element> results;
  for (int64_t row = 0; row < RowCount(step.out); ++row) {
    for (const double value : RowOfValues(step.weight, tensors, row)) results.push_back({value, 0});
  }
  return results;
}

void Execute(const runtime::Instruction& instruction, const Row& inputs, Row& stack) {
  const auto combine = [&](auto operation) {
    const double top = stack.back();
    stack.pop_back();
    double& second = stack.back();
    second = instruction.operand == 1 ? operation(top, second) : operation(second, top);
  };
  switch (instruction.opcode) {
    case Opcode::kLoad:
      return stack.push_back(inputs[instruction.operand]);
    case Opcode::kConstant:
      return stack.push_back(instruction.constant);
    case Opcode::kActivate:
      stack.back() = Activate(static_cast<Activation>(instruction.operand), stack.back());
      return;
    case Opcode::kAdd:
      return combine(std::plus());
    case Opcode::kSubtract:
      return combine(std::minus());
    case Opcode::kMultiply:
      return combine(std::multiplies());
    case Opcode::kDivide:
      return combine(std::divides());
    case Opcode::kRound:
    case Opcode::kMultiplyWrapped:
      throw std::invalid_argument("rounding and integers are left to //tests/conformance");
  }
}

std::vector<Element> Compute(const runtime::ElementwiseStep& step, const HostTensors& tensors) {
  std::vector<Element> results;
  for (int64_t row = 0; row < RowCount(step.out); ++row) {
    std::vector<Row> rows;
    rows.reserve(step.inputs.size());
    for (const View& input : step.inputs) rows.push_back(tensors.Row(input, row));
    for (int64_t column = 0; column < step.out.shape.back(); ++column) {
      Row inputs;
      Row stack;
      for (const Row& input : rows) inputs.push_back(input[column]);
      for (const auto& instruction : step.program) Execute(instruction, inputs, stack);
      results.push_back({stack.back(), ErrorOf(step.out)});
    }
  }
  return results;
}

std::vector<Element> Compute(const auto& /*step*/, const HostTensors& /*tensors*/) {
  throw std::invalid_argument("none of our kernels runs such a step");
}

}  // namespace

StepReference::StepReference(const runtime::Step& step, const HostTensors& tensors, size_t output)
    : out_(*OutputsOf(step)[output]) {
  runtime::Step one = step;
  if (auto* matmul = std::get_if<runtime::MatmulStep>(&one)) {
    matmul->products = {std::get<runtime::MatmulStep>(step).products[output]};
  }
  elements_ = std::visit([&](const auto& kind) { return Compute(kind, tensors); }, one);
}

std::string StepReference::FaultsOf(Bytes slot) const {
  const int64_t columns = out_.shape.back();
  const double ulp = 2 * RoundoffOf(out_.type);
  int64_t wrong = 0;
  std::string first;
  for (int64_t row = 0; row < RowCount(out_); ++row) {
    const Row actual = DecodeRow(slot, out_, row);
    for (int64_t column = 0; column < columns; ++column) {
      const auto [value, error] = elements_[row * columns + column];
      // The least size allows for the subnormal numbers of f16.
      const double tolerance = error + ulp * std::max(std::abs(value) + error, 0x1p-14);
      if (std::abs(actual[column] - value) <= tolerance || wrong++ > 0) continue;
      first = runtime::Concat("row ", row, ", column ", column, " is ", actual[column], " and not ",
                              value, " ± ", tolerance);
    }
    std::fill_n(slot.begin() + RowOffset(out_, row), columns * SizeOf(out_.type), kPoison);
  }
  if (wrong > 0) return runtime::Concat(wrong, " of ", out_.count(), " are wrong; ", first);
  const auto stray = std::ranges::find_if(slot, [](std::byte byte) { return byte != kPoison; });
  if (stray == slot.end()) return "";
  return runtime::Concat("it wrote outside the output, at byte ",
                         stray - slot.begin() - out_.offset);
}

}  // namespace byoblas::test
