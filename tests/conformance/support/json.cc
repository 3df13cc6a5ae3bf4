#include "tests/conformance/support/json.h"

#include <algorithm>
#include <iomanip>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

namespace byoblas::conformance {
namespace {

using Json = nlohmann::json;

Json ToJson(Edge edge) { return Json::array({edge.node, edge.output}); }

Json ArgumentToJson(const Node& node, const Argument& argument) {
  const Array& x = node.results[0];
  return {{"op", IsConstant(argument.role) ? "const" : "input"},
          {"name", node.name},
          {"attrs",
           {{"shape", Json::array({argument.declared.value_or(x.shape)})},
            {"dtype", Json::array({NameOf(x.type)})}}}};
}

Json KernelToJson(const Node& node) {
  const Attributes& given = node.attributes;
  Json attrs = Json::object();
  for (const Array& result : node.results) {
    if (given.dtype) attrs["dtype"].push_back(NameOf(result.type));
    if (given.declares_shape) attrs["shape"].push_back(result.shape);
  }
  if (given.out_dtype) attrs["out_dtype"] = NameOf(*given.out_dtype);
  if (given.transpose_a) attrs["transpose_a"] = true;
  if (given.transpose_b) attrs["transpose_b"] = true;
  if (given.epsilon) attrs["epsilon"] = *given.epsilon;
  if (given.dq_scale) attrs["dq_scale"] = *given.dq_scale;
  if (given.factor) attrs["factor"] = *given.factor;
  if (given.addend) attrs["addend"] = *given.addend;
  if (given.begin) attrs["begin"] = *given.begin;
  if (given.end) attrs["end"] = *given.end;
  if (given.new_shape) attrs["new_shape"] = *given.new_shape;
  if (given.axis) attrs["axis"] = *given.axis;
  if (given.sizes) attrs["sizes"] = *given.sizes;
  if (given.num_outputs) attrs["num_outputs"] = *given.num_outputs;
  if (given.format) attrs["format"] = *given.format;
  if (given.block) attrs["block"] = *given.block;
  if (given.size) attrs["size"] = *given.size;
  if (given.zero_point) attrs["zero_point"] = *given.zero_point;
  Json inputs = Json::array();
  for (const Edge input : node.inputs) inputs.push_back(ToJson(input));
  return {{"op", "kernel"}, {"name", node.name}, {"inputs", inputs}, {"attrs", attrs}};
}

std::vector<Edge> EdgesOf(const Json& list) {
  std::vector<Edge> edges;
  for (const Json& edge : list) edges.push_back({edge[0].get<size_t>(), edge[1].get<size_t>()});
  return edges;
}

Json OldAttribute(const std::string& key, const Json& value) {
  if (key == "num_inputs" || key == "num_outputs") return value.dump();
  if (value.is_array()) return Json::array({value});
  std::ostringstream text;
  if (value.is_string()) {
    text << value.get<std::string>();
  } else {
    text << std::setprecision(12) << value.get<double>();
  }
  return Json::array({Json::array({text.str()})});
}

}  // namespace

std::string ToJson(const Case& c) {
  Json graph;
  for (const Node& node : c.nodes()) {
    graph["nodes"].push_back(node.argument ? ArgumentToJson(node, *node.argument)
                                           : KernelToJson(node));
  }
  for (const Head& head : c.heads()) graph["heads"].push_back(ToJson(head.edge));
  return graph.dump();
}

Case FromTvmJson(std::string_view text, Role constants,
                 const std::function<Array(const std::string&)>& values) {
  const Json graph = Json::parse(text);
  Case c;
  for (const Json& node : graph.at("nodes")) {
    const auto name = node.at("name").get<std::string>();
    if (node.at("op") == "kernel") {
      const Json& attrs = node.at("attrs");
      c.Apply(name, EdgesOf(node.at("inputs")),
              {.dtype = TypeNamed(attrs.at("dtype")[0].get<std::string>()),
               .dq_scale = attrs.value("dq_scale", 1.0)});
      continue;
    }
    const Array x = values(name);
    Argument argument = {.role = node.at("op") == "const" ? constants : Role::kInput};
    for (const Interval element : x.elements) argument.values.push_back(element.low);
    c.Add(x.type, x.shape, argument);
  }
  for (const Edge head : EdgesOf(graph.at("heads"))) c.Output(head);
  return c;
}

std::string ToOldDialect(std::string_view text) {
  Json graph = Json::parse(text);
  for (Json& node : graph.at("nodes")) {
    for (const auto& item : node.at("attrs").items()) {
      item.value() = OldAttribute(item.key(), item.value());
    }
  }
  return graph.dump(2);
}

std::string SortKeys(std::string_view text) { return Json::parse(text).dump(1, '\t'); }

Plan::Plan(std::string_view report) {
  const Json plan = Json::parse(report);
  arena_bytes = plan.at("arena_bytes").get<int64_t>();
  for (const Json& step : plan.at("steps")) {
    steps.push_back({.op = step.at("operator").get<std::string>(),
                     .summary = step.at("summary").get<std::string>(),
                     .implementation = step.at("implementation").get<std::string>(),
                     .reason = step.at("reason").get<std::string>(),
                     .nodes = step.at("nodes").get<std::vector<size_t>>(),
                     .once = step.at("once").get<bool>()});
  }
}

std::vector<Step> Plan::PerCall() const {
  std::vector<Step> per_call;
  std::ranges::remove_copy_if(steps, std::back_inserter(per_call), &Step::once);
  return per_call;
}

std::string Plan::Listing() const {
  std::string text;
  for (const Step& step : steps) {
    text += (step.once ? " once: " : " step: ") + step.summary + " | " + step.implementation + '\n';
  }
  return text;
}

int64_t NumberAt(std::string_view report, const std::string& pointer) {
  return Json::parse(report).at(Json::json_pointer(pointer)).get<int64_t>();
}

}  // namespace byoblas::conformance
