#include "contrib/cpu/decoder.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace byoblas::cpu {
namespace {

using runtime::Call;
using runtime::DequantizeStep;
using runtime::View;

template <typename T>
class Dequantize final : public runtime::Implementation {
 public:
  explicit Dequantize(const DequantizeStep& step)
      : Implementation({.name = "cpu dequantize"}), decoder_(step.weight), out_(step.out) {}

  void Enqueue(const Call& call) const override {
    std::array<T, Decoder<T>::kMostValues> piece;
    for (int64_t line = 0; line < out_.shape[0] * out_.shape[1]; ++line) {
      for (int64_t column = 0; column < out_.shape[2]; column += std::ssize(piece)) {
        const Position at = {line / out_.shape[1], line % out_.shape[1], column};
        const int64_t count = std::min(std::ssize(piece), out_.shape[2] - column);
        decoder_.Decode(call, at, std::span(piece).first(count));
        Store(piece.data(), RunAt(call, out_, at, count));
      }
    }
  }

 private:
  Decoder<T> decoder_;
  View out_;
};

}  // namespace

Run RunAt(const Call& call, const View& view, Position at, int64_t count) {
  const int64_t index =
      at.batch * view.strides[0] + at.row * view.strides[1] + at.column * view.strides[2];
  return {view.type, call.Address(view) + index * SizeOf(view.type), view.strides[2], count};
}

template <typename T>
Decoder<T>::Decoder(runtime::Weight weight)
    : weight_(std::move(weight)),
      how_(weight_.quantization.value()),
      is_dense_(weight_.CodesPerWord(1) == 1 && weight_.data.strides[2] == 1 &&
                (how_.scales.shape[2] == 1 || how_.block_along(2) * BitsOf(how_.format) % 8 == 0)) {
}

template <typename T>
bool Decoder<T>::has_whole_steps() const {
  return is_dense_ && weight_.size(2) % kCodeStep == 0 && how_.block_along(2) % kCodeStep == 0;
}

template <typename T>
CodeRun Decoder<T>::CodesAt(const Call& call, Position at, int64_t count, Affine<T>* affines) const
  requires std::same_as<T, float>
{
  const std::byte* row = RunAt(call, weight_.data, {at.batch, at.row, 0}, 0).first;
  return {how_.format, row + at.column * BitsOf(how_.format) / 8,
          LoadAffines(call, at, count, affines), how_.block_along(2), affines};
}

template <typename T>
void Decoder<T>::Decode(const Call& call, Position at, std::span<T> values) const {
  std::array<Affine<T>, kMostValues> affines;
  if constexpr (std::same_as<T, float>) {
    if (is_dense_)
      return kernels_.decode(CodesAt(call, at, std::ssize(values), affines.data()), values);
  }
  const int64_t block = how_.block_along(2);
  const int64_t first_block = LoadAffines(call, at, std::ssize(values), affines.data());
  const int bits = BitsOf(how_.format);
  const int per_column = weight_.CodesPerWord(1);
  const std::byte* row = RunAt(call, weight_.data, {at.batch, at.row / per_column, 0}, 0).first;
  const int64_t step = weight_.data.strides[2] * SizeOf(weight_.data.type);
  const int shift = std::countr_zero<unsigned>(weight_.CodesPerWord(2));
  const int64_t first_bit = at.row % per_column * bits;
  const Affine<T>* affine = affines.data();
  for (int64_t column = at.column, end = column + first_block; T& value : values) {
    if (column == end) ++affine, end += block;
    const int64_t bit = first_bit + (column & ((1 << shift) - 1)) * bits;
    const auto byte = std::to_integer<uint32_t>(row[(column++ >> shift) * step + bit / 8]);
    value = (*affine)(ValueOfCode(how_.format, byte >> bit % 8));
  }
}

template <typename T>
int64_t Decoder<T>::LoadAffines(const Call& call, Position at, int64_t count,
                                Affine<T>* affines) const {
  const int64_t block = how_.block_along(2);
  const int64_t skipped = at.column % block;
  const int64_t blocks = (skipped + count + block - 1) / block;
  const Position first = {at.batch, at.row / how_.block_along(1), at.column / block};
  std::array<T, kMostValues> loaded;
  Load(RunAt(call, how_.scales, first, blocks), loaded.data());
  const auto zero_point = static_cast<float>(how_.zero_point);
  for (int64_t i = 0; i < blocks; ++i) affines[i] = {zero_point, loaded[i], -T{0}};
  if (how_.zeros) {
    Load(RunAt(call, *how_.zeros, first, blocks), loaded.data());
    const auto zero = how_.has_float_zeros() ? &Affine<T>::after : &Affine<T>::before;
    for (int64_t i = 0; i < blocks; ++i) affines[i].*zero = loaded[i];
  }
  return block - skipped;
}

template class Decoder<float>;

std::shared_ptr<const runtime::Implementation> ImplementDequantize(const DequantizeStep& step) {
  if (step.quantization().wide()) return std::make_shared<Dequantize<double>>(step);
  return std::make_shared<Dequantize<float>>(step);
}

}  // namespace byoblas::cpu
