#include "tests/kernels/quantized_weight.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "runtime/base/error.h"

namespace byoblas::test {
namespace {

using runtime::CodeFormat;
using runtime::Dims;
using runtime::DType;
using runtime::View;

double SmallFloat(int code, int exponent_bits, int mantissa_bits) {
  const int mantissa = code % (1 << mantissa_bits);
  const int exponent = (code >> mantissa_bits) % (1 << exponent_bits);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const double size = std::ldexp(mantissa + (exponent > 0 ? 1 << mantissa_bits : 0),
                                 std::max(exponent, 1) - bias - mantissa_bits);
  return code >> (exponent_bits + mantissa_bits) == 0 ? size : -size;
}

// For codes that are numbers.
double ValueOf(CodeFormat format, int code) {
  if (format == CodeFormat::kE2M1) return SmallFloat(code, 2, 1);
  if (format == CodeFormat::kE4M3) return SmallFloat(code, 4, 3);
  if (format == CodeFormat::kE5M2) return SmallFloat(code, 5, 2);
  const int count = 1 << BitsOf(format);
  return IsSignedInteger(format) && code >= count / 2 ? code - count : code;
}

// No NaN or infinity, nor an e5m2 so large that its scale would be subnormal.
uint8_t FiniteCodes(CodeFormat format, uint8_t byte) {
  if (format == CodeFormat::kE4M3 && (byte & 0x7f) == 0x7f) return 0;
  return format == CodeFormat::kE5M2 && (byte & 0x7f) >= 0x60 ? byte ^ 0x40 : byte;
}

}  // namespace

runtime::Weight QuantizedForm::MakeWeight(DType type, const Dims& shape,
                                          HostTensors& tensors) const {
  const int bits = BitsOf(format);
  const DType word = in_words ? DType::kU32 : DType::kU8;
  const int64_t per_word = 8 * SizeOf(word) / bits;
  const auto count = [](int64_t size, int64_t each) { return (size + each - 1) / each; };
  const View codes =
      tensors.AddBytes(word, {shape[0], shape[1], count(shape[2], per_word)}, 16 / SizeOf(word),
                       [&](uint8_t byte) { return FiniteCodes(format, byte); });

  const Dims blocks = {shape[0], count(shape[1], block_rows), count(shape[2], group)};
  const int exponent =
      std::max(2 - bits - static_cast<int>(std::bit_width<uint64_t>(shape[2])) / 2, -13);
  const DType floats = scale_type.value_or(type);
  // Bytes are padded as floats are, which gives the tables the same strides.
  constexpr int kPadding = 8;
  const auto table = [&](double centre) {
    if (floats != DType::kE8M0)
      return tensors.AddInput(floats, blocks, {std::ldexp(1, exponent), centre});
    return tensors.AddBytes(floats, blocks, kPadding,
                            [&](uint8_t byte) { return 127 + exponent + byte % 3; });
  };
  const bool is_unsigned = IsInteger(format) && !IsSignedInteger(format);
  runtime::Quantization how = {
      .format = format,
      .type = type,
      .packed_axis = 2,
      .packed_size = shape[2],
      .block = {std::min<int64_t>(block_rows, shape[1]), std::min<int64_t>(group, shape[2])},
      .zero_point = is_unsigned && zeros != Zeros::kBytes ? (1 << (bits - 1)) - 1.0 : 0,
      .scales = table(2)};
  if (zeros == Zeros::kFloats) how.zeros = table(2);
  if (zeros == Zeros::kBytes) {
    how.zeros = tensors.AddBytes(is_unsigned ? DType::kU8 : DType::kI8, blocks, kPadding,
                                 [&](uint8_t byte) { return byte >> (8 - bits); });
  }
  return {codes, how};
}

std::string QuantizedForm::Describe() const {
  constexpr std::array kZeros = {"", " byte zeros", " float zeros"};
  return runtime::Concat(NameOf(format), " in blocks of ", block_rows, "x", group, " scales ",
                         scale_type ? TraitsOf(*scale_type).name : "alike",
                         kZeros.at(static_cast<int>(zeros)), in_words ? " in words" : "");
}

QuantizedForm RandomForm(std::mt19937& random) {
  using enum QuantizedForm::Zeros;
  const auto chance = [&](unsigned one_in) { return random() % one_in == 0; };
  constexpr int kWhole = 1 << 30;
  constexpr std::array kGroups = {32, 32, 64, 128, 128, 512, kWhole};
  constexpr std::array kBlockRows = {4, 128, kWhole};
  constexpr std::array kScaleTypes = {DType::kF16, DType::kBF16, DType::kF32, DType::kE8M0};
  QuantizedForm form = {.format = static_cast<CodeFormat>(chance(2) ? 0 : random() % 7),
                        .group = kGroups.at(random() % kGroups.size()),
                        .block_rows = chance(4) ? kBlockRows.at(random() % kBlockRows.size()) : 1,
                        .in_words = chance(2)};
  if (chance(3)) form.scale_type = kScaleTypes.at(random() % kScaleTypes.size());
  if (IsInteger(form.format) && form.format != CodeFormat::kInt4 && chance(2)) form.zeros = kBytes;
  return form;
}

std::vector<double> RowOfValues(const runtime::Weight& weight, const HostTensors& tensors,
                                int64_t row) {
  if (!weight.quantization) return tensors.Row(weight.data, row);
  const runtime::Quantization& how = *weight.quantization;
  const int64_t rows = weight.size(1);
  const int64_t table_row = row / rows * how.scales.shape[1] + row % rows / how.block[0];
  const std::vector<double> scales = tensors.Row(how.scales, table_row);
  const std::vector<double> zeros =
      how.zeros ? tensors.Row(*how.zeros, table_row) : std::vector<double>(scales.size());
  const std::byte* codes = tensors.slots()[weight.data.slot].data() + RowOffset(weight.data, row);
  const int bits = BitsOf(how.format);
  std::array<double, 256> of_code{};
  for (int code = 0; code < 1 << bits; ++code)
    of_code.at(code) = ValueOf(how.format, code) - how.zero_point;
  const bool adds = how.has_float_zeros();
  std::vector<double> values(weight.size(2));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const double code =
        of_code[std::to_integer<int>(codes[i * bits / 8]) >> (i * bits % 8) & ((1 << bits) - 1)];
    const int64_t group = i / how.block[1];
    values[i] = adds ? code * scales[group] + zeros[group] : (code - zeros[group]) * scales[group];
  }
  return values;
}

}  // namespace byoblas::test
