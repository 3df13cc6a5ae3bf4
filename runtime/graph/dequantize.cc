#include "runtime/graph/dequantize.h"

#include <algorithm>
#include <cmath>

#include "runtime/graph/kernel_node.h"

namespace byoblas::runtime::op {
namespace {

constexpr ErrorKind kInvalid = ErrorKind::kInvalidGraph;
constexpr ErrorKind kMisfit = ErrorKind::kInvalidArgument;

// Beyond it, f32 could not tell one code from the next.
constexpr double kMaxZeroPoint = 1 << 16;

CodeFormat AsFormat(const Json& json) {
  const auto* found = std::ranges::find(kCodeFormatNames, AsString(json));
  if (found == kCodeFormatNames.end()) {
    std::string names;
    for (const char* name : kCodeFormatNames) names += Concat(names.empty() ? "" : ", ", name);
    Unexpected("one of " + names, json);
  }
  return static_cast<CodeFormat>(found - kCodeFormatNames.begin());
}

std::array<int64_t, 2> AsBlock(const Json& json) {
  const Dims sizes = AsSizes(json);
  if (sizes.size() != 2 || std::ranges::count(sizes, 0) > 0) {
    Fail(kInvalid, "expected two sizes, each positive or -1 for the whole axis, but got ",
         ToString(sizes));
  }
  return {sizes[0], sizes[1]};
}

void CheckTypes(CodeFormat format, const std::vector<DType>& types) {
  const bool is_own_type = (format == CodeFormat::kE4M3 && types[0] == DType::kE4M3) ||
                           (format == CodeFormat::kE5M2 && types[0] == DType::kE5M2);
  if (!IsInteger(types[0]) && !is_own_type) {
    Fail(kInvalid, "expected the ", NameOf(format),
         " codes in words of uint8, int8, uint32 or int32, but got ", types[0]);
  }
  if (IsInteger(types[1])) Fail(kInvalid, "expected a scale of floats, but got ", types[1]);
}

// A scalar or a row stands for a matrix of one row.
Dims AsMatrices(Dims shape) {
  while (shape.size() < 2) shape.insert(shape.begin(), 1);
  return shape;
}

int64_t BlocksIn(int64_t size, int64_t block) {
  if (block == Dequantize::kWholeAxis) return 1;
  return size == kSymbolic ? kSymbolic : size / block + (size % block != 0 ? 1 : 0);
}

bool BroadcastsTo(const Dims& shape, const Dims& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.size(),
                    [](int64_t size, int64_t wanted) {
                      return size == 1 || MayBeEqual({size}, {wanted});
                    });
}

}  // namespace

Dequantize::Dequantize(const KernelNode& node)
    : format(node.Required("format", AsFormat)),
      codes_per_word(8 * SizeOf(node.input_types[0]) / BitsOf(format)),
      axis(node.Optional("axis", AsInteger).value_or(-1)),
      size(node.Optional("size", AsInteger)),
      block(node.Required("block", AsBlock)),
      zero_point(node.Optional("zero_point", AsNumber).value_or(0)) {
  CheckTypes(format, node.input_types);
  if (size && *size < 0) Fail(kInvalid, "expected a size of 0 or more, but got ", *size);
  if (std::abs(zero_point) > kMaxZeroPoint) {
    Fail(kInvalid, "expected a zero_point within ", kMaxZeroPoint, " of 0, but got ", zero_point);
  }
  if (zero_point != 0 && node.inputs.size() > 2 && IsInteger(node.input_types[2])) {
    Fail(kInvalid, "expected integer zeros or a zero_point, but got both");
  }
}

std::vector<Dims> Dequantize::Infer(const std::vector<Dims>& in) const {
  Dims values = in[0];
  const size_t rank = values.size();
  if (rank < 2) Fail(kMisfit, "expected codes of rank 2 or more, but got ", ToString(values));
  const size_t packed = AxisOf(axis, rank);
  if (packed + 2 < rank) {
    Fail(kMisfit, "expected codes that are packed along one of the last two axes, but got axis ",
         axis, " of ", ToString(values));
  }
  if (values[packed] != kSymbolic) values[packed] = CountOf({values[packed], codes_per_word});
  if (size && values[packed] != kSymbolic && *size > values[packed]) {
    Fail(kMisfit, "expected a size of at most the ", values[packed], " codes that ",
         ToString(in[0]), " holds along axis ", axis, ", but got ", *size);
  }
  values[packed] = size.value_or(values[packed]);

  Dims expected = values;
  for (const size_t i : {0, 1})
    expected[rank - 2 + i] = BlocksIn(values[rank - 2 + i], block.at(i));
  const Dims scale = AsMatrices(in[1]);
  if (!MayBeEqual({scale.end() - 2, scale.end()}, {expected.end() - 2, expected.end()}) ||
      !BroadcastsTo(BatchOf(scale), BatchOf(expected))) {
    Fail(kMisfit, "expected a scale of shape ", ToString(expected), " for ", ToString(values),
         " values in blocks of ", ToString({block[0], block[1]}), ", but got ", ToString(in[1]));
  }
  if (in.size() > 2 && !MayBeEqual(AsMatrices(in[2]), scale)) {
    Fail(kMisfit, "expected unpacked zeros of the scale's shape ", ToString(in[1]), ", but got ",
         ToString(in[2]));
  }
  return {values};
}

}  // namespace byoblas::runtime::op
