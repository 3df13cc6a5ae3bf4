#include "tests/conformance/support/random_case.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/conformance/support/quantized.h"
#include "tests/conformance/support/random_layout.h"

namespace byoblas::conformance {
namespace {

// What keeps the reference to a few milliseconds a case.
constexpr int64_t kMaxWeights = 400'000;
constexpr int64_t kMaxProducts = 4'000'000;
constexpr int64_t kMaxElements = 40'000;

// The sizes of all elements of an array, and how unsure the reference is of them, summed.
struct Spread {
  explicit Spread(const Array& x) {
    for (const Interval element : x.elements) {
      magnitude += std::abs(element.middle());
      radius += element.radius();
      largest = std::max(largest, std::abs(element.middle()) + element.radius());
    }
  }

  double magnitude = 0;
  double radius = 0;
  double largest = 0;
};

// A case that overflows has no single right answer, and one with wide ranges would pass anything.
bool IsTelling(const Case& c) {
  for (const Node& node : c.nodes()) {
    if (node.argument) continue;
    for (const Array& result : node.results) {
      const Spread spread(result);
      if (!std::isfinite(spread.magnitude) || spread.largest > 0x1p24) return false;
    }
  }
  return std::ranges::all_of(c.heads(), [&](const Head& head) {
    const Spread spread(c[head.edge]);
    return spread.radius <= 0.1 * spread.magnitude + 1e-9;
  });
}

// Draws one case. Each call of `random_` has a statement or a braced list to itself, because
// compilers evaluate a function's arguments in different orders.
class Generator {
 public:
  explicit Generator(Random& random) : random_(random), case_{random.Seed(), random.Chance(0.08)} {}

  Case Draw() && {
    const Edge input = FirstInput();
    Edge x = input;
    for (int64_t i = random_.Pick({1, 1, 2, 2, 3, 4}); i > 0; --i) {
      x = Grow(random_.Chance(0.8) ? x : random_.Pick(values_));
    }
    const bool in_place = in_place_ && ShapeOf(x) == ShapeOf(input);
    const std::vector<Edge> earlier = values_;
    if (in_place) x = Apply("byoblas.add", Shuffled(x, input), {.dtype = TypeOf(input)});
    const auto add_other_heads = [&] {
      while (random_.Chance(0.15)) Output(random_.Pick(earlier));
    };
    add_other_heads();
    if (in_place) {
      case_.Output(x, {.strides = first_layout_.strides, .anchor = input});
    } else {
      Output(x);
    }
    add_other_heads();
    return std::move(case_);
  }

 private:
  // ---- Types and sizes ----

  Type TypeOf(Edge x) const { return case_[x].type; }
  const Shape& ShapeOf(Edge x) const { return case_[x].shape; }

  Type AnyType() {
    return random_.Pick(
        {kF64, kF32, kF32, kF32, kF16, kF16, kBf16, kBf16, kE4m3, kE5m2, kI8, kI32});
  }
  Type Usually(Type type) { return random_.Chance(small_batch_ ? 0.93 : 0.75) ? type : AnyType(); }

  int64_t Size(int64_t limit) {
    int64_t size = 0;
    if (small_batch_) {
      const int64_t multiple = form_ ? random_.Pick({1, 8, 32, 32, 64, 128, 256, 256})
                                     : random_.Pick({1, 2, 8, 8, 16, 64, 64, 128});
      const int64_t most = std::min(limit, random_.Pick<int64_t>({128, 512, 1024, 4200}));
      size = multiple * random_.Between(1, std::max<int64_t>(most / multiple, 1));
    } else if (!random_.Chance(0.015)) {
      size = random_.Pick({1,  1,  2,  3,  4,  5,  7,  8,  12,  16,  16,  17,
                           24, 31, 32, 32, 33, 48, 64, 65, 100, 128, 200, 257});
    }
    return std::min(size, std::max<int64_t>(limit, 1));
  }

  Shape BatchShape() {
    Shape batch(small_batch_ ? random_.Pick({0, 0, 0, 0, 0, 1})
                             : random_.Pick({0, 0, 0, 1, 1, 2, 3}));
    for (int64_t& size : batch) size = random_.Chance(0.01) ? 0 : random_.Between(1, 3);
    return batch;
  }

  // A shape that broadcasts with `shape`, and mostly to it.
  Shape Broadcastable(Shape shape) {
    const bool may_grow = Count(shape) < 2000;
    for (int64_t& size : shape) {
      if (random_.Chance(0.35)) size = size == 1 && may_grow && random_.Chance(0.3) ? 2 : 1;
    }
    if (random_.Chance(0.4)) {
      shape.erase(shape.begin(), shape.begin() + random_.Between(0, std::ssize(shape)));
    } else if (random_.Chance(0.1)) {
      shape.insert(shape.begin(), may_grow ? random_.Between(1, 2) : 1);
    }
    return shape;
  }

  // ---- Arguments and outputs ----

  Edge FirstInput() {
    small_batch_ = random_.Chance(0.4);
    oddness_ =
        small_batch_ ? random_.Pick({0.0, 0.0, 0.0, 0.15, 0.5}) : random_.Pick({0.0, 0.4, 1.0});
    in_place_ = random_.Chance(0.15);
    if (random_.Chance(small_batch_ ? 0.45 : 0.25)) form_ = RandomForm(random_, small_batch_);
    Shape shape = BatchShape();
    if (small_batch_) {
      shape.push_back(random_.Chance(0.55) ? random_.Between(1, 16)
                                           : random_.Between(17, 32 << random_.Between(0, 4)));
    } else if (!random_.Chance(0.1)) {
      shape.push_back(Size(1000 / std::max<int64_t>(Count(shape), 1)));
    }
    shape.push_back(Size(2 * kMaxElements / std::max<int64_t>(Count(shape), 1)));
    const Type type = small_batch_ ? random_.Pick({kF16, kBf16}) : AnyType();
    first_layout_ = RandomLayout(random_, shape, oddness_, in_place_);
    values_.push_back(
        case_.Add(type, shape, {.layout = first_layout_, .declared = Declared(shape)}));
    return values_.back();
  }

  Shape Declared(Shape shape) {
    for (int64_t& size : shape) size = random_.Chance(0.25) ? kAnySize : size;
    return shape;
  }

  void Place(const Shape& shape, Argument& argument) {
    argument.role = random_.Pick({Role::kInput, Role::kInput, Role::kStableInput,
                                  Role::kHostConstant, Role::kDeviceConstant});
    argument.layout = RandomLayout(random_, shape, oddness_, false);
    argument.declared = IsConstant(argument.role) ? shape : Declared(shape);
  }

  Edge NewArgument(Type type, const Shape& shape, double scale = 1, double density = 1) {
    Argument argument = {.scale = scale, .density = density};
    Place(shape, argument);
    return case_.Add(type, shape, argument);
  }

  // Whether a weight is to be [n, k], as quantised ones mostly are.
  bool Transposes() { return random_.Chance(form_ ? 0.8 : 0.5); }

  // Keeps a product with x near 1. Ranges add up linearly along k and values only as a random walk,
  // so where x is not known exactly, few terms of each sum are other than 0.
  Edge Weight(Edge x, const Shape& shape, int64_t k) {
    const Spread spread(case_[x]);
    const auto length = static_cast<double>(std::max<int64_t>(k, 1));
    const double terms = spread.radius > 0 ? std::min(length, 16.0) : length;
    const double typical =
        spread.magnitude > 0 ? spread.magnitude / static_cast<double>(Count(ShapeOf(x))) : 1;
    const Type type = IsFp8(TypeOf(x)) ? random_.Pick({kE4m3, kE4m3, kE5m2}) : TypeOf(x);
    const double deviation = 1.2 / std::sqrt(terms) / std::clamp(typical, 0.01, 1e3);
    if (!form_ || shape.size() < 2 || IsFp8(type) || IsInteger(type) || random_.Chance(0.05)) {
      return NewArgument(type, shape, deviation, terms / length);
    }
    const Form form = random_.Chance(0.9) ? *form_ : RandomForm(random_, small_batch_);
    const double density = std::min(4 * terms / length, 1.0);
    const Edge weight =
        AddQuantized(case_, form, {type, shape, shape.back() == k, deviation, density}, random_,
                     [&](const Shape& sizes, Argument& argument) { Place(sizes, argument); });
    if (Count(shape) <= kMaxElements && random_.Chance(0.15)) values_.push_back(weight);
    return weight;
  }

  // A bias or scale for a result of this shape.
  Edge Coefficients(Type type, const Shape& shape) {
    const bool per_column = !shape.empty() && random_.Chance(small_batch_ ? 0.85 : 0.55);
    return NewArgument(type, per_column ? Shape{shape.back()} : Broadcastable(shape));
  }

  // An earlier value of x's shape, or else a new input.
  Edge Peer(Edge x) {
    std::vector<Edge> peers = values_;
    std::erase_if(peers, [&](Edge other) { return ShapeOf(other) != ShapeOf(x); });
    const Edge peer = random_.Pick(peers);
    return peer != x || random_.Chance(0.1) ? peer : NewArgument(Usually(TypeOf(x)), ShapeOf(x));
  }

  void Output(Edge x) { case_.Output(x, RandomLayout(random_, ShapeOf(x), oddness_, true)); }

  // ---- Kernels ----

  Edge Apply(const std::string& name, const std::vector<Edge>& inputs, Attributes attributes = {}) {
    attributes.declares_shape = random_.Chance(0.3);
    const Edge first = case_.Apply(name, inputs, attributes);
    for (size_t i = 0; i < case_.nodes().back().results.size(); ++i) {
      values_.push_back({first.node, i});
    }
    return first;
  }

  std::vector<Edge> Shuffled(Edge a, Edge b) {
    return random_.Chance(0.7) ? std::vector{a, b} : std::vector{b, a};
  }

  // Only an integer may divide by 0, and only if the reference is sure whether it does.
  bool CanDivideBy(Edge x) const {
    return std::ranges::none_of(case_[x].elements, [&](Interval e) {
      return e.Contains(0) && (e.radius() > 0 || !IsInteger(TypeOf(x)));
    });
  }

  std::string Sum() { return random_.Chance(0.8) ? "byoblas.add" : "byoblas.subtract"; }

  Edge Binary(std::string name, Edge x, Edge y) {
    const std::vector<Edge> inputs = Shuffled(x, y);
    if (name == "byoblas.divide" && !CanDivideBy(inputs[1])) name = "byoblas.subtract";
    const Type type = Usually(TypeOf(x));
    return type == TypeOf(inputs[0]) ? Apply(name, inputs) : Apply(name, inputs, {.dtype = type});
  }

  Edge WithCoefficients(const std::string& name, Edge x) {
    return Binary(name, x, Coefficients(Usually(TypeOf(x)), ShapeOf(x)));
  }

  Edge Activation(Edge x) {
    const std::string name =
        random_.Pick({"relu", "gelu", "gelu", "gelu_tanh", "silu", "silu", "sigmoid", "tanh"});
    if (random_.Chance(0.9)) return Apply("byoblas." + name, {x});
    return Apply("byoblas." + name, {x}, {.dtype = Usually(TypeOf(x))});
  }

  Edge Scale(Edge x) {
    return Apply("byoblas.scale", {x}, {.factor = random_.Pick({-1.0, 0.125, 0.3, 2.0, -1.7})});
  }

  Edge AddScalar(Edge x, double addend) {
    return Apply("byoblas.add_scalar", {x}, {.dtype = Usually(TypeOf(x)), .addend = addend});
  }

  Edge Cast(Edge x, Type type) { return Apply("byoblas.cast", {x}, {.dtype = type}); }

  Edge Elementwise(Edge x) {
    // Now and then a chain is longer than one kernel is likely to take.
    for (int64_t i = random_.Pick({1, 1, 2, 2, 3, 5, random_.Chance(0.3) ? 24 : 4}); i > 0; --i) {
      const std::string name =
          random_.Pick({"byoblas.add", "byoblas.subtract", "byoblas.multiply", "byoblas.divide"});
      const int64_t kind = random_.Between(-2, 9);
      x = kind < -1  ? AddScalar(x, random_.Pick({1.0, -0.3, 2.5}))
          : kind < 0 ? Scale(x)
          : kind < 3 ? WithCoefficients(name, x)
          : kind < 6 ? Binary(name, x, Peer(x))
          : kind < 8 ? Activation(x)
                     : Cast(x, kind == 8 ? AnyType() : Usually(TypeOf(x)));
    }
    return x;
  }

  Edge Norm(Edge x) {
    const bool centred = random_.Chance(0.5);
    std::vector<Edge> inputs = {x};
    for (int i = 0; i < (centred ? 2 : 1) && random_.Chance(0.8); ++i) {
      inputs.push_back(NewArgument(Usually(TypeOf(x)), {ShapeOf(x).back()}));
    }
    if (inputs.size() > 1 && random_.Chance(0.3)) {
      inputs[1] = AddScalar(inputs[1], random_.Pick({1.0, 1.0, 1.0, 2.0}));
    }
    Attributes attributes;
    if (random_.Chance(0.1)) attributes.dtype = Usually(TypeOf(x));
    if (random_.Chance(0.5)) attributes.epsilon = random_.Pick({1e-6, 1e-3, 0.25});
    return Apply(centred ? "byoblas.layer_norm" : "byoblas.rms_norm", inputs, attributes);
  }

  Edge Reshape(Edge x) {
    const Shape& old = ShapeOf(x);
    int64_t rest = Count(old);
    if (rest == 0) return Apply("byoblas.reshape", {x}, {.new_shape = Shape(old.size(), 0)});
    const Edge like = random_.Pick(values_);
    if (Count(ShapeOf(like)) == rest && random_.Chance(0.3)) {
      Shape sizes = ShapeOf(like);
      for (int64_t& size : sizes) size = random_.Chance(0.7) ? 0 : size;
      return Apply("byoblas.reshape", {x, like}, {.new_shape = sizes});
    }
    Shape shape;
    if (!old.empty() && random_.Chance(0.6)) shape.push_back(old.back());
    rest /= Count(shape);
    for (int64_t i = random_.Between(0, 2); i > 0; --i) {
      const int64_t size = random_.Between(1, 4);
      if (rest % size != 0) continue;
      shape.insert(shape.begin(), size);
      rest /= size;
    }
    shape.insert(shape.begin(), random_.Chance(0.5) ? -1 : rest);
    for (size_t axis = 0; axis < std::min(old.size(), shape.size()); ++axis) {
      if (shape[axis] == old[axis] && random_.Chance(0.5)) shape[axis] = 0;
    }
    return Apply("byoblas.reshape", {x}, {.new_shape = shape});
  }

  Edge Split(Edge x) {
    const auto rank = std::ssize(ShapeOf(x));
    const int64_t axis = random_.Between(-rank, rank - 1);
    const int64_t size = ShapeOf(x)[(axis + rank) % rank];
    Attributes attributes = {.axis = static_cast<int>(axis)};
    if (random_.Chance(0.4)) {
      if (random_.Chance(0.8)) attributes.begin = random_.Between(-size - 1, size / 2);
      if (random_.Chance(0.5)) attributes.end = random_.Between(-size / 4, size + 1);
      return Apply("byoblas.slice", {x}, attributes);
    }
    const int64_t parts = random_.Between(2, 3);
    if (size % parts == 0 && random_.Chance(0.6)) {
      attributes.num_outputs = parts;
    } else {
      const int64_t cut = size > 1 ? random_.Between(1, size - 1) : 0;
      attributes.sizes = {size - cut, cut};
    }
    const Edge first = Apply("byoblas.split", {x}, attributes);
    return {first.node, size > 1 && random_.Chance(0.5) ? 1U : 0U};
  }

  // ---- Matmuls ----

  Type ProductType(Edge x) {
    if (TypeOf(x) == kI8) return Usually(random_.Pick({kI32, kI32, kF32}));
    return Usually(IsFp8(TypeOf(x)) ? random_.Pick({kF16, kBf16, kF32}) : TypeOf(x));
  }

  // How many columns a matrix may have that meets x along an axis of size k.
  int64_t Columns(Edge x, int64_t k, int64_t matrices = 1) {
    k = std::max<int64_t>(k, 1);
    const int64_t rows = std::max<int64_t>(Count(ShapeOf(x)) / k, 1);
    const int64_t limit =
        std::min({kMaxWeights / k, kMaxProducts / (rows * k), kMaxElements / rows}) / matrices;
    const int64_t residual = ShapeOf(values_.front()).back();
    return residual <= limit && random_.Chance(in_place_ ? 0.8 : 0.25) ? residual : Size(limit);
  }

  // The other operand for x, whose axis of size k is its last if `k_is_last`.
  Edge Matrix(Edge x, int64_t k, bool k_is_last) {
    const Shape& own = ShapeOf(x);
    Shape shape;
    if (random_.Chance(small_batch_ ? 0.04 : 0.45)) {
      shape = own.size() > 2 ? Broadcastable({own.begin(), own.end() - 2}) : BatchShape();
    }
    const int64_t n = Columns(x, k, std::max<int64_t>(Count(shape), 1));
    shape.insert(shape.end(), {k_is_last ? n : k, k_is_last ? k : n});
    return Weight(x, shape, k);
  }

  Edge Matmul(Edge a, Edge b, Attributes attributes) {
    const Type type = ProductType(a);
    if (type != (TypeOf(a) == kI8 ? kI32 : TypeOf(a)) || random_.Chance(0.2)) {
      (random_.Chance(0.5) ? attributes.dtype : attributes.out_dtype) = type;
    }
    return Apply("byoblas.matmul", {a, b}, attributes);
  }

  // Mostly x times a matrix; sometimes x is on the right, is transposed, or meets a vector.
  Edge Product(Edge x) {
    const Shape& shape = ShapeOf(x);
    const bool on_left = random_.Chance(small_batch_ ? 0.97 : 0.8);
    const bool transposed = shape.size() > 1 && random_.Chance(small_batch_ ? 0.02 : 0.25);
    const int64_t k = shape.size() > 1 && transposed == on_left ? shape.end()[-2] : shape.back();
    const bool vector = random_.Chance(small_batch_ ? 0.02 : 0.1);
    const bool other_transposed = !vector && Transposes();
    const Edge other = vector ? Weight(x, {k}, k) : Matrix(x, k, other_transposed == on_left);
    if (on_left)
      return Matmul(x, other, {.transpose_a = transposed, .transpose_b = other_transposed});
    return Matmul(other, x, {.transpose_a = other_transposed, .transpose_b = transposed});
  }

  Edge CublasPattern(Edge x) {
    const std::string tail = random_.Pick({"", "_bias", "_bias", "_bias_relu", "_bias_gelu",
                                           "_bias_gelu", "_dequantize", "_multiply"});
    const bool scaled = tail == "_dequantize" || tail == "_multiply";
    const bool transposed = scaled || Transposes();
    const std::string name = (transposed ? "cublas.matmul_transposed" : "cublas.matmul") + tail;
    const Type result = ProductType(x);
    Attributes attributes = {.dtype = result};
    const Shape& shape = ShapeOf(x);
    if (tail.empty() && transposed && shape.size() > 1 &&
        Count(shape) * shape.end()[-2] < kMaxElements && random_.Chance(0.3)) {
      return Apply(name, {x}, attributes);
    }

    std::vector<Edge> inputs = {x, Matrix(x, shape.back(), transposed)};
    const Shape& b = ShapeOf(inputs[1]);
    Shape tile = {b.end()[transposed ? -2 : -1]};
    if (shape.size() > 1) tile.insert(tile.begin(), shape.end()[-2]);
    // Axes beyond the tile's would have to fit the batch axes too.
    const bool batched = b.size() > 2 || shape.size() > 2;
    const auto coefficients = [&](Type type) {
      Shape sizes = random_.Chance(0.6) ? Shape{tile.back()} : Broadcastable(tile);
      if (sizes.size() > tile.size() && batched) sizes[0] = 1;
      return NewArgument(type, sizes);
    };
    if (tail.starts_with("_bias")) inputs.push_back(coefficients(Usually(result)));
    if (tail == "_dequantize") {
      attributes.dq_scale = random_.Pick({1.0, 0.25, 0.347900390625});
      if (TypeOf(x) == kI8) attributes.out_dtype = kI32;
    }
    if (tail == "_multiply") {
      inputs.push_back(random_.Chance(0.5) ? NewArgument(kF32, {1}) : coefficients(kF32));
      inputs.push_back(random_.Chance(0.5) ? NewArgument(kF32, {1}) : coefficients(Usually(kF32)));
    }
    return Apply(name, inputs, attributes);
  }

  Edge Linear(Edge x) {
    if (random_.Chance(0.35)) {
      x = CublasPattern(x);
    } else {
      x = Product(x);
      while (random_.Chance(0.25)) {
        x = random_.Chance(0.35) ? Scale(x) : WithCoefficients("byoblas.multiply", x);
      }
      if (random_.Chance(0.05)) x = WithCoefficients("byoblas.divide", x);
      if (random_.Chance(0.5)) x = WithCoefficients(Sum(), x);
      if (random_.Chance(0.5)) x = Activation(x);
    }
    if (!random_.Chance(0.3)) return x;
    const std::string sum = Sum();
    return Binary(sum, x, Peer(x));
  }

  // act(x·Wg) * (x·Wu), from two weights or from the halves of one.
  Edge Gated(Edge x) {
    const int64_t k = ShapeOf(x).back();
    const int64_t n = Columns(x, k, 2);
    const bool transposed = Transposes();
    const bool biased = random_.Chance(0.35);
    const Attributes attributes = {.dtype = ProductType(x), .transpose_b = transposed};
    const auto project = [&](int64_t columns) {
      const Edge weight = Weight(x, transposed ? Shape{columns, k} : Shape{k, columns}, k);
      const Edge y = Apply("byoblas.matmul", {x, weight}, attributes);
      return biased ? Apply("byoblas.add", {y, NewArgument(TypeOf(y), {columns})}) : y;
    };
    std::vector<Edge> halves;
    if (random_.Chance(0.5)) {
      halves = {project(n), project(n)};
    } else {
      const Edge first = Apply("byoblas.split", {project(2 * n)}, {.num_outputs = 2});
      halves = {first, {first.node, 1}};
    }
    halves = Shuffled(halves[0], halves[1]);
    x = Binary("byoblas.multiply", Activation(halves[0]), halves[1]);
    return random_.Chance(0.15) ? Binary("byoblas.add", x, Peer(x)) : x;
  }

  // Several products of x, from weights of their own or from the parts of one. All but the last are
  // outputs, as attention's Q and K would be.
  Edge Siblings(Edge x) {
    const int64_t count = random_.Between(2, 4);
    std::vector<Edge> parts;
    if (random_.Chance(0.6)) {
      while (std::ssize(parts) < count) parts.push_back(Linear(x));
    } else {
      const int64_t k = ShapeOf(x).back();
      const bool transposed = Transposes();
      const int64_t n = count * Columns(x, k, count);
      const Edge weight = Weight(x, transposed ? Shape{n, k} : Shape{k, n}, k);
      Edge y = Matmul(x, weight, {.transpose_b = transposed});
      if (random_.Chance(0.5)) y = WithCoefficients("byoblas.add", y);
      const Edge first = Apply("byoblas.split", {y}, {.num_outputs = count});
      for (size_t i = 0; std::cmp_less(i, count); ++i) parts.push_back({first.node, i});
    }
    for (size_t i = 0; i + 1 < parts.size(); ++i) Output(parts[i]);
    return parts.back();
  }

  // Layers that pose the same steps on different tensors.
  Edge Repeated(Edge x) {
    const Shape square = {ShapeOf(x).back(), ShapeOf(x).back()};
    const std::string activation = random_.Pick({"byoblas.relu", "byoblas.gelu"});
    for (int layer = 0; layer < 4; ++layer) {
      const Edge weight =
          case_.Add(TypeOf(x), square, {.scale = 0.5, .density = 4.0 / (4 + square[0])});
      x = Apply(activation, {Apply("byoblas.matmul", {x, weight})});
    }
    return x;
  }

  Edge Grow(Edge x) {
    if (ShapeOf(x).empty()) return random_.Chance(0.5) ? Reshape(x) : Elementwise(x);
    const double kind = random_.Fraction();
    if (kind < (small_batch_ ? 0.85 : 0.62)) {
      if (random_.Chance(small_batch_ ? 0.35 : 0.12)) x = Norm(x);
      if (TypeOf(x) == kI32) x = Cast(x, random_.Pick({kI8, kF32, kF64}));
      if (random_.Chance(0.1)) return Siblings(x);
      const bool can_repeat = ShapeOf(x).back() * Count(ShapeOf(x)) <= kMaxProducts / 4 &&
                              ShapeOf(x).back() <= 256 && TypeOf(x) != kI8 && !IsFp8(TypeOf(x));
      if (can_repeat && random_.Chance(0.05)) return Repeated(x);
      return random_.Chance(small_batch_ ? 0.3 : 0.15) ? Gated(x) : Linear(x);
    }
    const int64_t other = random_.Between(0, 5);
    return other == 0 ? Norm(x) : other == 1 ? Reshape(x) : other == 2 ? Split(x) : Elementwise(x);
  }

  Random& random_;
  Case case_;
  bool small_batch_ =
      false;               // Up to 512 rows of f16 or bf16 against large weights, as in inference.
  bool in_place_ = false;  // If the shapes allow, the result is added into the first input.
  double oddness_ = 0;
  std::optional<Form> form_;  // Of most weights, if they are quantised.
  Layout first_layout_;
  std::vector<Edge> values_;  // The first input and every kernel's results.
};

}  // namespace

Case RandomCase(uint64_t seed) {
  Random random(seed);
  for (;;) {
    Case c = Generator(random).Draw();
    if (IsTelling(c)) return c;
  }
}

}  // namespace byoblas::conformance
