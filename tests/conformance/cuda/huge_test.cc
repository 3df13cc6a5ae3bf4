// Sizes that overflow 32 bits. Only sampled elements are written and checked; the rest of each
// operand is whatever the memory held, which no sampled result depends on.
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "tests/conformance/support/conforms.h"
#include "tests/conformance/support/device.h"

namespace byoblas::conformance {
namespace {

constexpr int64_t kTwoTo31 = int64_t{1} << 31;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A dense f16 tensor on the card.
class Huge {
 public:
  explicit Huge(Shape shape) : shape_(std::move(shape)), memory_(Device(), 2 * Count(shape_)) {}

  [[nodiscard]] DLTensor tensor() const {
    return DenseTensor(memory_.data(), Device(), kFloat16, shape_);
  }

  void Write(int64_t start, const std::vector<Interval>& values) {
    Bytes bytes(2 * values.size());
    for (size_t i = 0; i < values.size(); ++i) Encode(kF16, values[i].low, &bytes[2 * i]);
    Check(byoblas_memory_copy(Device(), At(start), bytes.data(), bytes.size(), nullptr));
  }

  // Copies one expanded zero into a matrix.
  void Clear() {
    Case c;
    const Edge zero =
        c.Add(kF16, {1, 1}, {.layout = {{0, 0}}, .values = {0}, .declared = Shape(2, kAnySize)});
    c.Output(c.Apply("byoblas.relu", {zero}));
    Call call(c);
    call.inputs[0].shape = shape_.data();
    call.Load().Run(call.inputs, {tensor()});
    Synchronize(Device());
  }

  void Poison(int64_t start, size_t count) {
    Write(start, std::vector(count, Interval{kNan, kNan}));
  }

  [[nodiscard]] testing::AssertionResult Holds(int64_t start, const Array& expected) const {
    Bytes bytes(2 * expected.elements.size());
    Check(byoblas_memory_copy(Device(), bytes.data(), At(start), bytes.size(), nullptr));
    for (size_t i = 0; i < expected.elements.size(); ++i) {
      const double value = Decode(kF16, &bytes[2 * i]);
      if (Stored(kF16, expected.elements[i]).Contains(value)) continue;
      return testing::AssertionFailure() << "element " << start + i << " is " << value << ", not "
                                         << expected.elements[i].middle();
    }
    return testing::AssertionSuccess();
  }

 private:
  [[nodiscard]] void* At(int64_t index) const {
    return static_cast<std::byte*>(memory_.data()) + 2 * index;
  }

  Shape shape_;
  Memory memory_;
};

// A small case that stands for part of a huge call, and where its tensors start in the huge ones.
struct Sample {
  Case small;
  std::vector<int64_t> input_starts;
  int64_t output_start;

  [[nodiscard]] const Array& expected() const { return small[small.heads()[0].edge]; }
};

// a·b, with every size left open.
Case Product(const Shape& a, const Shape& b, uint64_t a_seed, uint64_t b_seed,
             const Attributes& attributes = {}) {
  Case c;
  const auto add = [&](const Shape& shape, uint64_t seed) {
    Argument argument = {.declared = Shape(shape.size(), kAnySize)};
    Random random(seed);
    argument.values.resize(Count(shape));
    std::ranges::generate(argument.values, [&] { return 4 * random.Fraction() - 2; });
    return c.Add(kF16, shape, argument);
  };
  c.Output(c.Apply("byoblas.matmul", {add(a, a_seed), add(b, b_seed)}, attributes));
  return c;
}

void ExpectSamples(const std::vector<Huge*>& inputs, Huge& out,
                   const std::vector<Sample>& samples) {
  std::vector<DLTensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    tensors.push_back(inputs[i]->tensor());
    for (const Sample& s : samples) inputs[i]->Write(s.input_starts[i], s.small[{i, 0}].elements);
  }
  for (const char* kernels : {"1", "0"}) {
    Graph graph(ToJson(samples[0].small));
    graph.SetOption("kernels", kernels);
    for (const Sample& s : samples) out.Poison(s.output_start, s.expected().elements.size());
    graph.Run(tensors, {out.tensor()});
    for (const Sample& s : samples) {
      EXPECT_TRUE(out.Holds(s.output_start, s.expected())) << "kernels=" << kernels;
    }
  }
}

TEST(Huge, BatchesThatLie2To31ElementsApart) {
  constexpr int64_t kM = 65536;
  constexpr int64_t kN = 32768;
  constexpr int64_t kK = 8;
  Huge a({2, kM, kK});
  Huge b({2, kK, kN});
  Huge out({2, kM, kN});
  std::vector<Sample> samples;
  for (const int64_t row : {int64_t{0}, kM - 1, kM, 2 * kM - 1}) {
    const int64_t batch = row / kM;
    samples.push_back(
        {Product({1, 1, kK}, {1, kK, kN}, row + 2, batch), {row * kK, batch * kK * kN}, row * kN});
  }
  ExpectSamples({&a, &b}, out, samples);
}

// Windows at both ends of an axis of kLong, and across the places where one might cut it.
constexpr int64_t kLong = kTwoTo31 + 1000;
constexpr int64_t kWindow = 64;
constexpr int64_t kWindowStarts[] = {0, kTwoTo31 / 2 - 32, kTwoTo31 - 32, kLong - kWindow};

TEST(Huge, MoreThan2To31Rows) {
  Huge a({kLong, 2});
  Huge b({2, 1});
  Huge out({kLong, 1});
  std::vector<Sample> samples;
  for (const int64_t row : kWindowStarts) {
    samples.push_back({Product({kWindow, 2}, {2, 1}, row + 1, 0), {2 * row, 0}, row});
  }
  ExpectSamples({&a, &b}, out, samples);
}

TEST(Huge, MoreThan2To31Columns) {
  Huge a({1, 2});
  Huge b({kLong, 2});
  Huge out({1, kLong});
  std::vector<Sample> samples;
  for (const int64_t column : kWindowStarts) {
    samples.push_back({Product({1, 2}, {kWindow, 2}, 0, column + 1, {.transpose_b = true}),
                       {0, 2 * column},
                       column});
  }
  ExpectSamples({&a, &b}, out, samples);
}

TEST(Huge, MoreThan2To31Batches) {
  Huge a({kLong, 1, 2});
  Huge b({kLong, 2, 1});
  Huge out({kLong, 1, 1});
  std::vector<Sample> samples;
  for (const int64_t batch : kWindowStarts) {
    samples.push_back({Product({kWindow, 1, 2}, {kWindow, 2, 1}, batch + 1, batch + 2),
                       {2 * batch, 2 * batch},
                       batch});
  }
  ExpectSamples({&a, &b}, out, samples);
}

TEST(Huge, ASumOfMoreThan2To31Terms) {
  constexpr int64_t kTerms = kWindow * std::size(kWindowStarts);
  const Case small = Product({1, kTerms}, {1, kTerms}, 1, 2, {.transpose_b = true});
  Huge a({1, kLong});
  Huge b({1, kLong});
  size_t node = 0;
  for (Huge* operand : {&a, &b}) {
    operand->Clear();
    auto window = small[{node++, 0}].elements.begin();
    for (const int64_t start : kWindowStarts) {
      operand->Write(start, {window, window + kWindow});
      window += kWindow;
    }
  }
  Huge out({1, 1});
  out.Poison(0, 1);
  Graph(ToJson(small)).Run({a.tensor(), b.tensor()}, {out.tensor()});
  EXPECT_TRUE(out.Holds(0, small[small.heads()[0].edge]));
}

TEST(Huge, MoreThan2To31ElementsOfAnActivation) {
  Huge x({kLong});
  Huge out({kLong});
  std::vector<Sample> samples;
  for (const int64_t start : kWindowStarts) {
    Case c(start);
    c.Output(c.Apply("byoblas.silu", {c.Add(kF16, {kWindow}, {.declared = Shape{kAnySize}})}));
    samples.push_back({c, {start}, start});
  }
  ExpectSamples({&x}, out, samples);
}

}  // namespace
}  // namespace byoblas::conformance
