#include "runtime/graph/operators.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/files/printable.h"
#include "runtime/graph/tvm_patterns.h"

namespace byoblas::runtime {
namespace {

constexpr ErrorKind kInvalid = ErrorKind::kInvalidGraph;

// What a row of the table makes of a node.
struct Definition {
  Op op;
  DType type;               // Of its results, unless the node declares another.
  bool may_convert = true;  // Whether the node may declare another.
  int64_t output_count = 1;
};

int InRange(int64_t value, int64_t least, int64_t most, const char* attribute) {
  if (value < least || value > most) {
    Fail(kInvalid, '"', attribute, "\": expected ", least, " to ", most, ", but got ", value);
  }
  return static_cast<int>(value);
}

std::array<int64_t, 3> LaunchSizes(const Dims& given, const char* attribute) {
  std::array<int64_t, 3> sizes = {1, 1, 1};
  if (given.empty() || given.size() > sizes.size()) {
    Fail(kInvalid, '"', attribute, "\": expected 1 to 3 sizes, but got ", given.size());
  }
  for (size_t i = 0; i < given.size(); ++i) sizes[i] = InRange(given[i], 1, INT32_MAX, attribute);
  return sizes;
}

int WorldSizeOf(const KernelNode& node) {
  return InRange(node.Required("world_size", AsInteger), 1, INT32_MAX, "world_size");
}

Definition ReadMatmul(const KernelNode& node) {
  const DType factors = node.FactorType();
  return {op::Matmul{node.Optional("transpose_a", AsFlag).value_or(false),
                     node.Optional("transpose_b", AsFlag).value_or(false)},
          node.OutDType().value_or(IsInteger(factors) ? DType::kI32 : factors)};
}

template <Opcode kOpcode>
Definition ReadBinary(const KernelNode& node) {
  return {op::Binary{kOpcode}, node.input_types[0]};
}

Definition ReadScale(const KernelNode& node) {
  return {op::Scale{node.Required("factor", AsNumber)}, node.input_types[0]};
}

Definition ReadAddScalar(const KernelNode& node) {
  return {op::AddScalar{node.Required("addend", AsNumber)}, node.input_types[0]};
}

template <Activation kActivation>
Definition ReadActivation(const KernelNode& node) {
  return {op::Activate{kActivation}, node.input_types[0]};
}

Definition ReadCast(const KernelNode& node) {
  if (node.types.empty()) Fail(kInvalid, "the attribute \"dtype\" is missing");
  return {op::Cast{}, node.types.front()};
}

template <NormKind kKind>
Definition ReadNorm(const KernelNode& node) {
  const double epsilon = node.Optional("epsilon", AsNumber).value_or(1e-5);
  if (epsilon < 0) Fail(kInvalid, "expected an epsilon of 0 or more, but got ", epsilon);
  return {op::Norm{kKind, epsilon}, node.input_types[0]};
}

Definition ReadDequantize(const KernelNode& node) {
  const op::Dequantize dequantize(node);
  const DType type = node.types.empty() ? node.input_types[1] : node.types.front();
  if (AlwaysRounds(type)) {
    Fail(kInvalid, R"(expected a "dtype" of float16, bfloat16, float32 or float64, but )",
         node.types.empty() ? "there is none, and the scale is " : "got ", type);
  }
  return {dequantize, type};
}

Definition ReadReshape(const KernelNode& node) {
  return {op::Reshape{node.Required("new_shape", AsShape)}, node.input_types[0],
          /*may_convert=*/false};
}

Definition ReadSlice(const KernelNode& node) {
  op::Slice slice;
  slice.axis = node.Optional("axis", AsInteger).value_or(slice.axis);
  slice.begin = node.Optional("begin", AsInteger).value_or(slice.begin);
  slice.end = node.Optional("end", AsInteger).value_or(slice.end);
  return {slice, node.input_types[0], /*may_convert=*/false};
}

Definition ReadSplit(const KernelNode& node) {
  const std::optional<Dims> sizes = node.Optional("sizes", AsSizes);
  if (!sizes && !node.output_count) {
    Fail(kInvalid, R"(the attribute "sizes" or "num_outputs" is missing)");
  }
  const int64_t count = sizes ? std::ssize(*sizes) : *node.output_count;
  if (count < 1 || count > kMaxNodes) {
    Fail(kInvalid, "expected 1 to ", kMaxNodes, " outputs, but got ", count);
  }
  return {op::Split{node.Optional("axis", AsInteger).value_or(-1), sizes.value_or(Dims()), count},
          node.input_types[0], /*may_convert=*/false, count};
}

Definition ReadLaunch(const KernelNode& node) {
  const auto kernel = std::make_shared<CustomKernel>();
  kernel->name = node.Required("kernel", AsString);
  if (kernel->name.empty() || kernel->name.find('\0') != std::string::npos) {
    Fail(kInvalid, "\"kernel\": expected a name that is not empty and has no null character");
  }
  if (const auto grid = node.Optional("grid", AsSizes)) kernel->grid = LaunchSizes(*grid, "grid");
  kernel->block = LaunchSizes(node.Required("block", AsSizes), "block");
  kernel->shared_bytes =
      InRange(node.Optional("shared_bytes", AsInteger).value_or(0), 0, INT32_MAX, "shared_bytes");
  kernel->like =
      InRange(node.Optional("like", AsInteger).value_or(0), 0, std::ssize(node.inputs) - 1, "like");
  return {op::Launch{kernel}, node.input_types[kernel->like]};
}

Definition ReadAllReduce(const KernelNode& node) {
  const DType type = node.input_types[0];
  const int world_size = node.attributes.contains("world_size") ? WorldSizeOf(node) : 0;
  if (IsFp8(type)) Fail(kInvalid, "expected a type that can hold partial sums, but got ", type);
  return {op::AllReduce{world_size}, type, /*may_convert=*/false};
}

Definition ReadAllGather(const KernelNode& node) {
  return {op::AllGather{WorldSizeOf(node), node.Optional("axis", AsInteger).value_or(-1)},
          node.input_types[0], /*may_convert=*/false};
}

struct Operator {
  std::string_view name;
  size_t least_inputs;
  size_t most_inputs;
  Definition (*read)(const KernelNode& node);
  std::array<std::string_view, 5> attributes;  // Those that `read` looks at. Others are refused.
  bool reads_storage = false;                  // It does no arithmetic in the types of its inputs.
};

constexpr auto kOperators = std::to_array<Operator>({
    {"byoblas.matmul", 2, 2, ReadMatmul, {"transpose_a", "transpose_b", "out_dtype"}},
    {"byoblas.add", 2, 2, ReadBinary<Opcode::kAdd>},
    {"byoblas.subtract", 2, 2, ReadBinary<Opcode::kSubtract>},
    {"byoblas.multiply", 2, 2, ReadBinary<Opcode::kMultiply>},
    {"byoblas.divide", 2, 2, ReadBinary<Opcode::kDivide>},
    {"byoblas.scale", 1, 1, ReadScale, {"factor"}},
    {"byoblas.add_scalar", 1, 1, ReadAddScalar, {"addend"}},
    {"byoblas.relu", 1, 1, ReadActivation<Activation::kRelu>},
    {"byoblas.gelu", 1, 1, ReadActivation<Activation::kGelu>},
    {"byoblas.gelu_tanh", 1, 1, ReadActivation<Activation::kGeluTanh>},
    {"byoblas.silu", 1, 1, ReadActivation<Activation::kSilu>},
    {"byoblas.sigmoid", 1, 1, ReadActivation<Activation::kSigmoid>},
    {"byoblas.tanh", 1, 1, ReadActivation<Activation::kTanh>},
    {"byoblas.rms_norm", 1, 2, ReadNorm<NormKind::kRms>, {"epsilon"}},
    {"byoblas.layer_norm", 1, 3, ReadNorm<NormKind::kLayer>, {"epsilon"}},
    {"byoblas.cast", 1, 1, ReadCast},
    {"byoblas.dequantize",
     2,
     3,
     ReadDequantize,
     {"format", "block", "axis", "size", "zero_point"},
     /*reads_storage=*/true},
    {"byoblas.reshape", 1, 2, ReadReshape, {"new_shape"}, /*reads_storage=*/true},
    {"byoblas.slice", 1, 1, ReadSlice, {"axis", "begin", "end"}, /*reads_storage=*/true},
    {"byoblas.split", 1, 1, ReadSplit, {"axis", "sizes"}, /*reads_storage=*/true},
    {"byoblas.launch",
     1,
     kMaxKernelInputs,
     ReadLaunch,
     {"kernel", "block", "grid", "shared_bytes", "like"},
     /*reads_storage=*/true},
    {"byoblas.all_reduce", 1, 1, ReadAllReduce, {"world_size"}},
    {"byoblas.all_gather", 1, 1, ReadAllGather, {"world_size", "axis"}},
});

// One that is misspelt, or that a later release has added, must not be run as if it were absent.
void CheckAttributeNames(const Operator& row, const KernelNode& node) {
  std::vector<std::string_view> known(row.attributes.begin(),
                                      std::ranges::find(row.attributes, ""));
  known.insert(known.end(), {"shape", "dtype", "num_inputs", "num_outputs"});
  for (const auto& [name, value] : node.attributes.get_ref<const Json::object_t&>()) {
    if (std::ranges::count(known, name) > 0 || std::ranges::count(name, '.') > 0) continue;
    std::string names;
    for (const std::string_view other : known) names += Concat(other, ", ");
    Fail(kInvalid, "unknown attribute \"", files::Abridged(name), "\"; expected one of ", names,
         "or a name of your own with a dot in it");
  }
}

void RefuseStorageTypes(const KernelNode& node) {
  std::vector<DType> types = node.input_types;
  types.insert(types.end(), node.types.begin(), node.types.end());
  if (const std::optional<DType> out = node.OutDType()) types.push_back(*out);
  const auto found = std::ranges::find_if(types, IsStorage);
  if (found == types.end()) return;
  Fail(kInvalid, "expected a type with arithmetic, but got ", *found,
       ", which only holds the operands of byoblas.dequantize");
}

std::vector<int> AddOperation(const Operator* row, const KernelNode& node, Graph& graph) {
  if (row == kOperators.end()) {
    Fail(kInvalid,
         "unknown operator; expected one of the cublas.matmul*, hipblas.matmul* or byoblas.* "
         "operators");
  }
  node.CheckInputCount(row->least_inputs, row->most_inputs);
  CheckAttributeNames(*row, node);
  auto [op, usual, may_convert, output_count] = row->read(node);
  Operation operation{std::move(op), node.index, node.inputs};
  for (int64_t i = 0; i < output_count; ++i) {
    const DType type = i < std::ssize(node.types) ? node.types[i] : usual;
    if (type != usual && !may_convert) {
      Fail(kInvalid, "expected the input's type ", usual, ", but the node declares ", type);
    }
    operation.outputs.push_back(static_cast<int>(graph.values.size()));
    graph.values.push_back({.node = node.index, .type = type});
  }
  return graph.operations.emplace_back(std::move(operation)).outputs;
}

}  // namespace

std::vector<int> AddKernel(std::string_view name, const KernelNode& node, Graph& graph) {
  const auto* row = std::ranges::find(kOperators, name, &Operator::name);
  if (row == kOperators.end() || !row->reads_storage) RefuseStorageTypes(node);
  const std::optional<int> pattern = AddTvmPattern(name, node, graph);
  std::vector<int> outputs = pattern ? std::vector{*pattern} : AddOperation(row, node, graph);
  const auto expect = [&](bool given, int64_t declared, const char* attribute) {
    if (!given || declared == std::ssize(outputs)) return;
    Fail(kInvalid, "it has ", outputs.size(), " outputs, but \"", attribute, "\" gives ", declared);
  };
  expect(node.output_count.has_value(), node.output_count.value_or(0), "num_outputs");
  expect(!node.shapes.empty(), std::ssize(node.shapes), "shape");
  expect(!node.types.empty(), std::ssize(node.types), "dtype");
  for (size_t i = 0; i < outputs.size(); ++i) {
    Value& value = graph.values[outputs[i]];
    value.internal = false;
    if (!node.shapes.empty()) value.declared = node.shapes[i];
  }
  return outputs;
}

}  // namespace byoblas::runtime
