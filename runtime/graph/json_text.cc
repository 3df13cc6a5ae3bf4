#include "runtime/graph/json_text.h"

#include <nlohmann/json.hpp>

#include "runtime/files/json_limits.h"

namespace byoblas::runtime {

nlohmann::json ParseJson(std::string_view text, ErrorKind kind) {
  if (files::HasUtf16Mark(text)) {
    Fail(kind, "expected JSON in UTF-8, but got UTF-16");
  }
  if (const auto limit = files::FindExceededLimit(text)) Fail(kind, *limit);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    // The message quotes the offending token, which may be most of the file.
    const std::string_view message = error.what();
    Fail(kind, "malformed JSON: ", message.substr(message.find(']') + 2, 300));
  }
}

}  // namespace byoblas::runtime
