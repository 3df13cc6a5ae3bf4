#include "contrib/cli/arguments.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iostream>
#include <map>
#include <random>
#include <stdexcept>

#include "contrib/cli/text.h"
#include "contrib/tensor_files/checkpoint.h"
#include "contrib/tensor_files/file_kind.h"
#include "contrib/tensor_files/npy.h"

namespace byoblas::cli {
namespace {

using tensor_files::FileKind;

std::string Label(const Argument& argument) {
  return argument.declared.name + " (" + argument.position + ")";
}

// What each name or position stands for. A node that is itself named "input1" keeps that name.
class Keys {
 public:
  explicit Keys(std::vector<Argument>& arguments) {
    for (Argument& argument : arguments) meanings_[argument.declared.name].push_back(&argument);
    for (Argument& argument : arguments) {
      meanings_.try_emplace(argument.position, std::vector{&argument});
      labels_.push_back(Label(argument));
    }
  }

  [[nodiscard]] std::vector<Argument*> Find(const std::string& key) const {
    const auto found = meanings_.find(key);
    return found == meanings_.end() ? std::vector<Argument*>() : found->second;
  }

  [[nodiscard]] std::vector<Argument*> Require(const char* flag, const std::string& key) const {
    if (!meanings_.contains(key)) throw UsageError(Unknown(flag, key));
    return Find(key);
  }

  [[nodiscard]] std::string Unknown(const char* flag, const std::string& key) const {
    return std::string(flag) + ": the graph has no '" + tensor_files::Printable(key) +
           "'; it takes " + Join(labels_);
  }

 private:
  std::map<std::string, std::vector<Argument*>> meanings_;
  std::vector<std::string> labels_;
};

// Binds what one kind of source offers: first by position, then by name what is still unbound.
template <typename Has, typename Read>
void BindFrom(std::vector<Argument>& arguments, const Keys& keys, const Has& has,
              const Read& read) {
  for (Argument& argument : arguments) {
    if (!argument.value && has(argument.position) &&
        keys.Find(argument.position) == std::vector{&argument}) {
      argument.value = read(argument.position);
    }
  }
  for (Argument& argument : arguments) {
    const std::string& name = argument.declared.name;
    if (argument.value || !has(name)) continue;
    std::vector<std::string> rivals;
    for (const Argument* other : keys.Find(name)) {
      if (!other->value) rivals.push_back(other->position);
    }
    if (rivals.size() > 1) {
      throw std::runtime_error("several nodes are named '" + name + "'; bind them as " +
                               Join(rivals));
    }
    argument.value = read(name);
  }
}

HostTensor ReadInput(const std::string& path) {
  if (KindOf(tensor_files::InputFile(path)) == FileKind::kSafetensors) {
    throw tensor_files::FileError(path, "--input takes a .npy file; give safetensors to --tensors");
  }
  return tensor_files::ReadNpy(path);
}

void BindNpyFiles(std::vector<Argument>& arguments, const Keys& keys, const Request& request) {
  for (const auto& [key, path] : request.npy_files) {
    if (keys.Find(key).empty()) {
      std::cerr << "byoblas: ignoring " << keys.Unknown("--input", key) << '\n';
    }
  }
  BindFrom(
      arguments, keys, [&](const std::string& key) { return request.npy_files.contains(key); },
      [&](const std::string& key) { return ReadInput(request.npy_files.at(key)); });
}

void BindTensorFiles(std::vector<Argument>& arguments, const Keys& keys, const Request& request) {
  tensor_files::Checkpoint checkpoint(request.tensor_files);
  for (const std::filesystem::path& path : checkpoint.npy_files()) {
    if (!keys.Find(path.stem()).empty()) continue;
    std::cerr << "byoblas: ignoring " << keys.Unknown("--tensors", path.stem())
              << "; to choose the name, use --input NAME=" << tensor_files::Printable(path.string())
              << '\n';
  }
  BindFrom(
      arguments, keys, [&](const std::string& key) { return checkpoint.Contains(key); },
      [&](const std::string& key) { return checkpoint.Read(key); });
}

// Matrices after the first input are taken for weights, and are small enough that values keep
// their size from layer to layer and do not overflow f16. Fp8 has no range to spare for that.
double Amplitude(DLDataType dtype, const Shape& shape, size_t index) {
  if (dtype.code == kDLInt || dtype.code == kDLUInt) return 8;
  if (index == 0 || shape.size() < 2 || dtype.bits == 8) return 1;
  const int64_t longer = std::max({shape.back(), shape[shape.size() - 2], int64_t{3}});
  return std::sqrt(3 / static_cast<double>(longer));
}

// Draws from levels that are converted once, since a model's weights are many.
HostTensor RandomTensor(DLDataType dtype, const Shape& shape, uint32_t seed, size_t index) {
  constexpr int kLevels = 4093;  // Not a power of two, so that the values fill their mantissas.
  const double amplitude = Amplitude(dtype, shape, index);
  HostTensor levels(dtype, {kLevels});
  for (int i = 0; i < kLevels; ++i) levels.Set(i, amplitude * ((2.0 * i + 1) / kLevels - 1));

  std::seed_seq seeds = {seed, static_cast<uint32_t>(index)};
  std::mt19937 random(seeds);
  HostTensor tensor(dtype, shape);
  const size_t width = dtype.bits / 8U;
  for (size_t offset = 0; offset < tensor.bytes().size(); offset += width) {
    std::memcpy(&tensor.bytes()[offset], &levels.bytes()[random() % kLevels * width], width);
  }
  return tensor;
}

}  // namespace

Shape Argument::ShapeAt(int64_t size) const {
  if (value) return value->shape();
  Shape shape = requested_shape.value_or(declared.shape);
  std::ranges::replace(shape, kAnySize, size);
  return shape;
}

std::vector<Argument> Bind(const Graph& graph, const Request& request) {
  std::vector<Argument> arguments;
  for (const bool constant : {false, true}) {
    for (TensorInfo& info : constant ? graph.constants() : graph.inputs()) {
      arguments.push_back({std::move(info), "input" + std::to_string(arguments.size()), constant});
    }
  }
  const Keys keys(arguments);
  for (const std::string& key : request.stable) {
    for (Argument* argument : keys.Require("--stable", key)) argument->stable = true;
  }
  BindNpyFiles(arguments, keys, request);  // First, so that --input wins over --tensors.
  BindTensorFiles(arguments, keys, request);
  for (const auto& [key, shape] : request.shapes) {
    for (Argument* argument : keys.Require("--shape", key)) {
      if (argument->value) throw UsageError("--shape: '" + key + "' is already bound to a file");
      argument->requested_shape = shape;
    }
  }
  return arguments;
}

void RequireValues(const std::vector<Argument>& arguments, const Request& request) {
  std::vector<std::string> unbound;
  for (const Argument& argument : arguments) {
    if (!argument.value) unbound.push_back(Label(argument));
  }
  if (unbound.empty()) return;
  const auto shard = tensor_files::FindOmittedShard(request.tensor_files);
  throw std::runtime_error("no value for " + Join(unbound) +
                           (shard ? ", and --tensors lacks the shard " + *shard : "") +
                           "; bind with --tensors or --input, or fill with --random");
}

void FillRandomly(std::vector<Argument>& arguments, int64_t size, uint32_t seed) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    Argument& argument = arguments[i];
    if (argument.value) continue;
    argument.value = RandomTensor(argument.declared.dtype, argument.ShapeAt(size), seed, i);
  }
}

}  // namespace byoblas::cli
