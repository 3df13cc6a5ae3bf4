#include "contrib/tensor_files/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "contrib/tensor_files/file.h"
#include "contrib/tensor_files/file_kind.h"

namespace byoblas::tensor_files {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint64_t kLengthOffset = kMagic.size() + 2;  // After the version.
constexpr uint64_t kMaxHeaderBytes = 1U << 20U;

// Reads the Python literals that a header is made of.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool Accept(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Fail("'" + std::string(token) + "'");
  }

  std::string String() {
    const char quote = Accept("'") ? '\'' : Accept("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) Fail("a string");
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool Boolean() {
    if (Accept("True")) return true;
    if (Accept("False")) return false;
    Fail("True or False");
  }

  Shape Tuple() {
    Shape sizes;
    Expect("(");
    Items(")", [&] { sizes.push_back(Size()); });
    return sizes;
  }

  // Items between commas up to `close`, which may follow a last comma.
  template <typename ReadItem>
  void Items(std::string_view close, const ReadItem& read_item) {
    while (!Accept(close)) {
      read_item();
      if (!Accept(",")) return Expect(close);
    }
  }

 private:
  int64_t Size() {
    SkipSpace();
    int64_t size = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
    if (error != std::errc() || size < 0) Fail("a size");
    rest_.remove_prefix(end - rest_.data());
    Accept("L");  // Python 2 wrote its long integers so.
    return size;
  }

  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void Fail(const std::string& expected) const {
    const std::string got(rest_.substr(0, std::min<size_t>(rest_.find('\n'), 16)));
    throw std::invalid_argument("bad .npy header: expected " + expected + ", but got '" +
                                Printable(got) + "'");
  }

  std::string_view rest_;
};

struct Header {
  const ElementType* type;
  bool big_endian;
  bool fortran_order;
  Shape shape;
};

[[noreturn]] void FailType(const std::string& got) {
  throw std::invalid_argument(
      "has " + got + "; expected float64, float32, float16, int8, int32, uint8 or uint32 " +
      "(bfloat16 and fp8 need a safetensors file)");
}

Header ParseHeader(std::string_view text) {
  std::optional<std::string> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  Scanner scanner(text);
  scanner.Expect("{");
  scanner.Items("}", [&] {
    const std::string key = scanner.String();
    scanner.Expect(":");
    if (key == "descr") {
      if (scanner.Accept("[")) FailType("a structured type");
      descr = scanner.String();
    } else if (key == "fortran_order") {
      fortran_order = scanner.Boolean();
    } else if (key == "shape") {
      shape = scanner.Tuple();
    } else {
      throw std::invalid_argument("bad .npy header: unknown key '" + files::Abridged(key) + "'");
    }
  });
  if (!descr || !fortran_order || !shape) {
    throw std::invalid_argument("bad .npy header: expected descr, fortran_order and shape");
  }
  const bool has_order = descr->find_first_of("<>|=") == 0;
  const ElementType* type = FindNpyType(descr->substr(has_order ? 1 : 0));
  if (type == nullptr) FailType("type '" + files::Abridged(*descr) + "'");
  return {type, descr->starts_with('>'), *fortran_order, *shape};
}

void SwapBytes(std::span<std::byte> bytes, size_t width) {
  for (size_t i = 0; i < bytes.size(); i += width) std::ranges::reverse(bytes.subspan(i, width));
}

HostTensor ToRowMajor(const HostTensor& fortran) {
  HostTensor result(fortran.dtype(), fortran.shape());
  const size_t width = ElementTypeOf(fortran.dtype()).size();
  for (size_t from = 0; from < fortran.size(); ++from) {
    size_t to = 0;
    size_t rest = from;  // Its digits, lowest first, are the indices along each axis.
    for (const size_t size : fortran.shape()) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(&result.bytes()[to * width], &fortran.bytes()[from * width], width);
  }
  return result;
}

HostTensor Read(const InputFile& file) {
  RequireKind(file, FileKind::kNpy);
  const std::string start = file.ReadText(0, kLengthOffset, "the .npy signature");
  if (!start.starts_with(kMagic)) throw std::invalid_argument("not a .npy file");
  const int version = static_cast<unsigned char>(start[kMagic.size()]);
  if (version < 1 || version > 3) {
    throw std::invalid_argument(".npy version " + std::to_string(version) + "; expected 1 to 3");
  }
  const size_t width = version == 1 ? 2 : 4;
  const uint64_t length = file.ReadLength(kLengthOffset, width);
  if (length > kMaxHeaderBytes) {
    throw std::invalid_argument("its header would have " + std::to_string(length) +
                                " bytes, and the limit is " + std::to_string(kMaxHeaderBytes));
  }
  const Header header = ParseHeader(file.ReadText(kLengthOffset + width, length, "the header"));

  const uint64_t data_start = kLengthOffset + width + length;
  const size_t data_bytes = ByteCount(header.type->dtype, header.shape);
  file.Require(data_start, data_bytes, "shape " + ShapeText(header.shape));
  // Repeated numpy.save calls on one open file append, and then which array is meant is unclear.
  if (const uint64_t extra = file.size() - data_start - data_bytes; extra != 0) {
    throw std::invalid_argument(std::to_string(extra) + " bytes follow the array");
  }
  HostTensor tensor(header.type->dtype, header.shape);
  file.Read(data_start, tensor.bytes());
  if (header.big_endian) SwapBytes(tensor.bytes(), header.type->size());
  if (header.fortran_order) return ToRowMajor(tensor);
  return tensor;
}

}  // namespace

HostTensor ReadNpy(const std::filesystem::path& path) {
  try {
    return Read(InputFile(path));
  } catch (const std::invalid_argument& error) {
    throw FileError(path, error.what());
  }
}

void WriteNpy(const std::filesystem::path& path, const HostTensor& tensor) {
  const ElementType& type = ElementTypeOf(tensor.dtype());
  if (type.npy_name.empty()) {
    throw FileError(path, "a .npy file cannot hold " + std::string(type.safetensors_name));
  }
  std::string header = "{'descr': '" + std::string(type.size() == 1 ? "|" : "<") +
                       std::string(type.npy_name) + "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : tensor.shape()) header += std::to_string(size) + ", ";
  header += ")}";
  // Spaces and a newline bring the data to a multiple of 64 bytes.
  constexpr size_t kHeaderOffset = kLengthOffset + sizeof(uint16_t);
  header.resize((kHeaderOffset + header.size() + 64) / 64 * 64 - kHeaderOffset, ' ');
  header.back() = '\n';
  const auto length = static_cast<uint16_t>(header.size());
  constexpr std::string_view kVersion("\1\0", 2);
  WriteFile(path, {kMagic, kVersion, AsText(std::as_bytes(std::span(&length, 1))), header,
                   AsText(tensor.bytes())});
}

}  // namespace byoblas::tensor_files
