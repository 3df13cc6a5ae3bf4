// The suite's own instruments: its rounding is right, and it notices what it is meant to notice.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <set>
#include <string>

#include "tests/conformance/support/conforms.h"
#include "tests/conformance/support/problem.h"
#include "tests/conformance/support/random_case.h"

namespace byoblas::conformance {
namespace {

using testing::HasSubstr;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(Reference, EncodesKnownBitPatterns) {
  const struct {
    Type type;
    double value;
    uint32_t bits;
  } cases[] = {
      {kF32, 0.1, 0x3dcccccd},  {kF32, 0x1p-149, 1},      {kF16, 1, 0x3c00},
      {kF16, -65504, 0xfbff},   {kF16, 65520, 0x7c00},    {kF16, 2049, 0x6800},
      {kF16, 2051, 0x6802},     {kF16, 0x1p-25, 0},       {kF16, 0x1.8p-24, 2},
      {kBf16, 257, 0x4380},     {kBf16, -259, 0xc382},    {kE4m3, 1e6, 0x7e},
      {kE4m3, 0x1p-9, 1},       {kE4m3, kInfinity, 0x7f}, {kE5m2, -1e6, 0xfb},
      {kE5m2, kInfinity, 0x7c}, {kI8, -1.9, 0xff},        {kI8, 300.7, 44},
      {kI32, 0x1p32 + 5, 5},    {kI32, kInfinity, 0},
  };
  for (const auto& [type, value, bits] : cases) {
    uint32_t stored = 0;
    Encode(type, value, reinterpret_cast<std::byte*>(&stored));
    EXPECT_EQ(stored, bits) << NameOf(type) << ' ' << value;
    EXPECT_THAT(Decode(type, reinterpret_cast<const std::byte*>(&bits)),
                testing::NanSensitiveDoubleEq(Round(type, value)));
  }
}

TEST(Reference, TellsAnotherGraphFromTheRightOne) {
  for (const Type type : {kF32, kF16, kBf16}) {
    const auto make = [&](const char* pattern) {
      return MakeCase({.pattern = pattern, .type = type, .a = {32, 64}, .b = {64, 64}});
    };
    EXPECT_THAT(Conforms(make("matmul"), ToJson(make("matmul_transposed"))).message(),
                HasSubstr("are wrong"));
  }
}

TEST(Reference, TellsTheTwoFormsOfGeluApart) {
  for (const Type type : {kF32, kF16, kBf16}) {
    const auto make = [&](const char* name) {
      Case c;
      c.Output(c.Apply(name, {c.Add(type, {256}, {.scale = 2})}));
      return c;
    };
    EXPECT_THAT(Conforms(make("byoblas.gelu"), ToJson(make("byoblas.gelu_tanh"))).message(),
                HasSubstr("are wrong"));
  }
}

TEST(Reference, NoticesOneStrayByte) {
  const Case c = MakeCase({.a = {3, 4}, .b = {4, 5}});
  const Call call(c);
  Bytes result = call.Run(call.Load());
  ASSERT_EQ(call.Verify(result), "");
  result.back() = ~result.back();
  EXPECT_THAT(call.Verify(result), HasSubstr("outside the outputs"));
}

TEST(Reference, RandomCasesReachEveryOperatorAndType) {
  constexpr size_t kOperators = 12 + 10;
  std::set<std::string> operators;
  std::set<Type> types;
  for (uint64_t seed = 0; operators.size() < kOperators || types.size() < kAllTypes.size();
       ++seed) {
    ASSERT_LT(seed, 600) << testing::PrintToString(operators);
    const Case c = RandomCase(seed);
    for (const Node& node : c.nodes()) {
      if (node.argument) continue;
      operators.insert(node.name);
      types.insert(node.results[0].type);
    }
  }
}

}  // namespace
}  // namespace byoblas::conformance
