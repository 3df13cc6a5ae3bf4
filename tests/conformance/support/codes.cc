#include "tests/conformance/support/codes.h"

#include <array>

namespace byoblas::conformance {
namespace {

double ValueOf(std::string_view format, int code) {
  constexpr std::array kE2m1 = {0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  const auto byte = static_cast<std::byte>(code);
  if (format == "e2m1") return code < 8 ? kE2m1.at(code) : -kE2m1.at(code - 8);
  if (format == "e4m3") return Decode(kE4m3, &byte);
  if (format == "e5m2") return Decode(kE5m2, &byte);
  const int count = 1 << BitsOfFormat(format);
  return format.starts_with("int") && code >= count / 2 ? code - count : code;
}

}  // namespace

int BitsOfFormat(std::string_view format) {
  return format.ends_with("int4") || format == "e2m1" ? 4 : 8;
}

Array UnpackCodes(const Array& words, const Attributes& attributes) {
  const std::string format = attributes.format.value_or("");
  const int bits = BitsOfFormat(format);
  std::array<double, 256> values{};
  for (int code = 0; code < 1 << bits; ++code) values.at(code) = ValueOf(format, code);

  const int64_t per_word = 8 * SizeOf(words.type) / bits;
  const auto rank = std::ssize(words.shape);
  const int64_t axis = (attributes.axis.value_or(-1) + rank) % rank;
  Array codes = {kF32, words.shape, {}};
  codes.shape[axis] = attributes.size.value_or(words.shape[axis] * per_word);
  const int64_t inner = axis + 1 == rank ? 1 : words.shape.back();
  for (int64_t i = 0, count = Count(codes.shape); i < count; ++i) {
    const int64_t along = i / inner % codes.shape[axis];
    const int64_t outer = i / inner / codes.shape[axis];
    std::array<std::byte, 4> bytes{};
    Encode(words.type,
           words.elements[(outer * words.shape[axis] + along / per_word) * inner + i % inner].low,
           bytes.data());
    const int64_t bit = along % per_word * bits;
    const double value =
        values.at(std::to_integer<int>(bytes.at(bit / 8) >> bit % 8) % (1 << bits));
    codes.elements.push_back({value, value});
  }
  return codes;
}

std::vector<int64_t> BlockOffsets(Shape scales, const Shape& values, const Shape& block) {
  while (scales.size() < 2) scales.insert(scales.begin(), 1);
  const auto block_of = [&](int64_t index, size_t axis) {
    return block[axis] == -1 ? 0 : index / block[axis];
  };
  std::vector<int64_t> offsets;
  for (const int64_t matrix :
       BroadcastOffsets({scales.begin(), scales.end() - 2}, {values.begin(), values.end() - 2})) {
    for (int64_t row = 0; row < values.end()[-2]; ++row) {
      for (int64_t column = 0; column < values.back(); ++column) {
        offsets.push_back((matrix * scales.end()[-2] + block_of(row, 0)) * scales.back() +
                          block_of(column, 1));
      }
    }
  }
  return offsets;
}

}  // namespace byoblas::conformance
