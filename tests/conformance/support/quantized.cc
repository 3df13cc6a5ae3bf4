#include "tests/conformance/support/quantized.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "tests/conformance/support/codes.h"

namespace byoblas::conformance {
namespace {

int64_t CeilDiv(int64_t size, int64_t each) { return (size + each - 1) / each; }

// Codes of fp8 are kept below 2, since their squares would otherwise be all in a few.
std::vector<double> RandomWords(const Form& form, int64_t count, Random& random) {
  const auto mask =
      static_cast<std::byte>(form.format == "e4m3" || form.format == "e5m2" ? 0xbf : 0xff);
  std::vector<double> words(count);
  for (double& word : words) {
    auto bytes = std::bit_cast<std::array<std::byte, 8>>(random.Seed());
    for (std::byte& byte : bytes) byte &= mask;
    word = Decode(form.word, bytes.data());
  }
  return words;
}

double DeviationOfCodes(const std::string& format) {
  if (format.starts_with('e')) return format == "e2m1" ? 3 : 0.5;
  return BitsOfFormat(format) == 4 ? 5 : 80;
}

}  // namespace

Form RandomForm(Random& random, bool usual) {
  const auto is_odd = [&] { return random.Chance(usual ? 0.06 : 0.5); };
  Form form = {.format = random.Pick(
                   {"uint4", "uint4", "uint4", "int4", "uint8", "int8", "e2m1", "e4m3", "e5m2"}),
               .word = random.Pick({kU8, kI8, kU32, kI32}),
               .packs_k = !is_odd(),
               .block_n = is_odd() ? random.Pick({-1, 2, 7, 16, 128}) : 1,
               .block_k = is_odd() ? random.Pick({1, 3, 16, 40, 1000})
                                   : random.Pick({32, 32, 64, 128, 128, -1}),
               .shares_scales = is_odd(),
               .spare_words = is_odd() ? random.Pick({1, 16}) : 0};
  if (form.format == "e4m3" && random.Chance(0.5)) form.word = kE4m3;
  if (form.format == "e5m2" && random.Chance(0.5)) form.word = kE5m2;
  if (random.Chance(0.25))
    form.scale = random.Pick({kF32, kF32, kE8m0, kE8m0, kF16, kBf16, kE4m3, kF64});
  if (form.format.starts_with("uint") && random.Chance(0.4)) form.zero = kU8;
  if (form.format == "int8" && random.Chance(0.4)) form.zero = kI8;
  if (is_odd()) form.zero = random.Pick({kU8, kI8, kU32, kI32, kF16, kBf16, kF32});
  return form;
}

Edge AddQuantized(Case& c, const Form& form, const QuantizedWeight& weight, Random& random,
                  const Placement& place) {
  const auto add = [&](Type type, const Shape& shape, Argument argument) {
    if (place) place(shape, argument);
    return c.Add(type, shape, std::move(argument));
  };
  const size_t rank = weight.shape.size();
  const int bits = BitsOfFormat(form.format);
  const bool packs_last = form.packs_k == weight.k_is_last;
  const Shape block =
      weight.k_is_last ? Shape{form.block_n, form.block_k} : Shape{form.block_k, form.block_n};
  Attributes attributes = {.format = form.format, .block = block};
  if (!packs_last) attributes.axis = random.Chance(0.5) ? -2 : static_cast<int>(rank) - 2;
  if (form.scale) attributes.dtype = weight.type;

  Shape words = weight.shape;
  const int64_t per_word = 8 * SizeOf(form.word) / bits;
  int64_t& packed = words[rank - (packs_last ? 1 : 2)];
  if (packed % per_word != 0 || form.spare_words > 0) attributes.size = packed;
  packed = CeilDiv(packed, per_word) + form.spare_words;
  std::vector<Edge> inputs = {
      add(form.word, words, {.values = RandomWords(form, Count(words), random)})};

  Shape blocks(weight.shape.begin(), weight.shape.end() - 2);
  if (form.shares_scales) blocks.clear();
  for (const size_t axis : {0, 1}) {
    blocks.push_back(block[axis] == -1 ? 1 : CeilDiv(weight.shape[rank - 2 + axis], block[axis]));
  }
  while (form.shares_scales && !blocks.empty() && blocks.front() == 1) blocks.erase(blocks.begin());
  inputs.push_back(
      add(form.scale.value_or(weight.type), blocks,
          {.scale = weight.deviation / DeviationOfCodes(form.format), .density = weight.density}));

  const bool has_integer_zeros = form.zero && IsInteger(*form.zero);
  if (form.format.starts_with("uint") && !has_integer_zeros) {
    attributes.zero_point = (1 << (bits - 1)) - random.Pick({0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.5});
  }
  if (form.zero) {
    Argument zeros = {.scale = weight.deviation, .density = weight.density};
    for (int64_t i = 0; has_integer_zeros && i < Count(blocks); ++i) {
      zeros.values.push_back(static_cast<double>(random.Between(0, (1 << bits) - 1)));
    }
    inputs.push_back(add(*form.zero, blocks, zeros));
  }
  return c.Apply("byoblas.dequantize", inputs, attributes);
}

}  // namespace byoblas::conformance
