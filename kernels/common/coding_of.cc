#include "kernels/common/coding_of.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/common/limits.h"

namespace byoblas::kernels {
namespace {

using runtime::CodeFormat;
using runtime::DType;
using runtime::Quantization;
using runtime::View;
using runtime::Weight;

Codes CodesOf(CodeFormat format) {
  switch (format) {
    case CodeFormat::kUint4:
    case CodeFormat::kInt4:
      return Codes::kInteger4;
    case CodeFormat::kUint8:
    case CodeFormat::kInt8:
      return Codes::kInteger8;
    case CodeFormat::kE2M1:
      return Codes::kE2M1;
    case CodeFormat::kE4M3:
      return Codes::kE4M3;
    case CodeFormat::kE5M2:
      return Codes::kE5M2;
  }
  __builtin_unreachable();
}

// The kernels copy vectors from rows that are packed along k, and count in 32 bits.
bool CanCopyCodes(const Weight& b) {
  const View& codes = b.data;
  return b.CodesPerWord(2) == 1 && codes.strides[1] == 1 && b.size(1) % kRunK == 0 &&
         b.size(1) <= kMaxSize && b.size(2) <= kMaxSize && codes.strides[2] >= 0 &&
         RowsStartAt(codes, 1, runtime::kMaxAlignment / SizeOf(codes.type));
}

// One index serves the scales and the zeros. It must fit an int, also as a count of bytes.
bool CanIndexTables(const Quantization& how) {
  const View& scales = how.scales;
  const auto [begin, end] = scales.extent();
  return (IsHalf(scales.type) || scales.type == DType::kF32 || scales.type == DType::kE8M0) &&
         IsDense(scales, 1) && begin == scales.offset && end - begin <= INT32_MAX &&
         (!how.zeros || how.zeros->strides == scales.strides);
}

// From an index in units of `unit` to its block.
std::optional<int> ShiftOf(const Quantization& how, size_t axis, int unit) {
  if (how.scales.shape[axis] == 1) return Coding::kWhole;
  const auto block = static_cast<uint64_t>(how.block_along(axis));
  if (block % unit != 0 || !std::has_single_bit(block)) return std::nullopt;
  return std::countr_zero(block / unit);
}

// The difference of a code and its zero must be exact in bf16, which any two bytes' is.
bool HasByteZerosOrNone(const Quantization& how) {
  if (!how.zeros) return true;
  if (how.format == CodeFormat::kInt8) return how.zeros->type == DType::kI8;
  return IsInteger(how.format) && !IsSignedInteger(how.format) && how.zeros->type == DType::kU8;
}

std::optional<Coding> CodingOf(const Weight& b) {
  if (!b.quantization || !CanCopyCodes(b) || !CanIndexTables(*b.quantization)) return std::nullopt;
  const Quantization& how = *b.quantization;
  const int bits = BitsOf(how.format);
  const uint32_t flip = !IsSignedInteger(how.format) ? 0 : bits == 4 ? 0x88888888 : 0x80808080;
  const double zero_point = how.zero_point + (flip & ((1U << bits) - 1));
  const bool is_byte = zero_point >= 0 && zero_point <= (IsInteger(how.format) ? UINT8_MAX : 0) &&
                       zero_point == std::floor(zero_point);
  const std::optional<int> run_shift = ShiftOf(how, 1, kRunK);
  const std::optional<int> row_shift = ShiftOf(how, 2, 1);
  if (!is_byte || !run_shift || !row_shift || !HasByteZerosOrNone(how)) return std::nullopt;
  return Coding{.codes = CodesOf(how.format),
                .has_zeros = how.zeros.has_value(),
                .scale_type = how.scales.type,
                .scale_bytes = SizeOf(how.scales.type),
                .flip = flip,
                .zero_point = static_cast<uint32_t>(zero_point),
                .run_shift = *run_shift,
                .row_shift = *row_shift,
                .pitch = static_cast<int>(how.scales.strides[2]),
                .batch_stride = static_cast<int>(how.scales.strides[0]),
                .last_run = static_cast<int>(b.size(1) / kRunK - 1)};
}

}  // namespace

std::vector<const Weight*> WeightsOf(const runtime::MatmulStep& step) {
  std::vector<const Weight*> weights;
  for (const runtime::Product& product : step.products) {
    weights.push_back(&product.b);
    if (product.up) weights.push_back(&product.up->b);
  }
  return weights;
}

std::optional<Coding> CodingOf(const runtime::MatmulStep& step) {
  const std::optional<Coding> coding = CodingOf(step.products.front().b);
  const auto is_alike = [&](const Weight* weight) { return CodingOf(*weight) == coding; };
  return coding && std::ranges::all_of(WeightsOf(step), is_alike) ? coding : std::nullopt;
}

Tables TablesOf(const runtime::Call& call, const Weight& quantized) {
  const std::optional<Quantization>& how = quantized.quantization;
  return how ? Tables{call.Address(how->scales), call.Address(how->zeros)} : Tables();
}

}  // namespace byoblas::kernels
