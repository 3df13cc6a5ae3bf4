// Writes the graphs of docs/graph-format.md. Needs no library; loading the graph is what checks it.
#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "byoblas/types.hpp"

namespace byoblas {

// One output of one node of the builder that returned it.
class Value {
 public:
  Value() = default;

 private:
  friend class Builder;
  Value(size_t node, size_t output) : node_(node), output_(output) {}

  size_t node_ = 0;
  size_t output_ = 0;
};

struct InputOptions {
  bool stable = false;  // The promise of byoblas_graph_mark_stable, saved with the graph.
};

struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  std::optional<DLDataType> out_dtype = std::nullopt;
};

struct NormOptions {
  std::optional<Value> weight = std::nullopt;
  std::optional<Value> bias = std::nullopt;  // Only for LayerNorm, and only with a weight.
  double epsilon = 1e-5;
};

struct DequantizeOptions {
  std::string format = {};  // "uint4", "int4", "uint8", "int8", "e2m1", "e4m3" or "e5m2".
  Shape block = {};         // The rows and columns that share a scale; -1 for all of them.
  std::optional<Value> zero = std::nullopt;
  double zero_point = 0;
  int axis = -1;                                   // Along which codes fill a word.
  std::optional<int64_t> size = std::nullopt;      // The codes along it, if fewer than fit.
  std::optional<DLDataType> dtype = std::nullopt;  // By default, the scale's.
};

struct LaunchOptions {
  Shape block = {};
  std::optional<Shape> grid = std::nullopt;  // By default, one block for each row of the output.
  size_t shared_bytes = 0;
  size_t like = 0;  // The input whose shape, and by default whose type, the output has.
  std::optional<DLDataType> dtype = std::nullopt;
};

//   Builder b("dense");
//   const Value x = b.Input("x", kFloat16, {kAnySize, 768});
//   const Value w = b.Constant("w", kFloat16, {3072, 768});
//   const Graph graph(b.Build({b.Gelu(b.Matmul(x, w, {.transpose_b = true}))}));
class Builder {
 public:
  explicit Builder(std::string name = "graph") : name_(std::move(name)) {}

  // Inputs, and constants, are passed in the order of these calls. C++ leaves the order of function
  // arguments open, so give each a statement of its own.
  Value Input(std::string_view name, DLDataType dtype, const Shape& shape,
              const InputOptions& options = {}) {
    Members attributes;
    if (options.stable) attributes.emplace_back("stable", "true");
    return Argument("input", name, dtype, shape, std::move(attributes));
  }
  Value Constant(std::string_view name, DLDataType dtype, const Shape& shape) {
    return Argument("const", name, dtype, shape);
  }

  Value Matmul(Value a, Value b, const MatmulOptions& options = {}) {
    Members attributes;
    if (options.transpose_a) attributes.emplace_back("transpose_a", "true");
    if (options.transpose_b) attributes.emplace_back("transpose_b", "true");
    if (options.out_dtype) attributes.emplace_back("out_dtype", Type(*options.out_dtype));
    return Kernel("byoblas.matmul", {a, b}, attributes);
  }

  // The values of a quantised weight, for the right-hand side of a matmul.
  Value Dequantize(Value codes, Value scale, const DequantizeOptions& options) {
    std::vector<Value> inputs = {codes, scale};
    if (options.zero) inputs.push_back(*options.zero);
    Members attributes = {{"format", Quote(options.format)},
                          {"block", Sizes(options.block)},
                          {"zero_point", Number(options.zero_point)},
                          {"axis", Number(options.axis)}};
    if (options.size) attributes.emplace_back("size", Number(*options.size));
    if (options.dtype) attributes.emplace_back("dtype", '[' + Type(*options.dtype) + ']');
    return Kernel("byoblas.dequantize", inputs, attributes);
  }

  Value Add(Value a, Value b) { return Kernel("byoblas.add", {a, b}); }
  Value Subtract(Value a, Value b) { return Kernel("byoblas.subtract", {a, b}); }
  Value Multiply(Value a, Value b) { return Kernel("byoblas.multiply", {a, b}); }
  Value Divide(Value a, Value b) { return Kernel("byoblas.divide", {a, b}); }
  Value Scale(Value x, double factor) {
    return Kernel("byoblas.scale", {x}, {{"factor", Number(factor)}});
  }
  Value AddScalar(Value x, double addend) {
    return Kernel("byoblas.add_scalar", {x}, {{"addend", Number(addend)}});
  }
  Value Relu(Value x) { return Kernel("byoblas.relu", {x}); }
  Value Gelu(Value x) { return Kernel("byoblas.gelu", {x}); }
  Value GeluTanh(Value x) { return Kernel("byoblas.gelu_tanh", {x}); }
  Value Silu(Value x) { return Kernel("byoblas.silu", {x}); }
  Value Sigmoid(Value x) { return Kernel("byoblas.sigmoid", {x}); }
  Value Tanh(Value x) { return Kernel("byoblas.tanh", {x}); }
  Value Cast(Value x, DLDataType dtype) { return Operator("byoblas.cast", {x}, dtype); }

  Value RmsNorm(Value x, const NormOptions& options = {}) {
    return Norm("byoblas.rms_norm", x, options);
  }
  Value LayerNorm(Value x, const NormOptions& options = {}) {
    return Norm("byoblas.layer_norm", x, options);
  }

  // One size may be -1, to be inferred; 0 copies the input's size on that axis.
  Value Reshape(Value x, const Shape& shape) {
    return Kernel("byoblas.reshape", {x}, {{"new_shape", Sizes(shape)}});
  }

  // Each 0 copies the size that `like` has on that axis, and no size may be -1.
  Value Reshape(Value x, const Shape& shape, Value like) {
    return Kernel("byoblas.reshape", {x, like}, {{"new_shape", Sizes(shape)}});
  }

  // As Python's `begin:end` along the axis.
  Value Slice(Value x, int64_t begin, std::optional<int64_t> end = std::nullopt, int axis = -1) {
    Members attributes = {{"axis", Number(axis)}, {"begin", Number(begin)}};
    if (end) attributes.emplace_back("end", Number(*end));
    return Kernel("byoblas.slice", {x}, attributes);
  }

  std::vector<Value> Split(Value x, const Shape& sizes, int axis = -1) {
    return Parts(x, axis, {"sizes", Sizes(sizes)}, sizes.size());
  }
  std::vector<Value> SplitEvenly(Value x, size_t parts, int axis = -1) {
    return Parts(x, axis, {"num_outputs", Number(parts)}, parts);
  }

  // A kernel of your own, from the image that Graph::SetImage is given.
  Value Launch(std::string_view kernel, const std::vector<Value>& inputs,
               const LaunchOptions& options) {
    Members attributes = {{"kernel", Quote(kernel)},
                          {"block", Sizes(options.block)},
                          {"shared_bytes", Number(options.shared_bytes)},
                          {"like", Number(options.like)}};
    if (options.grid) attributes.emplace_back("grid", Sizes(*options.grid));
    if (options.dtype) attributes.emplace_back("dtype", '[' + Type(*options.dtype) + ']');
    return Kernel("byoblas.launch", inputs, attributes);
  }

  // The sum of every rank's x; and those tensors joined along `axis`, in the order of the ranks.
  Value AllReduce(Value x) { return Kernel("byoblas.all_reduce", {x}); }
  Value AllGather(Value x, int world_size, int axis = -1) {
    return Kernel("byoblas.all_gather", {x},
                  {{"world_size", Number(world_size)}, {"axis", Number(axis)}});
  }

  // An operator without attributes, by its full name, such as "cublas.matmul_bias_relu".
  Value Operator(std::string_view name, const std::vector<Value>& inputs, DLDataType dtype) {
    return Kernel(name, inputs, {{"dtype", '[' + Type(dtype) + ']'}});
  }

  // The graph's JSON.
  [[nodiscard]] std::string Build(const std::vector<Value>& outputs) const {
    return Object({{"symbol", Quote(name_)},
                   {"nodes", Array(nodes_, [](const std::string& node) { return "\n " + node; })},
                   {"heads", Array(outputs, Edge)}});
  }

 private:
  using Member = std::pair<std::string_view, std::string>;  // A key, and its value as JSON.
  using Members = std::vector<Member>;

  Value Node(const Members& members) {
    nodes_.push_back(Object(members));
    return {nodes_.size() - 1, 0};
  }

  Value Argument(std::string_view op, std::string_view name, DLDataType dtype, const Shape& shape,
                 Members attributes = {}) {
    attributes.emplace_back("shape", '[' + Sizes(shape) + ']');
    attributes.emplace_back("dtype", '[' + Type(dtype) + ']');
    return Node({{"op", Quote(op)}, {"name", Quote(name)}, {"attrs", Object(attributes)}});
  }

  Value Kernel(std::string_view name, const std::vector<Value>& inputs,
               const Members& attributes = {}) {
    return Node({{"op", Quote("kernel")},
                 {"name", Quote(name)},
                 {"inputs", Array(inputs, Edge)},
                 {"attrs", Object(attributes)}});
  }

  Value Norm(std::string_view name, Value x, const NormOptions& options) {
    // Inputs go by position, so a bias alone would be taken for the weight.
    if (options.bias && !options.weight) {
      throw std::invalid_argument(std::string(name) + " was given a bias but no weight");
    }
    std::vector<Value> inputs = {x};
    if (options.weight) inputs.push_back(*options.weight);
    if (options.bias) inputs.push_back(*options.bias);
    return Kernel(name, inputs, {{"epsilon", Number(options.epsilon)}});
  }

  std::vector<Value> Parts(Value x, int axis, const Member& how, size_t count) {
    const size_t node = Kernel("byoblas.split", {x}, {{"axis", Number(axis)}, how}).node_;
    std::vector<Value> parts(count);
    for (size_t i = 0; i < count; ++i) parts[i] = {node, i};
    return parts;
  }

  static std::string Quote(std::string_view text) {
    constexpr std::string_view kHex = "0123456789abcdef";
    std::string json = "\"";
    for (const char c : text) {
      const auto byte = static_cast<unsigned char>(c);
      if (byte < 0x20 || c == '"' || c == '\\') {
        json += {'\\', 'u', '0', '0', kHex[byte / 16], kHex[byte % 16]};
      } else {
        json += c;
      }
    }
    return json + '"';
  }

  // Exact, and the same in every locale.
  template <typename T>
  static std::string Number(T value) {
    std::array<char, 32> text{};
    return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
  }

  template <typename Item, typename Write>
  static std::string Join(const std::vector<Item>& items, Write write) {
    std::string json;
    for (const Item& item : items) json.append(json.empty() ? "" : ", ").append(write(item));
    return json;
  }

  template <typename Item, typename Write>
  static std::string Array(const std::vector<Item>& items, Write write) {
    return '[' + Join(items, write) + ']';
  }

  static std::string Object(const Members& members) {
    const auto write = [](const Member& m) { return Quote(m.first) + ": " + m.second; };
    return '{' + Join(members, write) + '}';
  }

  static std::string Type(DLDataType dtype) { return Quote(TypeName(dtype)); }
  static std::string Sizes(const Shape& shape) { return Array(shape, Number<int64_t>); }
  static std::string Edge(Value v) {
    return '[' + Number(v.node_) + ", " + Number(v.output_) + ']';
  }

  std::string name_;
  std::vector<std::string> nodes_;
};

}  // namespace byoblas
