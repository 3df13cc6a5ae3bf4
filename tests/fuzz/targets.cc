#include "tests/fuzz/targets.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "byoblas/byoblas.hpp"
#include "contrib/tensor_files/npy.h"
#include "contrib/tensor_files/safetensors.h"
#include "contrib/tensor_files/shard_index.h"
#include "runtime/base/error.h"
#include "runtime/graph/load.h"
#include "runtime/graph/shapes.h"
#include "runtime/tune/tuning_file.h"

namespace byoblas::fuzz {
namespace {

using tensor_files::HostTensor;

constexpr int64_t kMaxElementsToRun = 4096;

void Require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view bytes) {
    std::ofstream(path_, std::ios::binary) << bytes;
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path_.c_str()); }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ =
      std::filesystem::temp_directory_path() / ("byoblas-fuzz-" + std::to_string(getpid()));
};

// Tensors without data. They borrow the shapes.
std::vector<DLTensor> Hollow(const std::vector<TensorInfo>& infos) {
  std::vector<DLTensor> tensors;
  tensors.reserve(infos.size());
  for (const TensorInfo& info : infos) {
    tensors.push_back(DenseTensor(nullptr, kCpu, info.dtype, info.shape));
  }
  return tensors;
}

// Each tensor is an allocation of its own, so that ASan sees any access past its end.
std::vector<DLTensor> Filled(const std::vector<TensorInfo>& infos, std::deque<HostTensor>& owners) {
  std::vector<DLTensor> tensors;
  for (const TensorInfo& info : infos) {
    HostTensor& tensor = owners.emplace_back(info.dtype, info.shape);
    std::ranges::generate(tensor.bytes(), [n = 0U]() mutable { return std::byte(n += 37); });
    tensors.push_back(tensor.view());
  }
  return tensors;
}

bool IsSmall(const runtime::Graph& graph, const std::vector<TensorInfo>& inputs) {
  std::vector<runtime::Dims> shapes;
  shapes.reserve(inputs.size());
  for (const TensorInfo& input : inputs) {
    shapes.emplace_back(input.shape.begin(), input.shape.end());
  }
  return std::ranges::all_of(InferShapes(graph, shapes), [](const runtime::Dims& shape) {
    return runtime::CountOf(shape) <= kMaxElementsToRun;
  });
}

void Exercise(std::string_view bytes) {
  Graph graph(bytes);
  const runtime::Graph reloaded = runtime::LoadGraph(graph.Save(), "");
  Require(reloaded.module_bytes == graph.Save(), "saving and loading changes nothing");

  // The input's length picks what the graph leaves open.
  constexpr std::array<int64_t, 5> kOpenSizes = {3, 1, 0, 8, int64_t{1} << 31};
  std::vector<TensorInfo> inputs = graph.inputs();
  for (TensorInfo& input : inputs) {
    std::ranges::replace(input.shape, kAnySize, kOpenSizes[bytes.size() % kOpenSizes.size()]);
  }
  graph.SetOption("fuse", bytes.size() % 4 == 0 ? "0" : "1");
  const std::vector<TensorInfo> outputs = graph.Infer(Hollow(inputs));
  std::ignore = graph.Describe(Hollow(inputs), Hollow(outputs));

  if (!IsSmall(reloaded, inputs)) return;
  std::deque<HostTensor> owners;
  graph.SetConstants(Filled(graph.constants(), owners));
  graph.Run(Filled(inputs, owners), Filled(outputs, owners));
}

}  // namespace

void FuzzGraph(std::string_view bytes) {
  try {
    Exercise(bytes);
  } catch (const Error& error) {
    constexpr std::array kRefusals = {BYOBLAS_INVALID_GRAPH, BYOBLAS_INVALID_ARGUMENT,
                                      BYOBLAS_OUT_OF_MEMORY};
    if (std::ranges::count(kRefusals, error.status()) == 0) throw;
  }
}

void FuzzTuningFile(std::string_view bytes) {
  const TemporaryFile file(bytes);
  runtime::Choices choices;
  try {
    choices = runtime::ReadTuningFile(file.path());
  } catch (const runtime::Error& error) {
    Require(error.kind() == runtime::ErrorKind::kFile, "a refusal blames the file");
    return;
  }
  runtime::MergeIntoTuningFile(file.path(), {});
  Require(runtime::ReadTuningFile(file.path()) == choices, "rewriting changes no choice");

  Graph graph(R"({"nodes": [
    {"op": "input", "name": "x", "attrs": {"shape": [[4, 4]], "dtype": ["float32"]}},
    {"op": "kernel", "name": "byoblas.matmul", "inputs": [[0, 0], [0, 0]]}], "heads": [[1, 0]]})");
  graph.SetOption("tuning_file", file.path());
  std::deque<HostTensor> owners;
  graph.Run(Filled(graph.inputs(), owners), Filled(graph.outputs(), owners));
}

void FuzzNpy(std::string_view bytes) {
  try {
    const HostTensor tensor = tensor_files::ReadNpy(TemporaryFile(bytes).path());
    Require(tensor.Values().size() < bytes.size(), "the values come from the file");
  } catch (const tensor_files::FileError&) {
    return;
  }
}

void FuzzSafetensors(std::string_view bytes) {
  const TemporaryFile file(bytes);
  std::map<std::string, HostTensor> tensors;
  tensor_files::Metadata metadata;
  try {
    const tensor_files::SafetensorsFile read(file.path());
    metadata = read.metadata();
    for (const std::string& name : read.Names()) tensors.emplace(name, read.Read(name));
  } catch (const tensor_files::FileError&) {
    return;
  }
  WriteSafetensors(file.path(), tensors, metadata);
  const tensor_files::SafetensorsFile rewritten(file.path());
  Require(rewritten.metadata() == metadata, "rewriting keeps the metadata");
  for (const auto& [name, tensor] : tensors) {
    const HostTensor copy = rewritten.Read(name);
    Require(copy.shape() == tensor.shape() && std::ranges::equal(copy.bytes(), tensor.bytes()),
            "rewriting keeps each tensor");
  }
}

void FuzzShardIndex(std::string_view bytes) {
  try {
    for (const auto& [shard, names] : tensor_files::ReadShardIndex(TemporaryFile(bytes).path())) {
      const std::filesystem::path path = std::filesystem::path("folder") / shard;
      Require(*path.lexically_normal().begin() == "folder", "a shard lies in the index's folder");
    }
  } catch (const tensor_files::FileError&) {
    return;
  }
}

}  // namespace byoblas::fuzz
