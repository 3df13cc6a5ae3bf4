// The library runs only the best set of vector kernels that the processor has. This runs them all.
#include "contrib/cpu/vector_kernels.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "runtime/files/small_float.h"

namespace byoblas::cpu {
namespace {

using runtime::CodeFormat;
using runtime::DType;

// Sums of such products are exact in f32, in any order.
template <typename Element>
std::vector<Element> SmallIntegers(int64_t count, std::mt19937& random) {
  std::vector<Element> elements;
  while (std::ssize(elements) < count)
    elements.push_back(static_cast<Element>(static_cast<double>(random() % 31) - 15));
  return elements;
}

template <typename Element>
void ExpectExactProduct(const VectorKernels& kernels, DType type, bool k_major,
                        std::mt19937& random) {
  const auto up_to = [&](unsigned most) { return 1 + static_cast<int64_t>(random() % most); };
  Panel panel = {.type = type, .m = up_to(9), .n = up_to(50), .k = up_to(70)};
  // The vectors end where the operands do, so that a sanitizer sees any read beyond.
  const auto weights = SmallIntegers<Element>(panel.n * panel.k, random);
  const auto x = SmallIntegers<float>(panel.m * panel.k, random);
  std::vector<float> sums = SmallIntegers<float>(panel.m * panel.n, random);
  std::vector<float> expected = sums;
  for (int64_t i = 0; i < panel.m * panel.n; ++i) {
    for (int64_t k = 0, column = i % panel.n; k < panel.k; ++k) {
      expected[i] +=
          x[i / panel.n * panel.k + k] *
          static_cast<float>(weights[k_major ? column * panel.k + k : k * panel.n + column]);
    }
  }
  panel.weights = reinterpret_cast<const std::byte*>(weights.data());
  panel.weight_pitch = k_major ? panel.k : panel.n;
  panel.x = x.data();
  panel.x_pitch = panel.k;
  panel.sums = sums.data();
  panel.sum_pitch = panel.n;
  (k_major ? kernels.multiply_nk : kernels.multiply_kn)(panel);
  EXPECT_EQ(sums, expected) << panel.m << 'x' << panel.n << 'x' << panel.k;
}

TEST(VectorKernels, MultiplyEveryTypeLayoutAndEdge) {
  std::mt19937 random(0);
  for (const VectorKernels& kernels : SupportedKernels()) {
    for (int i = 0; i < 200; ++i) {
      ExpectExactProduct<float>(kernels, DType::kF32, i % 2 == 0, random);
      ExpectExactProduct<files::Float16>(kernels, DType::kF16, i % 2 == 0, random);
      ExpectExactProduct<files::BFloat16>(kernels, DType::kBF16, i % 2 == 0, random);
    }
  }
}

// //tests/conformance checks the values of single codes against an independent reference.
TEST(VectorKernels, DecodeEveryByteAsSingleCodesAre) {
  std::vector<std::byte> codes(256 + 7);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<std::byte>(i);
  const std::vector<Affine<float>> affines = {{0, 1, 0}, {8, -0.5, 3}, {-3, 2, 0}};
  for (const VectorKernels& kernels : SupportedKernels()) {
    for (size_t index = 0; index < runtime::kCodeFormatNames.size(); ++index) {
      const auto format = static_cast<CodeFormat>(index);
      const int per_byte = 8 / BitsOf(format);
      std::vector<float> values(codes.size() * per_byte - 1);
      kernels.decode({format, codes.data(), 64, 256, affines.data()}, values);
      for (size_t i = 0; i < values.size(); ++i) {
        const float expected =
            affines[(i + 192) / 256](ValueOfCode(format, i / per_byte % 256 >> i % per_byte * 4));
        ASSERT_TRUE(std::isnan(expected) ? std::isnan(values[i]) : values[i] == expected)
            << NameOf(format) << " code " << i;
      }
    }
  }
}

TEST(VectorKernels, MultiplyCodesOfEveryFormat) {
  constexpr int64_t kK = 128;
  std::mt19937 random(0);
  // These bits keep the 8-bit floats finite and within a few octaves, so that the sums are exact.
  std::vector<std::byte> codes(kWeightRows * kK);
  for (std::byte& code : codes) code = static_cast<std::byte>((random() & 0x8f) | 0x30);
  const std::vector<Affine<float>> affines = {{0, 1, 0}, {8, -0.5, 3}, {-3, 2, 0},
                                              {1, 1, 1}, {0, 4, 0},    {2, -1, 0}};
  for (const VectorKernels& kernels : SupportedKernels()) {
    for (size_t index = 0; index < runtime::kCodeFormatNames.size(); ++index) {
      const auto format = static_cast<CodeFormat>(index);
      const int per_byte = 8 / BitsOf(format);
      CodeRuns runs;
      for (int j = 0; j < kWeightRows; ++j) runs[j] = {format, &codes[j * kK], 32, 64, &affines[j]};
      constexpr int64_t kM = 7;
      const auto n = static_cast<int64_t>(1 + index % kWeightRows);
      const auto x = SmallIntegers<float>(kM * kK, random);
      std::vector<float> sums = SmallIntegers<float>(kM * n, random);
      std::vector<float> expected = sums;
      for (int64_t i = 0; i < kM * n; ++i) {
        const CodeRun& run = runs[i % n];
        for (int64_t k = 0; k < kK; ++k) {
          const uint32_t bits =
              std::to_integer<uint32_t>(run.codes[k / per_byte]) >> k % per_byte * 4;
          expected[i] += x[i / n * kK + k] * run.affines[(k + 32) / 64](ValueOfCode(format, bits));
        }
      }
      kernels.multiply_codes({.x = x.data(),
                              .x_pitch = kK,
                              .sums = sums.data(),
                              .sum_pitch = n,
                              .m = kM,
                              .n = n,
                              .k = kK},
                             runs);
      EXPECT_EQ(sums, expected) << NameOf(format);
    }
  }
}

}  // namespace
}  // namespace byoblas::cpu
