#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <span>

#include "contrib/cpu/decoder.h"
#include "contrib/cpu/elements.h"
#include "contrib/cpu/providers.h"

namespace byoblas::cpu {
namespace {

using runtime::Activation;
using runtime::Call;
using runtime::ElementwiseStep;
using runtime::NormStep;
using runtime::Opcode;
using runtime::View;

// Elements are handled a block at a time, which stays in cache and spreads the cost of dispatch.
constexpr int64_t kBlock = 512;

// A norm whose sums overflow starts again, on its row times this power of two.
constexpr double kShrink = 0x1p-640;

template <typename T>
using Block = std::array<T, kBlock>;

// Up to a block of the last axis, from `column` on, in the row that starts `row_offset` elements
// in.
Run RunOf(const Call& call, const View& view, int64_t row_offset, int64_t column) {
  const int64_t stride = view.strides.back();
  return {view.type, call.Address(view) + (row_offset + column * stride) * SizeOf(view.type),
          stride, std::min(kBlock, view.shape.back() - column)};
}

template <typename T>
void Activate(Activation activation, std::span<T> values) {
  const auto apply = [&](auto function) {
    std::ranges::transform(values, values.begin(), function);
  };
  constexpr T kHalf = 0.5;
  switch (activation) {
    case Activation::kRelu:
      return apply([](T x) { return x < 0 ? 0 : x; });  // Keeps NaN.
    case Activation::kGelu:
      return apply([](T x) { return kHalf * x * std::erfc(-x / std::numbers::sqrt2_v<T>); });
    case Activation::kGeluTanh:
      return apply([](T x) {
        constexpr T kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
        return kHalf * x * (1 + std::tanh(kSlope * (x + T(0.044715) * x * x * x)));
      });
    case Activation::kSilu:
      return apply([](T x) { return x / (1 + std::exp(-x)); });
    case Activation::kSigmoid:
      return apply([](T x) { return 1 / (1 + std::exp(-x)); });
    case Activation::kTanh:
      return apply([](T x) { return std::tanh(x); });
    case Activation::kNone:
      return;
  }
}

template <typename T>
void Combine(Opcode opcode, const T* left, const T* right, std::span<T> results) {
  const auto apply = [&](auto function) {
    std::transform(left, left + results.size(), right, results.begin(), function);
  };
  switch (opcode) {
    case Opcode::kAdd:
      return apply(std::plus());
    case Opcode::kSubtract:
      return apply(std::minus());
    case Opcode::kMultiply:
      return apply(std::multiplies());
    case Opcode::kDivide:
      return apply(std::divides());
    case Opcode::kMultiplyWrapped:
      return apply([](T a, T b) {
        return static_cast<int32_t>(static_cast<int64_t>(a) * static_cast<int64_t>(b));
      });
    case Opcode::kLoad:
    case Opcode::kConstant:
    case Opcode::kActivate:
    case Opcode::kRound:
      __builtin_unreachable();  // These take no two operands, and Interpret runs them itself.
  }
}

template <typename T>
class Elementwise final : public runtime::Implementation {
 public:
  explicit Elementwise(ElementwiseStep step)
      : Implementation({.name = "cpu elementwise"}),
        step_(std::move(step)),
        rows_(step_.out.count() / step_.out.shape.back()) {}

  void Enqueue(const Call& call) const override {
    const runtime::Dims& shape = step_.out.shape;
    Position row{};
    for (int64_t done = 0; done < rows_; ++done) {
      for (int64_t column = 0; column < shape.back(); column += kBlock)
        Interpret(call, row, column);
      for (size_t axis = shape.size() - 1; axis-- > 0;) {
        if (++row[axis] < shape[axis]) break;
        row[axis] = 0;
      }
    }
  }

 private:
  using Position = std::array<int64_t, runtime::kMaxProgramRank>;

  void Interpret(const Call& call, const Position& row, int64_t column) const {
    const auto run_of = [&](const View& view) {
      int64_t offset = 0;
      for (size_t axis = 0; axis + 1 < view.rank(); ++axis)
        offset += row[axis] * view.strides[axis];
      return RunOf(call, view, offset, column);
    };
    const Run out = run_of(step_.out);
    std::array<Block<T>, runtime::kMaxProgramDepth> stack;
    size_t depth = 0;
    const auto top = [&] { return std::span(stack[depth - 1]).first(out.count); };
    for (const auto& [opcode, operand, constant] : step_.program) {
      if (opcode == Opcode::kLoad) {
        Load(run_of(step_.inputs[operand]), stack[depth++].data());
      } else if (opcode == Opcode::kConstant) {
        std::fill_n(stack[depth++].begin(), out.count, static_cast<T>(constant));
      } else if (opcode == Opcode::kActivate) {
        Activate<T>(static_cast<Activation>(operand), top());
      } else if (opcode == Opcode::kRound) {
        WithElement(static_cast<runtime::DType>(operand), [&]<typename Element>(Element) {
          for (T& value : top()) value = Widen<T>(Narrow<Element>(value));
        });
      } else {
        const T* right = stack[--depth].data();
        const T* left = top().data();
        if (operand == 1) std::swap(left, right);
        Combine<T>(opcode, left, right, top());
      }
    }
    Store(stack[0].data(), out);
  }

  ElementwiseStep step_;
  int64_t rows_;
};

// Works in f64 whatever the types: sums in order would lose too much in f32.
class Normalize final : public runtime::Implementation {
 public:
  explicit Normalize(NormStep step)
      : Implementation({.name = "cpu norm"}), step_(std::move(step)) {}

  void Enqueue(const Call& call) const override {
    for (int64_t row = 0; row < step_.x.shape[0]; ++row) NormalizeRow(call, row);
  }

 private:
  void NormalizeRow(const Call& call, int64_t row) const {
    const int64_t columns = step_.x.shape[1];
    const auto for_each_block = [&](const auto& visit) {
      Block<double> block;
      for (int64_t column = 0; column < columns; column += kBlock) {
        const Run run = RunOf(call, step_.x, row * step_.x.strides[0], column);
        Load(run, block.data());
        visit(column, std::span(block).first(run.count));
      }
    };
    const auto mean_of = [&](const auto& term) {
      double sum = 0;
      for_each_block([&](int64_t /*column*/, std::span<double> values) {
        for (const double value : values) sum += term(value);
      });
      return sum / static_cast<double>(columns);
    };

    const runtime::Norm& norm = step_.norm;
    double pivot = 0;
    Run first = RunOf(call, step_.x, row * step_.x.strides[0], 0);
    first.count = 1;
    Load(first, &pivot);

    // Taken about one of the row's own elements, the mean of a constant row is exact. `rest` is
    // what rounding took from the mean, which counts where the row spreads over few last places.
    double shrink = 1;
    double mean = 0;
    double rest = 0;
    const auto deviation = [&](double x) { return x * shrink - mean - rest; };
    const auto variance = [&] {
      if (norm.kind == runtime::NormKind::kLayer) {
        mean = pivot * shrink;
        rest = 0;
        mean += mean_of(deviation);
        if (step_.x.type == runtime::DType::kF64) rest = mean_of(deviation);
      }
      return mean_of([&](double x) { return deviation(x) * deviation(x); });
    };
    double power = variance() + norm.epsilon;
    if (!std::isfinite(power)) {
      shrink = kShrink;
      power = variance() + norm.epsilon * kShrink * kShrink;
    }

    const double scale = 1 / std::sqrt(power);
    for_each_block([&](int64_t column, std::span<double> values) {
      const auto combine_with = [&](const std::optional<View>& parameter, Opcode opcode,
                                    bool plus_one) {
        if (!parameter) return;
        Block<double> others;
        Load(RunOf(call, *parameter, 0, column), others.data());
        if (plus_one) std::for_each_n(others.begin(), values.size(), [](double& x) { ++x; });
        Combine(opcode, values.data(), others.data(), values);
      };
      for (double& value : values) value = deviation(value) * scale;
      combine_with(norm.weight, Opcode::kMultiply, norm.zero_centred);
      combine_with(norm.bias, Opcode::kAdd, /*plus_one=*/false);
      Store(values.data(), RunOf(call, step_.out, row * step_.out.strides[0], column));
    });
  }

  NormStep step_;
};

runtime::Offer OfferLoop(const runtime::Request& request) {
  if (const auto* step = std::get_if<ElementwiseStep>(&request.step)) {
    if (step->wide()) return {{std::make_shared<Elementwise<double>>(*step)}};
    return {{std::make_shared<Elementwise<float>>(*step)}};
  }
  if (const auto* step = std::get_if<runtime::DequantizeStep>(&request.step)) {
    return {{ImplementDequantize(*step)}};
  }
  return {{std::make_shared<Normalize>(std::get<NormStep>(request.step))}};
}

}  // namespace

runtime::Provider GeneralProvider() {
  using enum runtime::StepKind;
  return {.abilities = {.steps = {kNorm, kElementwise, kDequantize}}, .offer = OfferLoop};
}

}  // namespace byoblas::cpu
