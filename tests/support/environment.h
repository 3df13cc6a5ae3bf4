#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace byoblas {

// The number in an environment variable, with which a long test is cut down or repeated.
[[nodiscard]] inline int64_t FromEnvironment(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoll(text);
}

}  // namespace byoblas
