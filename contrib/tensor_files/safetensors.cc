#include "contrib/tensor_files/safetensors.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <utility>

#include "contrib/tensor_files/file_kind.h"
#include "runtime/files/json.h"

namespace byoblas::tensor_files {
namespace {

using files::Json;
using files::JsonError;

constexpr uint64_t kLengthBytes = 8;
constexpr const char* kMetadataKey = "__metadata__";

std::string ReadHeader(const InputFile& file) {
  RequireKind(file, FileKind::kSafetensors);
  const uint64_t length = file.ReadLength(0, kLengthBytes);
  if (length <= kHeaderLimits.bytes) return file.ReadText(kLengthBytes, length, "the header");
  if (KindOf(file) != FileKind::kSafetensors) {
    throw FileError(file.path(), "not a safetensors file");
  }
  throw FileError(file.path(), "its header would have " + std::to_string(length) +
                                   " bytes, and the limit is " +
                                   std::to_string(kHeaderLimits.bytes));
}

// Hands over the header's members one at a time, repeated keys included, without the fields that
// the format does not know. `name` is that of the member being read, and otherwise empty.
void ForEachMember(const std::string& text, std::optional<std::string>& name,
                   const std::function<void(const Json&)>& visit) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  if (start == std::string::npos || text[start] != '{') throw JsonError("expected a JSON object");
  using Event = Json::parse_event_t;
  bool in_unknown_field = false;
  const auto filter = [&](int depth, Event event, const Json& value) {
    if (depth == 1 && event == Event::key) {
      name = value.get<std::string>();
      in_unknown_field = false;
    } else if (depth == 1 && event != Event::object_start && event != Event::array_start) {
      visit(value);
      name.reset();
      return false;
    } else if (depth == 2 && event == Event::key) {
      in_unknown_field =
          name != kMetadataKey && value != "dtype" && value != "shape" && value != "data_offsets";
      return !in_unknown_field;
    } else if (depth > 1 && event == Event::object_start && !in_unknown_field) {
      // The parser would take quadratic time over a list of them.
      throw JsonError("an object is nested too deeply");
    }
    return true;
  };
  std::ignore = files::ParseJson(text, kHeaderLimits, filter);
  // The parser takes a NUL for the end, and would overlook what follows.
  if (text.find('\0') != std::string::npos) throw JsonError("NUL bytes follow the JSON");
}

Shape WholeNumbers(const Json& entry, const char* field) {
  const Json& list = files::Member(entry, field);
  const auto is_whole = [](const Json& item) {
    return item.is_number_unsigned() && item.get<int64_t>() >= 0;
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_whole)) {
    throw JsonError(std::string(field) + " must be a list of whole numbers");
  }
  return list.get<Shape>();
}

Metadata ParseMetadata(const Json& object) {
  if (object.is_null()) return {};
  if (!object.is_object()) throw JsonError("expected an object, but got " + files::Excerpt(object));
  Metadata metadata;
  for (const auto& member : object.items()) {
    metadata[member.key()] = files::StringMember(object, member.key());
  }
  return metadata;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : file_(path) {
  const std::string header = ReadHeader(file_);
  data_start_ = kLengthBytes + header.size();
  ParseHeader(header);
  CheckRanges();
}

void SafetensorsFile::ParseHeader(const std::string& header) {
  std::optional<std::string> name;
  const auto add = [&](const Json& member) {
    if (name == kMetadataKey) {
      metadata_ = ParseMetadata(member);
      return;
    }
    const Shape range = WholeNumbers(member, "data_offsets");
    if (range.size() != 2 || range[0] > range[1]) {
      throw JsonError("data_offsets must be [begin, end]");
    }
    const Entry entry = {files::StringMember(member, "dtype"), WholeNumbers(member, "shape"),
                         static_cast<uint64_t>(range[0]), static_cast<uint64_t>(range[1])};
    const ElementType* type = FindSafetensorsType(entry.dtype);
    if (type != nullptr && ByteCount(type->dtype, entry.shape) != entry.end - entry.begin) {
      throw JsonError(entry.dtype + " " + ShapeText(entry.shape) + " needs " +
                      std::to_string(ByteCount(type->dtype, entry.shape)) + " bytes, but has " +
                      std::to_string(entry.end - entry.begin));
    }
    if (!entries_.emplace(*name, entry).second) throw JsonError("the name repeats");
  };
  try {
    ForEachMember(header, name, add);
  } catch (const std::invalid_argument& error) {
    const std::string where = name ? " at '" + files::Abridged(*name) + "'" : "";
    throw FileError(path(), "bad safetensors header" + where + ": " + error.what());
  }
}

void SafetensorsFile::CheckRanges() const {
  std::set<std::tuple<uint64_t, uint64_t, std::string_view>> ranges;
  for (const auto& [name, entry] : entries_) ranges.emplace(entry.begin, entry.end, name);
  uint64_t covered = 0;
  for (const auto& [begin, end, name] : ranges) {
    const std::string tensor = "tensor '" + files::Abridged(name) + "'";
    if (begin != covered) {
      throw FileError(path(), tensor + " starts at byte " + std::to_string(begin) +
                                  " of the data, but what precedes it ends at " +
                                  std::to_string(covered));
    }
    file_.Require(data_start_ + begin, end - begin, tensor);
    covered = end;
  }
  if (const uint64_t extra = file_.size() - data_start_ - covered; extra != 0) {
    throw FileError(path(), std::to_string(extra) + " bytes follow the last tensor");
  }
}

std::vector<std::string> SafetensorsFile::Names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

HostTensor SafetensorsFile::Read(const std::string& name) const {
  if (!Contains(name)) throw FileError(path(), "has no tensor '" + name + "'");
  const Entry& entry = entries_.at(name);
  const ElementType* type = FindSafetensorsType(entry.dtype);
  if (type == nullptr) {
    throw FileError(
        path(),
        "tensor '" + name + "' has type " + entry.dtype +
            "; expected F64, F32, F16, BF16, F8_E4M3, F8_E5M2, F8_E8M0, I8, I32, U8 or U32");
  }
  HostTensor tensor(type->dtype, entry.shape);
  file_.Read(data_start_ + entry.begin, tensor.bytes());
  return tensor;
}

void WriteSafetensors(const std::filesystem::path& path,
                      const std::map<std::string, HostTensor>& tensors, const Metadata& metadata) {
  if (tensors.contains(kMetadataKey)) {
    throw FileError(path, std::string("a tensor cannot be named ") + kMetadataKey);
  }
  // Wide types go first, which aligns every tensor for readers that map the file.
  std::multimap<int, const std::string*, std::greater<>> by_width;
  for (const auto& [name, tensor] : tensors) by_width.emplace(tensor.dtype().bits, &name);

  Json entries = Json::object();
  if (!metadata.empty()) entries[kMetadataKey] = metadata;
  std::vector<std::string_view> parts(2);  // The length and the header are known last.
  uint64_t offset = 0;
  for (const auto& [width, name] : by_width) {
    const HostTensor& tensor = tensors.at(*name);
    entries[*name] = {{"dtype", ElementTypeOf(tensor.dtype()).safetensors_name},
                      {"shape", tensor.shape()},
                      {"data_offsets", {offset, offset + tensor.bytes().size()}}};
    offset += tensor.bytes().size();
    parts.push_back(AsText(tensor.bytes()));
  }
  std::string header = entries.dump();
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const uint64_t length = header.size();
  parts[0] = AsText(std::as_bytes(std::span(&length, 1)));
  parts[1] = header;
  WriteFile(path, parts);
}

}  // namespace byoblas::tensor_files
