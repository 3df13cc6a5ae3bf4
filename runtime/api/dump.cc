#include "runtime/api/dump.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "runtime/base/global.h"
#include "runtime/base/log.h"
#include "runtime/files/file.h"
#include "runtime/files/module_bytes.h"

namespace byoblas::runtime {
namespace {

constexpr size_t kMaxStem = 120;

// The files that this process has written, and how many of its graphs each stands for.
struct Written {
  std::map<std::filesystem::path, int> graphs;
};

const char* Folder() {
  const char* folder = std::getenv("BYOBLAS_DUMP_GRAPHS");
  return folder != nullptr && *folder != '\0' ? folder : nullptr;
}

// Tuned choices depend on the marks, so a file without them would be tuned in vain.
std::string BytesOf(const Graph& graph, const std::vector<bool>& stable) {
  files::ModuleBytes module = files::ParseModuleBytes(graph.module_bytes);
  nlohmann::ordered_json json;
  for (size_t i = 0; i < stable.size(); ++i) {
    const Value& input = graph.values[graph.inputs[i]];
    if (stable[i] == input.stable) continue;
    if (json.is_null()) json = nlohmann::ordered_json::parse(module.json);
    auto& node = json["nodes"][input.node];
    node[node.contains("attrs") ? "attrs" : "attr"]["stable"] = true;
  }
  if (json.is_null()) return graph.module_bytes;
  const std::string text = json.dump();
  module.json = text;
  return Serialize(module);
}

// The graph's name, made harmless, and a hash, as different graphs may share a name.
std::string FileNameOf(const Graph& graph, const std::string& bytes) {
  const auto is_unusual = [](char c) {
    return !((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9'));
  };
  std::string stem = graph.name.substr(0, kMaxStem);
  std::ranges::replace_if(stem, is_unusual, '_');
  return Concat(stem.empty() ? "graph" : stem, '-', std::hash<std::string>()(bytes), ".bin");
}

}  // namespace

bool Dump::IsAskedFor() { return Folder() != nullptr; }

void Dump::Write(const Graph& graph, const std::vector<bool>& stable) {
  try {
    std::filesystem::create_directories(Folder());
    const std::string bytes = BytesOf(graph, stable);
    const std::filesystem::path path = std::filesystem::path(Folder()) / FileNameOf(graph, bytes);
    const Global<Written> written;
    auto& graphs = written->graphs;
    if (!std::filesystem::exists(path)) {
      files::WriteFile(path, {bytes});
      graphs.try_emplace(path);
    }
    if (const auto ours = graphs.find(path); ours != graphs.end()) ++ours->second;
    const auto earlier = graphs.find(std::exchange(path_, path));
    if (earlier != graphs.end() && --earlier->second == 0) {
      std::filesystem::remove(graphs.extract(earlier).key());
    }
  } catch (const std::exception& error) {
    Log("BYOBLAS_DUMP_GRAPHS: ", graph.name, " was not written: ", error.what());
  }
}

}  // namespace byoblas::runtime
