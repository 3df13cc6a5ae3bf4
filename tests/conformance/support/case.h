// A graph together with one call of it: the arguments, how they lie in memory, and the values that
// the reference allows for every node.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "tests/conformance/support/random.h"
#include "tests/conformance/support/reference.h"

namespace byoblas::conformance {

struct Edge {
  size_t node = 0;
  size_t output = 0;

  bool operator==(const Edge&) const = default;
};

struct Layout {
  Shape strides;             // Null strides if empty.
  int64_t shift = 0;         // Elements from a 256-byte boundary to the first element.
  bool byte_offset = false;  // The tensor's `data` is aligned, and `byte_offset` does the rest.
  // Counts `shift` from the first element of an earlier tensor instead, and so shares its memory.
  std::optional<Edge> anchor;
};

enum class Role : uint8_t { kInput, kStableInput, kHostConstant, kDeviceConstant };

[[nodiscard]] constexpr bool IsConstant(Role role) { return role >= Role::kHostConstant; }

struct Argument {
  Layout layout;
  Role role = Role::kInput;
  std::vector<double> values;     // Row-major, and repeated as often as needed. Random if empty.
  double scale = 1;               // The deviation of random floats. Integers span about a byte.
  double density = 1;             // The share of random values that are not 0.
  std::optional<Shape> declared;  // The shape in the JSON, if some sizes are left open.
};

struct Node {
  std::string name;
  std::optional<Argument> argument;  // For inputs and constants.
  std::vector<Edge> inputs;
  Attributes attributes;
  std::vector<Array> results;
};

struct Head {
  Edge edge;
  Layout layout;
};

class Case {
 public:
  explicit Case(uint64_t seed = 0, bool fast_math = false);

  // Adds an input or a constant.
  Edge Add(Type type, const Shape& shape, Argument argument = {});
  // Adds a kernel and evaluates it. Returns its first result.
  Edge Apply(const std::string& name, const std::vector<Edge>& inputs,
             const Attributes& attributes = {});
  void Output(Edge edge, const Layout& layout = {}) { heads_.push_back({edge, layout}); }

  // The reference stays valid as nodes are added.
  const Array& operator[](Edge edge) const { return nodes_[edge.node].results[edge.output]; }
  [[nodiscard]] const std::deque<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<Head>& heads() const { return heads_; }
  [[nodiscard]] bool fast_math() const { return allowances_.fast_math; }

  // A line for each node and head, short enough for many failures to fit on a page.
  [[nodiscard]] std::string Listing() const;

 private:
  double Draw(Type type, const Argument& argument);

  Random random_;
  Allowances allowances_;
  std::deque<Node> nodes_;
  std::vector<Head> heads_;
};

}  // namespace byoblas::conformance
