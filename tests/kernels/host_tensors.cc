#include "tests/kernels/host_tensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace byoblas::test {
namespace {

using runtime::Dims;
using runtime::DType;
using runtime::View;

constexpr int64_t kPadding = 8;  // In elements, so that it keeps 16-bit rows aligned.
constexpr int64_t kGuardBytes = 256;

// For zero, and for normal numbers that the type holds exactly.
uint64_t Encode(DType type, double value) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == DType::kF64) return std::bit_cast<uint64_t>(value);
  if (type == DType::kF32 || value == 0) return bits;
  if (type == DType::kBF16) return bits >> 16;
  if (type != DType::kF16) throw std::invalid_argument("no encoder for this type");
  return (bits >> 31 << 15) | (((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10));
}

double DecodeF16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int mantissa = bits & 1023;
  if (exponent == 31) return NAN;  // No test expects an infinity.
  const double size = exponent == 0 ? mantissa : (1024.0 + mantissa) * (1 << (exponent - 1));
  return size * (1 - 2 * (bits >> 15)) * 0x1p-24;
}

template <typename Stored>
std::vector<double> Gather(const std::byte* first, const View& view, const auto& decode) {
  std::vector<double> values(view.shape.back());
  const int64_t stride = view.strides.back() * int64_t{sizeof(Stored)};
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    Stored stored{};
    std::memcpy(&stored, first + i * stride, sizeof(stored));
    values[i] = decode(stored);
  }
  return values;
}

}  // namespace

View HostTensors::AddOutput(DType type, const Dims& shape, bool misaligned) {
  return Add(type, shape, kPadding, misaligned);
}

View HostTensors::AddBytes(DType type, const Dims& shape, int padding,
                           const std::function<uint8_t(uint8_t)>& draw) {
  View view = Add(type, shape, padding, /*misaligned=*/false);
  for (int64_t row = 0, rows = RowCount(view); row < rows; ++row) {
    std::generate_n(slots_.back().begin() + RowOffset(view, row), shape.back() * SizeOf(type),
                    [&] { return std::byte{draw(Random() >> 56)}; });
  }
  return view;
}

View HostTensors::Add(DType type, const Dims& shape, int64_t padding, bool misaligned) {
  Dims padded = shape;
  padded.back() += padding;
  View view = View::Dense(static_cast<int>(slots_.size()), type, padded);
  slots_.emplace_back(view.count() * SizeOf(type) + 2 * kGuardBytes, kPoison);
  view.offset = kGuardBytes + (misaligned ? SizeOf(type) : 0);
  view.shape = shape;
  if (shape.back() == 1) view.strides.back() = 0;
  return view;
}

View HostTensors::AddInput(DType type, const Dims& shape, Values values, bool misaligned) {
  View view = AddOutput(type, shape, misaligned);
  std::array<uint64_t, 128> codes{};
  for (int i = 0; i < 128; ++i) {
    codes[i] = Encode(type, values.scale * (values.centre + (i - 64) / 64.0));
  }
  const size_t bytes = SizeOf(type);
  for (int64_t row = 0, rows = RowCount(view); row < rows; ++row) {
    std::byte* to = slots_.back().data() + RowOffset(view, row);
    for (int64_t column = 0; column < shape.back(); ++column, to += bytes) {
      const uint64_t* code = &codes[Random() >> 57];
      // A constant size lets the compiler inline the copy of the many 16-bit weights.
      bytes == 2 ? std::memcpy(to, code, 2) : std::memcpy(to, code, bytes);
    }
  }
  return view;
}

std::vector<double> HostTensors::Row(const View& view, int64_t row) const {
  return DecodeRow(slots_[view.slot], view, row);
}

int64_t RowOffset(const View& view, int64_t row) {
  int64_t elements = 0;
  for (size_t axis = view.rank() - 1; axis-- > 0; row /= view.shape[axis]) {
    elements += row % view.shape[axis] * view.strides[axis];
  }
  return view.offset + elements * SizeOf(view.type);
}

std::vector<double> DecodeRow(const Bytes& slot, const View& view, int64_t row) {
  const std::byte* first = slot.data() + RowOffset(view, row);
  const auto as_stored = [](double value) { return value; };
  if (view.type == DType::kU8) return Gather<uint8_t>(first, view, as_stored);
  if (view.type == DType::kI8) return Gather<int8_t>(first, view, as_stored);
  if (view.type == DType::kE8M0) {
    return Gather<uint8_t>(first, view, [](int bits) { return std::ldexp(1, bits - 127); });
  }
  if (view.type == DType::kF64) return Gather<double>(first, view, as_stored);
  if (view.type == DType::kF32) return Gather<float>(first, view, as_stored);
  if (view.type == DType::kF16) return Gather<uint16_t>(first, view, DecodeF16);
  return Gather<uint16_t>(first, view,
                          [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
}

}  // namespace byoblas::test
