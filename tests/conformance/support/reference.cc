#include "tests/conformance/support/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "tests/conformance/support/codes.h"

namespace byoblas::conformance {
namespace {

using Inputs = std::vector<const Array*>;

// ---- Intervals ---------------------------------------------------------------------------------

Interval Point(double value) { return {value, value}; }

Interval Hull(std::initializer_list<double> values) {
  for (const double value : values) {
    if (std::isnan(value)) return Point(value);
  }
  return {std::min(values), std::max(values)};
}

double Magnitude(Interval x) { return std::max(std::abs(x.low), std::abs(x.high)); }

Interval operator+(Interval a, Interval b) { return {a.low + b.low, a.high + b.high}; }
Interval operator-(Interval a, Interval b) { return {a.low - b.high, a.high - b.low}; }
Interval operator*(Interval a, Interval b) {
  return Hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
}
Interval operator/(Interval a, Interval b) {
  if (b.radius() > 0 && b.Contains(0)) throw std::invalid_argument("a divisor may or may not be 0");
  return Hull({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
}

Interval Square(Interval x) {
  const Interval square = x * x;
  return {square.low < 0 ? 0 : square.low, square.high};
}

Interval Widen(Interval x, double error) {
  if (error == 0 || !std::isfinite(x.middle())) return x;
  error += 0x1p-126;  // Subnormals of f32 may be flushed.
  return {x.low - error, x.high + error};
}

// ---- Rounding errors ---------------------------------------------------------------------------

// One unit in the last place, relative to the value. Tensor cores truncate, so half is too little.
constexpr double kF32Unit = 0x1p-23;
constexpr double kF64Unit = 0x1p-51;  // Twice over, since the reference errs as much.

// An operation may cost a few roundings: it is reordered with its neighbours, or a library's.
constexpr double kArithmeticUnits = 3;
constexpr double kFunctionUnits = 8;

double UnitOf(const Inputs& inputs, Type result) {
  const auto wide = [](const Array* x) { return x->type == kF64 || x->type == kI32; };
  const bool shows = result == kF64 || IsInteger(result);
  return shows && std::ranges::any_of(inputs, wide) ? kF64Unit : kF32Unit;
}

// The error of adding `terms` numbers in any order, in units. Each addition errs by at most a unit
// of its partial sum, which proves the first bound. A long sum's partial sums drift towards the
// total and otherwise wander like a random walk; the second bound allows several times that.
double SumError(double terms, double sum, double sum_of_magnitudes) {
  return std::min((terms + 1) * sum_of_magnitudes,
                  terms * std::abs(sum) + 4 * std::sqrt(terms) * sum_of_magnitudes);
}

Array Rounded(Array x, Type type) {
  x.type = type;
  for (Interval& element : x.elements) element = Stored(type, element);
  return x;
}

bool MayKeepPrecision(Type type) { return !IsInteger(type) && !IsFp8(type); }

// A value of `type` between two operators.
Array Passed(Array x, Type type) {
  if (!MayKeepPrecision(type)) return Rounded(std::move(x), type);
  x.type = type;
  for (Interval& e : x.elements) e = Hull({e.low, e.high, Round(type, e.low), Round(type, e.high)});
  return x;
}

// ---- Elementwise operators ---------------------------------------------------------------------

enum class Binary : uint8_t { kAdd, kSubtract, kMultiply, kDivide };

// `error` is relative.
Interval Combine(Binary operation, Interval x, Interval y, double error) {
  if (operation == Binary::kMultiply) return Widen(x * y, error * Magnitude(x * y));
  if (operation == Binary::kDivide) return Widen(x / y, error * Magnitude(x / y));
  return Widen(operation == Binary::kAdd ? x + y : x - y, error * (Magnitude(x) + Magnitude(y)));
}

Array Combine(Binary operation, const Array& a, const Array& b, Type result) {
  const bool exact = IsInteger(a.type) && IsInteger(b.type) && IsInteger(result);
  const double error = exact ? 0 : kArithmeticUnits * UnitOf({&a, &b}, result);
  Array out{.type = a.type, .shape = Broadcast(a.shape, b.shape)};
  const std::vector<int64_t> from_a = BroadcastOffsets(a.shape, out.shape);
  const std::vector<int64_t> from_b = BroadcastOffsets(b.shape, out.shape);
  out.elements.reserve(from_a.size());
  for (size_t i = 0; i < from_a.size(); ++i) {
    out.elements.push_back(Combine(operation, a.elements[from_a[i]], b.elements[from_b[i]], error));
  }
  return out;
}

Array Scale(const Array& x, double factor, Type result) {
  return Combine(Binary::kMultiply, x, {kF32, {}, {Point(factor)}}, result);
}

double Gelu(double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }
double GeluTanh(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}
double Silu(double x) { return x / (1 + std::exp(-x)); }

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// The three functions that grow like x have one dip and no peak, and a second derivative below 1.
Interval Smooth(double (*function)(double), Interval x, double error) {
  Interval y = Hull({function(x.low), function(x.high)});
  if (x.low < 0 && x.high > -2) y.low -= x.radius() * x.radius() / 2;
  return Widen(y, error * Magnitude(x));
}

Array Activate(std::string_view name, Array x, Type result, Allowances allowances) {
  const double error = kFunctionUnits * UnitOf({&x}, result);
  // PTX bounds its tanh instruction by 2^-11, and GELU halves that.
  const double tanh_error = error + (allowances.gpu && x.type != kF64 ? 0x1p-12 : 0);
  for (Interval& e : x.elements) {
    if (name == "relu") {
      e = {e.low < 0 ? 0 : e.low, e.high < 0 ? 0 : e.high};
    } else if (name == "silu") {
      e = Smooth(Silu, e, error);
    } else if (name == "sigmoid") {
      // The exponential turns an error in the last place of its argument into a relative one.
      e = Widen({Sigmoid(e.low), Sigmoid(e.high)}, error * (1 + Magnitude(e)) * Sigmoid(e.high));
    } else if (name == "tanh") {
      e = Widen({std::tanh(e.low), std::tanh(e.high)}, error * std::tanh(Magnitude(e)));
    } else if (name == "gelu_tanh") {
      e = Smooth(GeluTanh, e, tanh_error);
    } else if (name == "gelu") {
      const Interval exact = Smooth(Gelu, e, error);
      const Interval fast = allowances.fast_math ? Smooth(GeluTanh, e, tanh_error) : exact;
      e = Hull({exact.low, exact.high, fast.low, fast.high});
    } else {
      throw std::invalid_argument("the reference has no operator " + std::string(name));
    }
  }
  return x;
}

// ---- Norms -------------------------------------------------------------------------------------

template <typename Term>
Interval Mean(std::span<const Interval> row, double unit, Term term) {
  Interval sum;
  double magnitudes = 0;
  for (const Interval x : row) {
    sum = sum + term(x);
    magnitudes += Magnitude(term(x));
  }
  const auto n = static_cast<double>(row.size());
  const double error = SumError(n, Magnitude(sum), magnitudes) + kArithmeticUnits * magnitudes;
  return Widen(sum, unit * error) * Point(1 / n);
}

Array Normalize(const Inputs& inputs, bool centred, double epsilon, Type result) {
  Array x = *inputs[0];
  const double unit = UnitOf({&x}, result);
  const auto n = static_cast<size_t>(x.shape.back());
  for (size_t start = 0; start < x.elements.size(); start += n) {
    const std::span row(&x.elements[start], n);
    if (centred) {
      const Interval mean = Mean(row, unit, [](Interval e) { return e; });
      for (Interval& e : row) e = e - mean;
    }
    const Interval power = Mean(row, unit, Square);
    const Interval scale = {1 / std::sqrt(power.high + epsilon),
                            1 / std::sqrt(std::max(power.low, 0.0) + epsilon)};
    for (Interval& e : row) e = Widen(e * scale, kFunctionUnits * unit * Magnitude(e * scale));
  }
  if (inputs.size() > 1) x = Combine(Binary::kMultiply, x, *inputs[1], result);
  if (inputs.size() > 2) x = Combine(Binary::kAdd, x, *inputs[2], result);
  return x;
}

// ---- Matmul ------------------------------------------------------------------------------------

struct Ball {
  double middle;
  double radius;
};

// One operand of a matmul, as a stack of matrices whose rows run along k.
struct Rows {
  Rows(const Array& x, bool k_is_last) {
    Shape shape = x.shape;
    Shape strides = DenseStrides(shape);
    const size_t rank = shape.size();
    if (rank > 1) {
      if (!k_is_last) {
        std::swap(shape[rank - 2], shape[rank - 1]);
        std::swap(strides[rank - 2], strides[rank - 1]);
      }
      batch.assign(shape.begin(), shape.end() - 2);
      count = shape[rank - 2];
    }
    k = shape.back();
    elements.reserve(x.elements.size());
    for (const int64_t offset : Offsets(shape, strides)) {
      elements.push_back({x.elements[offset].middle(), x.elements[offset].radius()});
    }
  }

  [[nodiscard]] std::span<const Ball> Row(int64_t matrix, int64_t row) const {
    return std::span(elements).subspan((matrix * count + row) * k, k);
  }

  Shape batch;
  int64_t count = 1;
  int64_t k = 0;
  std::vector<Ball> elements;
};

Interval Dot(std::span<const Ball> a, std::span<const Ball> b, Type type, Allowances allowances) {
  double sum = 0;
  double radius = 0;
  double magnitudes = 0;
  int64_t nonzero = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double product = a[i].middle * b[i].middle;
    sum += product;
    magnitudes += std::abs(product);
    nonzero += product != 0 ? 1 : 0;
    radius += std::abs(a[i].middle) * b[i].radius +  //
              a[i].radius * (std::abs(b[i].middle) + b[i].radius);
  }
  magnitudes += radius;
  const auto terms = static_cast<double>(nonzero);
  const double unit = type == kI8 ? 0 : type == kF64 ? kF64Unit : kF32Unit;
  double error = unit * SumError(terms, sum, magnitudes);
  if (allowances.gpu && IsFp8(type)) {
    // Sums of 13 bits, which move to f32 after at most 128 terms.
    error += 0x1p-13 * (std::min(terms, 128.0) * std::abs(sum) + 8 * magnitudes);
  }
  if (allowances.gpu && allowances.fast_math && type == kF32) {
    error += 2 * 0x1p-10 * magnitudes;  // TF32 keeps 10 bits of each operand's fraction.
  }
  return Widen(Point(sum), radius + error);
}

// The result has the type of the sums, which are in f64 if the product is to have that type.
Array Matmul(const Array& a, const Array& b, bool transpose_a, bool transpose_b, Type product,
             Allowances allowances) {
  const Rows rows(a, !transpose_a);
  const Rows columns(b, transpose_b);
  if (rows.k != columns.k) throw std::invalid_argument("the inner sizes of a matmul differ");
  const Type type = a.type != kI8 && product == kF64 ? kF64 : a.type;
  Array out{.type = type == kI8    ? kI32
                    : type == kF64 ? kF64
                                   : kF32,
            .shape = Broadcast(rows.batch, columns.batch)};
  const std::vector<int64_t> from_a = BroadcastOffsets(rows.batch, out.shape);
  const std::vector<int64_t> from_b = BroadcastOffsets(columns.batch, out.shape);
  if (a.shape.size() > 1) out.shape.push_back(rows.count);
  if (b.shape.size() > 1) out.shape.push_back(columns.count);
  out.elements.reserve(Count(out.shape));
  for (size_t batch = 0; batch < from_a.size(); ++batch) {
    for (int64_t i = 0; i < rows.count; ++i) {
      for (int64_t j = 0; j < columns.count; ++j) {
        out.elements.push_back(
            Dot(rows.Row(from_a[batch], i), columns.Row(from_b[batch], j), type, allowances));
      }
    }
  }
  return out;
}

Array CublasPattern(std::string_view name, const Inputs& inputs, const Attributes& attributes,
                    Type result, Allowances allowances) {
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  const Array& b = *inputs[std::min<size_t>(1, inputs.size() - 1)];
  const Type product = attributes.out_dtype.value_or(has("_dequantize") ? b.type : result);
  Array x = Matmul(*inputs[0], b, false, has("_transposed"), product, allowances);
  if (has("_dequantize")) return Scale(x, attributes.dq_scale.value_or(1), result);
  if (has("_multiply")) {
    return Combine(Binary::kMultiply, x, Combine(Binary::kMultiply, *inputs[2], *inputs[3], result),
                   result);
  }
  // A pattern stands for operators that each have its type, so it may round between them. As in
  // Relax, an integer sum has wrapped by the time it is activated.
  if (has("_bias")) {
    x = Combine(Binary::kAdd, MayKeepPrecision(result) ? Passed(x, result) : x, *inputs[2], result);
    if (!IsFp8(result)) x = Passed(x, result);
  }
  if (has("_relu")) x = Activate("relu", x, result, allowances);
  if (has("_gelu")) x = Activate("gelu", x, result, allowances);
  return x;
}

Array Dequantize(const Inputs& inputs, const Attributes& attributes, Type result) {
  Array x = UnpackCodes(*inputs[0], attributes);
  const Array* zeros = inputs.size() > 2 ? inputs[2] : nullptr;
  const double error = kArithmeticUnits * (result == kF64 ? kF64Unit : kF32Unit);
  const std::vector<int64_t> blocks =
      BlockOffsets(inputs[1]->shape, x.shape, attributes.block.value_or(Shape()));
  for (size_t i = 0; i < blocks.size(); ++i) {
    const Interval zero = zeros != nullptr ? zeros->elements[blocks[i]] : Point(0);
    const bool subtracts = zeros != nullptr && IsInteger(zeros->type);
    Interval& e = x.elements[i];
    e = Combine(Binary::kMultiply,
                e - (subtracts ? zero : Point(attributes.zero_point.value_or(0))),
                inputs[1]->elements[blocks[i]], error);
    if (zeros != nullptr && !subtracts) e = Combine(Binary::kAdd, e, zero, error);
  }
  return x;
}

// ---- Views -------------------------------------------------------------------------------------

Array Reshape(Array x, Shape shape, const Shape& like) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) shape[axis] = like[axis];
  }
  const auto inferred = std::ranges::find(shape, -1);
  if (inferred != shape.end()) *inferred = Count(x.shape) / -Count(shape);
  x.shape = std::move(shape);
  return x;
}

std::vector<Array> Split(const Array& x, const Attributes& attributes) {
  const auto rank = static_cast<int>(x.shape.size());
  const int axis = (attributes.axis.value_or(-1) + rank) % rank;
  const size_t count = attributes.num_outputs.value_or(1);
  const Shape equal(count, x.shape[axis] / static_cast<int64_t>(count));
  const Shape strides = DenseStrides(x.shape);
  std::vector<Array> parts;
  int64_t start = 0;
  for (const int64_t size : attributes.sizes.value_or(equal)) {
    Array& part = parts.emplace_back(Array{x.type, x.shape, {}});
    part.shape[axis] = size;
    for (const int64_t offset : Offsets(part.shape, strides)) {
      part.elements.push_back(x.elements[start + offset]);
    }
    start += size * strides[axis];
  }
  return parts;
}

Array Slice(const Array& x, const Attributes& attributes) {
  const auto rank = static_cast<int>(x.shape.size());
  const int64_t size = x.shape[(attributes.axis.value_or(-1) + rank) % rank];
  const auto is_before = [&](int64_t index, int64_t bound) {
    return (bound < 0 ? index - size : index) < bound;
  };
  Shape sizes(3);  // Before the slice, in it and after it.
  for (int64_t i = 0; i < size; ++i) {
    const bool has_begun = !is_before(i, attributes.begin.value_or(0));
    ++sizes[!has_begun ? 0 : is_before(i, attributes.end.value_or(size)) ? 1 : 2];
  }
  return Split(x, {.axis = attributes.axis, .sizes = sizes})[1];
}

// The result of an operator that does arithmetic, before it takes its type.
Array Compute(std::string_view name, const Inputs& inputs, const Attributes& attributes,
              Type result, Allowances allowances) {
  if (name.starts_with("cublas.")) {
    return CublasPattern(name, inputs, attributes, result, allowances);
  }
  name.remove_prefix(std::string_view("byoblas.").size());
  const Array& x = *inputs[0];
  if (name == "matmul") {
    return Matmul(x, *inputs[1], attributes.transpose_a, attributes.transpose_b, result,
                  allowances);
  }
  if (name == "dequantize") return Dequantize(inputs, attributes, result);
  if (name == "add") return Combine(Binary::kAdd, x, *inputs[1], result);
  if (name == "subtract") return Combine(Binary::kSubtract, x, *inputs[1], result);
  if (name == "multiply") return Combine(Binary::kMultiply, x, *inputs[1], result);
  if (name == "divide") return Combine(Binary::kDivide, x, *inputs[1], result);
  if (name == "scale") return Scale(x, attributes.factor.value_or(1), result);
  if (name == "add_scalar") {
    return Combine(Binary::kAdd, x, {kF32, {}, {Point(attributes.addend.value_or(0))}}, result);
  }
  if (name == "rms_norm" || name == "layer_norm") {
    return Normalize(inputs, name == "layer_norm", attributes.epsilon.value_or(1e-5), result);
  }
  return Activate(name, x, result, allowances);
}

}  // namespace

bool Interval::Contains(double value) const {
  return std::isnan(low) ? std::isnan(value) : low <= value && value <= high;
}

Interval Stored(Type type, Interval range) {
  const Interval ends = {Round(type, range.low), Round(type, range.high)};
  const bool wraps = IsInteger(type) && std::isfinite(range.middle()) &&
                     ends.high - ends.low != std::trunc(range.high) - std::trunc(range.low);
  if (!wraps) return ends;
  return type == kI8 ? Interval{INT8_MIN, INT8_MAX} : Interval{INT32_MIN, INT32_MAX};
}

std::vector<Array> Evaluate(std::string_view name, const Inputs& inputs,
                            const Attributes& attributes, Allowances allowances) {
  const Array& x = *inputs[0];
  Type usual = x.type == kI8 && name == "byoblas.matmul" ? kI32 : x.type;
  if (name == "byoblas.dequantize") usual = inputs[1]->type;
  const Type result = attributes.dtype.value_or(attributes.out_dtype.value_or(usual));
  if (name == "byoblas.split") return Split(x, attributes);
  if (name == "byoblas.slice") return {Slice(x, attributes)};
  if (name == "byoblas.reshape") {
    return {Reshape(x, attributes.new_shape.value_or(Shape{}), inputs.back()->shape)};
  }
  if (name == "byoblas.cast") return {Rounded(x, result)};
  return {Passed(Compute(name, inputs, attributes, result, allowances), result)};
}

}  // namespace byoblas::conformance
