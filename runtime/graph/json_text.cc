#include "runtime/graph/json_text.h"

#include <nlohmann/json.hpp>

namespace byoblas::runtime {
namespace {

constexpr int kMaxNesting = 32;

// Checked ahead, because the parser's own callback takes quadratic time on long arrays.
bool NestsTooDeeply(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') quoted = !quoted;
    if (quoted) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxNesting) return true;
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return false;
}

}  // namespace

nlohmann::json ParseJson(std::string_view text, ErrorKind kind) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    Fail(kind, "expected JSON in UTF-8, but got UTF-16");
  }
  if (NestsTooDeeply(text)) Fail(kind, "the JSON's nesting is past the limit of ", kMaxNesting);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    // The message quotes the offending token, which may be most of the file.
    const std::string_view message = error.what();
    Fail(kind, "malformed JSON: ", message.substr(message.find(']') + 2, 300));
  }
}

}  // namespace byoblas::runtime
