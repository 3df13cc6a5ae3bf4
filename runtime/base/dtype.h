// Element types as DLPack and the graph format spell them.
#pragma once

#include <dlpack/dlpack.h>

#include <iosfwd>
#include <optional>
#include <string_view>

#include "runtime/base/element.h"

namespace byoblas::runtime {

static_assert(DLPACK_MAJOR_VERSION == 1);

[[nodiscard]] std::optional<DType> ParseDType(std::string_view name);
[[nodiscard]] std::optional<DType> FromDLPack(DLDataType type);
[[nodiscard]] DLDataType ToDLPack(DType type);

std::ostream& operator<<(std::ostream& out, DType type);
std::ostream& operator<<(std::ostream& out, Activation activation);

}  // namespace byoblas::runtime
