// TVM's serialised `cublas_json` module: strings behind 64-bit little-endian lengths.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace byoblas::runtime {

struct ModuleBytes {
  std::string_view symbol;
  std::string_view json;
  std::vector<std::string_view> constants;
};

// The format has no magic number, but its first length has zero bytes where no text has them.
[[nodiscard]] bool IsModuleBytes(std::string_view bytes);

// The result points into `bytes`.
[[nodiscard]] ModuleBytes ParseModuleBytes(std::string_view bytes);
[[nodiscard]] std::string Serialize(const ModuleBytes& module);

}  // namespace byoblas::runtime
