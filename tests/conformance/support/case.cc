#include "tests/conformance/support/case.h"

#include <array>
#include <numbers>
#include <sstream>
#include <utility>

#include "tests/conformance/support/device.h"

namespace byoblas::conformance {
namespace {

// The elements along an axis of stride 0 are one element.
void RepeatAlongExpandedAxes(const Shape& strides, Array& x) {
  Shape distinct = x.shape;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] == 0) distinct[axis] = 1;
  }
  if (distinct == x.shape) return;
  const std::vector<Interval> drawn = std::exchange(x.elements, {});
  for (const int64_t i : BroadcastOffsets(distinct, x.shape)) x.elements.push_back(drawn[i]);
}

std::ostream& operator<<(std::ostream& out, Edge edge) {
  out << '%' << edge.node;
  return edge.output == 0 ? out : out << '.' << edge.output;
}

std::ostream& operator<<(std::ostream& out, const Layout& layout) {
  if (!layout.strides.empty()) out << " strides" << ToString(layout.strides);
  if (layout.anchor) out << " at " << *layout.anchor;
  if (layout.shift != 0) out << " +" << layout.shift;
  return layout.byte_offset ? out << " byte_offset" : out;
}

std::ostream& operator<<(std::ostream& out, const Node& node) {
  if (node.argument) {
    constexpr std::array kRoles = {"input", "stable", "host const", "device const"};
    out << kRoles[static_cast<size_t>(node.argument->role)];
  } else {
    out << node.name.substr(node.name.starts_with("byoblas.") ? node.name.find('.') + 1 : 0);
    for (const Edge input : node.inputs) out << ' ' << input;
    if (node.attributes.transpose_a) out << " transpose_a";
    if (node.attributes.transpose_b) out << " transpose_b";
    if (node.attributes.format)
      out << ' ' << *node.attributes.format << ToString(node.attributes.block.value_or(Shape()));
  }
  out << ' ' << NameOf(node.results[0].type);
  for (const Array& result : node.results) out << ToString(result.shape);
  return node.argument ? out << node.argument->layout : out;
}

}  // namespace

Case::Case(uint64_t seed, bool fast_math)
    : random_(seed), allowances_{.fast_math = fast_math, .gpu = OnGpu()} {}

double Case::Draw(Type type, const Argument& argument) {
  if (argument.density < 1 && !random_.Chance(argument.density)) return 0;
  if (IsInteger(type)) return static_cast<double>(random_.Between(INT8_MIN, INT8_MAX));
  return (2 * random_.Fraction() - 1) * std::numbers::sqrt3 * argument.scale;
}

Edge Case::Add(Type type, const Shape& shape, Argument argument) {
  Array x = {type, shape, std::vector<Interval>(Count(shape))};
  const std::vector<double> given = std::exchange(argument.values, {});
  for (size_t i = 0; i < x.elements.size(); ++i) {
    const double value =
        Round(type, given.empty() ? Draw(type, argument) : given[i % given.size()]);
    x.elements[i] = {value, value};
  }
  RepeatAlongExpandedAxes(argument.layout.strides, x);
  const Edge edge = {nodes_.size(), 0};
  nodes_.push_back({.name = "arg" + std::to_string(edge.node), .argument = std::move(argument)});
  nodes_.back().results.push_back(std::move(x));
  return edge;
}

Edge Case::Apply(const std::string& name, const std::vector<Edge>& inputs,
                 const Attributes& attributes) {
  std::vector<const Array*> operands;
  operands.reserve(inputs.size());
  for (const Edge input : inputs) operands.push_back(&(*this)[input]);
  nodes_.push_back({.name = name,
                    .inputs = inputs,
                    .attributes = attributes,
                    .results = Evaluate(name, operands, attributes, allowances_)});
  return {nodes_.size() - 1, 0};
}

std::string Case::Listing() const {
  std::ostringstream out;
  for (size_t i = 0; i < nodes_.size(); ++i) out << ' ' << Edge{i, 0} << '=' << nodes_[i] << '\n';
  for (const Head& head : heads_) out << " output " << head.edge << head.layout << '\n';
  if (fast_math()) out << " fast_math\n";
  return out.str();
}

}  // namespace byoblas::conformance
