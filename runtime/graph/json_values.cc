#include "runtime/graph/json_values.h"

#include <charconv>
#include <cmath>

namespace byoblas::runtime {
namespace {

constexpr ErrorKind kInvalid = ErrorKind::kInvalidGraph;

const Json& Unwrapped(const Json& json) {
  const Json* scalar = &json;
  while (scalar->is_array() && scalar->size() == 1) scalar = &scalar->front();
  return *scalar;
}

// One item for each output; `depth` is how deeply today's dialect nests the list.
template <typename Read>
auto AsList(const Json& json, int depth, const Read& read) {
  const Json* innermost = &json;
  for (; innermost->is_array(); innermost = &innermost->front()) {
    --depth;
    if (innermost->empty()) break;
  }
  std::vector<decltype(read(json))> items;
  for (const Json& item : AsArray(depth < 0 ? json.front() : json)) items.push_back(read(item));
  return items;
}

}  // namespace

void Unexpected(const std::string& expected, const Json& found) {
  Fail(kInvalid, "expected ", expected, ", but got ", found.dump(-1, ' ', true).substr(0, 80));
}

const Json::array_t& AsArray(const Json& json) {
  if (!json.is_array()) Unexpected("an array", json);
  return json.get_ref<const Json::array_t&>();
}

const std::string& AsString(const Json& json) {
  if (!Unwrapped(json).is_string()) Unexpected("a string", json);
  return Unwrapped(json).get_ref<const std::string&>();
}

double AsNumber(const Json& json) {
  const Json& scalar = Unwrapped(json);
  if (scalar.is_number()) return scalar.get<double>();
  if (scalar.is_string()) {
    const std::string& text = AsString(scalar);
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error == std::errc() && end == text.data() + text.size() && std::isfinite(number)) {
      return number;
    }
  }
  Unexpected("a number", json);
}

int64_t AsInteger(const Json& json) {
  const double number = AsNumber(json);
  if (number != std::trunc(number) || std::abs(number) > 0x1p53) {
    Unexpected("an integer up to 2^53", json);
  }
  return static_cast<int64_t>(number);
}

bool AsFlag(const Json& json) {
  return Unwrapped(json).is_boolean() ? Unwrapped(json).get<bool>() : AsInteger(json) != 0;
}

Dims AsSizes(const Json& json) {
  const bool wrapped = AsArray(json).size() == 1 && json.front().is_array();
  Dims sizes;
  for (const Json& size : wrapped ? json.front() : json) {
    sizes.push_back(AsInteger(size));
    if (sizes.back() < kSymbolic) Unexpected("a size, or -1", size);
  }
  return sizes;
}

Dims AsShape(const Json& json) {
  Dims shape = AsSizes(json);
  if (shape.size() > kMaxRank) {
    Fail(kInvalid, "rank ", shape.size(), " is past the limit of ", kMaxRank);
  }
  std::ignore = CountOf(shape);
  return shape;
}

DType AsType(const Json& json) {
  const std::optional<DType> type = ParseDType(AsString(json));
  if (!type) Unexpected(ListDTypes(), json);
  return *type;
}

std::vector<Dims> AsShapes(const Json& json) { return AsList(json, 2, AsShape); }
std::vector<DType> AsTypes(const Json& json) { return AsList(json, 1, AsType); }

}  // namespace byoblas::runtime
