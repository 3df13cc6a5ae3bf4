// libFuzzer's entry points; FUZZ_TARGET names the target. Changes to single bytes rarely leave a
// graph valid or a length right, so half of the mutations know the format.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <random>
#include <string>
#include <vector>

#include "tests/fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace byoblas::fuzz {
namespace {

using nlohmann::json;

const Target& ChosenTarget() {
  static const Target& target = *std::ranges::find(kTargets, getenv("FUZZ_TARGET"), &Target::name);
  return target;
}

std::string MutateBytes(std::string bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::string Mutate(std::string_view target, const std::string& bytes) {
    try {
      if (Below(2) == 0) return MutateBytes(bytes);
      if (target == "graph") return MutateGraph(bytes);
      if (target == "tuning") return MutateJson(bytes);
      if (target == "module") return MutateFramed(bytes, 8 + LengthAt(bytes, 0, 8), 8, true);
      if (target == "npy") return MutateFramed(bytes, 8, bytes.at(6) == 1 ? 2 : 4, false);
      return MutateFramed(bytes, 0, 8, true);
    } catch (const std::exception&) {
      return MutateBytes(bytes);  // The input has no structure left.
    }
  }

 private:
  size_t Below(size_t count) { return random_() % std::max<size_t>(count, 1); }
  json OneOf(const json& list) { return list.at(Below(list.size())); }

  static uint64_t LengthAt(const std::string& bytes, size_t offset, size_t width) {
    uint64_t length = 0;
    bytes.copy(reinterpret_cast<char*>(&length), width, offset);
    return length;
  }

  // Changes the text behind the length at `offset`, and keeps the length right.
  std::string MutateFramed(std::string bytes, size_t offset, size_t width, bool is_json) {
    const std::string old = bytes.substr(offset + width, LengthAt(bytes, offset, width));
    const std::string text = is_json && Below(2) == 0 ? MutateJson(old) : MutateBytes(old);
    const uint64_t length = text.size();
    return bytes.replace(offset, width + old.size(),
                         std::string(reinterpret_cast<const char*>(&length), width) + text);
  }

  json Number() {
    static const json edges = {-1,         -2,        0,         64,        1LL << 16, 1LL << 24,
                               0x7fffffff, 1LL << 31, 1LL << 32, 1LL << 47, 1LL << 48, 1LL << 53,
                               INT64_MAX,  INT64_MIN, 0.5,       1e300};
    return Below(3) == 0 ? OneOf(edges) : json(Below(9));
  }

  json Type() {
    static const json types = {"float64",       "float32",     "float16",       "bfloat16",
                               "float8_e4m3fn", "float8_e5m2", "int8",          "int32",
                               "uint8",         "uint32",      "float8_e8m0fnu"};
    return OneOf(types);
  }

  json Sizes() {
    json sizes = json::array();
    for (size_t rank = Below(Below(16) == 0 ? 34 : 5); rank > 0; --rank) sizes.push_back(Number());
    return sizes;
  }

  json& AnyPart(json& whole) {
    if (!whole.is_structured() || whole.empty() || Below(8) == 0) return whole;
    return AnyPart(*std::next(whole.begin(), static_cast<ptrdiff_t>(Below(whole.size()))));
  }

  void Change(json& root) {
    json& part = AnyPart(root);
    if (Below(8) == 0) {
      part = json(AnyPart(root));
    } else if (part.is_structured() && !part.empty() && Below(2) == 0) {
      part.erase(std::next(part.begin(), static_cast<ptrdiff_t>(Below(part.size()))));
    } else if (part.is_array()) {
      part.push_back(part.empty() ? Number() : OneOf(part));
    } else {
      part = part.is_string() && Below(2) == 0 ? Type() : Number();
    }
  }

  std::string MutateJson(const std::string& text) {
    json root = json::parse(text);
    Change(root);
    return root.dump();
  }

  json Edge(size_t nodes) {
    return {Below(2) == 0 ? nodes - 1 : Below(nodes), Below(8) == 0 ? Below(3) : 0};
  }

  json Kernel(size_t nodes) {
    static const json operators = json::parse(R"([
      ["byoblas.matmul", 2], ["byoblas.add", 2], ["byoblas.multiply", 2], ["byoblas.relu", 1],
      ["byoblas.gelu", 1], ["byoblas.silu", 1], ["byoblas.rms_norm", 1], ["byoblas.layer_norm", 3],
      ["byoblas.cast", 1], ["byoblas.reshape", 1], ["byoblas.split", 1], ["byoblas.scale", 1],
      ["byoblas.subtract", 2], ["byoblas.divide", 2], ["byoblas.gelu_tanh", 1],
      ["byoblas.sigmoid", 1], ["byoblas.tanh", 1], ["byoblas.add_scalar", 1], ["byoblas.slice", 1],
      ["byoblas.reshape", 2], ["byoblas.rms_norm", 2],
      ["byoblas.launch", 2], ["byoblas.all_reduce", 1], ["byoblas.all_gather", 1],
      ["byoblas.dequantize", 2], ["byoblas.dequantize", 3],
      ["cublas.matmul_transposed", 1], ["cublas.matmul_transposed_bias_gelu", 3],
      ["cublas.matmul_transposed_multiply", 4], ["cublas.matmul_transposed_dequantize", 2]])");
    const json chosen = OneOf(operators);
    json node = {{"op", "kernel"}, {"name", chosen[0]}};
    for (int i = 0; i < chosen[1]; ++i) node["inputs"].push_back(Edge(nodes));
    if (chosen[0] == "byoblas.reshape") node["attrs"]["new_shape"] = Sizes();
    if (chosen[0] == "byoblas.split") node["attrs"] = {{"num_outputs", 2}, {"axis", Below(3)}};
    if (chosen[0] == "byoblas.scale") node["attrs"]["factor"] = Number();
    if (chosen[0] == "byoblas.add_scalar") node["attrs"]["addend"] = Number();
    if (chosen[0] == "byoblas.slice") node["attrs"] = {{"begin", Number()}, {"end", Number()}};
    if (chosen[0] == "byoblas.launch") node["attrs"] = {{"kernel", "k"}, {"block", {32}}};
    if (chosen[0] == "byoblas.dequantize") {
      node["attrs"] = {{"format", Below(2) == 0 ? "uint4" : "e4m3"},
                       {"block", {Number(), Number()}}};
    }
    if (chosen[0] == "byoblas.all_gather") node["attrs"]["world_size"] = Number();
    if (chosen[0] == "byoblas.cast" || Below(4) == 0) node["attrs"]["dtype"] = {Type()};
    if (Below(4) == 0) node["attrs"][Below(2) == 0 ? "transpose_a" : "transpose_b"] = true;
    if (chosen[0] == "cublas.matmul_transposed_dequantize") node["attrs"]["dq_scale"] = Number();
    return node;
  }

  std::string MutateGraph(const std::string& text) {
    json root = json::parse(text);
    json& nodes = root.at("nodes");
    const size_t index = Below(nodes.size());
    switch (Below(6)) {
      case 0:
        nodes.push_back(Kernel(nodes.size()));
        root["heads"][Below(2)] = {nodes.size() - 1, 0};
        break;
      case 1:
        nodes.at(index) = Kernel(index);
        root.erase("arg_nodes");
        break;
      case 2:
        root["heads"].push_back(Edge(nodes.size()));
        break;
      case 3:
        nodes.at(index) = {{"op", Below(2) == 0 ? "input" : "const"},
                           {"name", "x"},
                           {"attrs", {{"shape", json::array({Sizes()})}, {"dtype", {Type()}}}}};
        root.erase("arg_nodes");
        break;
      default:
        Change(nodes.at(index));
    }
    return root.dump();
  }

  std::mt19937 random_;
};

}  // namespace
}  // namespace byoblas::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  byoblas::fuzz::ChosenTarget().run({data, size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  using namespace byoblas::fuzz;  // NOLINT(google-build-using-namespace)
  return Mutator(seed).Mutate(ChosenTarget().name, {data, size}).copy(data, max_size);
}
