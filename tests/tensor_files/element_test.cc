#include "contrib/tensor_files/element.h"

#include <bit>
#include <cmath>
#include <limits>

#include "contrib/tensor_files/host_tensor.h"
#include "tests/tensor_files/fixtures.h"

namespace byoblas::tensor_files {
namespace {

using fixtures::FailsWith;

constexpr DLDataType kF32 = {kDLFloat, 32, 1};
constexpr DLDataType kF16 = {kDLFloat, 16, 1};
constexpr DLDataType kBF16 = {kDLBfloat, 16, 1};
constexpr DLDataType kE4M3 = {kDLFloat8_e4m3fn, 8, 1};
constexpr DLDataType kE5M2 = {kDLFloat8_e5m2, 8, 1};
constexpr DLDataType kI8 = {kDLInt, 8, 1};
constexpr DLDataType kI32 = {kDLInt, 32, 1};
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double Load(DLDataType type, uint32_t bits) { return ElementTypeOf(type).load(&bits); }

uint32_t Store(DLDataType type, double value) {
  uint32_t bits = 0;
  ElementTypeOf(type).store(value, &bits);
  return bits;
}

double RoundTo(DLDataType dtype, double value) {
  return HostTensor(dtype, {1}, {value}).Values()[0];
}

TEST(Element, HasTheLandmarksOfEachFormat) {
  const std::tuple<DLDataType, uint32_t, double> cases[] = {
      {kF16, 0x3c00, 1},      {kF16, 0x7bff, 65504},     {kF16, 0x0001, 0x1p-24},
      {kF16, 0xc100, -2.5},   {kF16, 0x7c00, kInfinity}, {kF16, 0x8000, -0.0},
      {kE4M3, 0x38, 1},       {kE4M3, 0x7e, 448},        {kE4M3, 0x01, 0x1p-9},
      {kE4M3, 0x78, 256},     {kE5M2, 0x3c, 1},          {kE5M2, 0x7b, 57344},
      {kE5M2, 0x01, 0x1p-16}, {kE5M2, 0xfc, -kInfinity}, {kI8, 0x80, -128},
      {kI32, 0xffffffff, -1}, {kF32, 0x3fc00000, 1.5},
  };
  for (const auto& [type, bits, value] : cases) {
    EXPECT_EQ(Load(type, bits), value);
    EXPECT_EQ(Store(type, value), bits) << value;
  }
}

TEST(Element, BFloat16AndE5M2AreTheUpperHalvesOfWiderTypes) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    ASSERT_THAT(Load(kBF16, bits), testing::NanSensitiveDoubleEq(std::bit_cast<float>(bits << 16)));
  }
  for (uint32_t bits = 0; bits < 0x100; ++bits) {
    ASSERT_THAT(Load(kE5M2, bits), testing::NanSensitiveDoubleEq(Load(kF16, bits << 8)));
  }
}

TEST(Element, RoundsBetweenEveryTwoNeighboursToTheNearestOrTheEven) {
  for (const DLDataType type : {kF16, kBF16, kE4M3, kE5M2}) {
    for (uint32_t bits = 0; std::isfinite(Load(type, bits + 1)); ++bits) {
      const double middle = (Load(type, bits) + Load(type, bits + 1)) / 2;
      ASSERT_EQ(Store(type, std::nextafter(middle, 0)), bits);
      ASSERT_EQ(Store(type, middle), bits + bits % 2);
      ASSERT_EQ(Store(type, std::nextafter(middle, kInfinity)), bits + 1);
    }
  }
}

TEST(Element, OverflowsAsTheGraphFormatSays) {
  EXPECT_EQ(RoundTo(kF16, 65519), 65504);
  EXPECT_EQ(RoundTo(kF16, 65520), kInfinity);
  EXPECT_EQ(RoundTo(kBF16, -1e300), -kInfinity);
  EXPECT_EQ(RoundTo(kE4M3, -1e9), -448);
  EXPECT_EQ(RoundTo(kE5M2, 1e9), 57344);
  EXPECT_TRUE(std::isnan(RoundTo(kE4M3, kInfinity)));
  for (const DLDataType type : {kF32, kF16, kBF16, kE4M3, kE5M2}) {
    EXPECT_TRUE(std::isnan(RoundTo(type, std::nan(""))));
  }
}

TEST(Element, IntegersTruncateAndWrap) {
  EXPECT_EQ(RoundTo(kI8, -2.9), -2);
  EXPECT_EQ(RoundTo(kI8, 200), -56);
  EXPECT_EQ(RoundTo(kI32, 0x1p31), -0x1p31);
  EXPECT_EQ(RoundTo(kI32, 1e300), 0);
  EXPECT_EQ(RoundTo(kI32, std::nan("")), 0);
}

TEST(HostTensor, RefusesWhatCannotBeATensor) {
  EXPECT_THAT([] { HostTensor(kF32, {2, 2}, {1, 2, 3}); }, FailsWith("needs 4 values, but got 3"));
  EXPECT_THAT([] { HostTensor(kF32, {-1}); }, FailsWith("negative size"));
  EXPECT_THAT([] { HostTensor(kF32, {1LL << 31, 1LL << 31}); }, FailsWith("2^63 bytes"));
  EXPECT_THAT([] { HostTensor({kDLInt, 64, 1}, {1}); }, FailsWith("unsupported element type"));
}

}  // namespace
}  // namespace byoblas::tensor_files
