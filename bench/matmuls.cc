// Sections on the device time of one matmul, with cold weights.
#include <array>
#include <span>
#include <vector>

#include "bench/baselines.h"
#include "bench/card.h"
#include "bench/dense.h"
#include "bench/sections.h"
#include "bench/timing.h"

namespace byoblas::bench {
namespace {

// The layers of GPT-2 and of Llama 8B, at the batch sizes of interactive inference.
std::vector<Size> SmallBatchSizes() {
  constexpr std::array<std::array<int64_t, 2>, 7> kWeights = {{{768, 768},
                                                               {3072, 768},
                                                               {768, 3072},
                                                               {4096, 4096},
                                                               {6144, 4096},
                                                               {14336, 4096},
                                                               {4096, 14336}}};
  std::vector<Size> sizes;
  for (const auto& [n, k] : kWeights) {
    for (const int64_t m : {1, 4, 8, 16}) sizes.push_back({m, n, k});
  }
  return sizes;
}

// Kept apart from the sizes that the kernels and their rule were developed on.
constexpr Size kFurtherSizes[] = {
    {1, 30522, 1024}, {2, 1000, 1000},  {3, 2816, 896},   {5, 1023, 1025}, {7, 5504, 2048},
    {9, 3328, 3328},  {11, 4097, 2050}, {13, 1536, 8960}, {15, 333, 1777}, {24, 1280, 1280}};

constexpr Size kKByNSizes[] = {{1, 768, 768},    {16, 768, 768},   {1, 3072, 768},
                               {16, 3072, 768},  {1, 4096, 4096},  {16, 4096, 4096},
                               {1, 4096, 14336}, {16, 4096, 14336}};

constexpr Size kGeluSizes[] = {
    {1, 3072, 768}, {16, 3072, 768}, {128, 768, 768}, {512, 3072, 768}, {4096, 4096, 4096}};

constexpr Size kLargeSizes[] = {{256, 3072, 768},   {256, 4096, 4096},   {512, 768, 3072},
                                {512, 14336, 4096}, {1024, 4096, 14336}, {1024, 768, 768},
                                {2048, 6144, 4096}, {4096, 4096, 4096}};

// Times the contestants that `enter(dense, operands)` returns, for `like` at each size.
template <typename EnterAll>
void MeasureCold(const Job& job, Dense like, std::span<const Size> sizes, EnterAll enter) {
  constexpr int64_t kFewestCalls = 12;
  for (const Size size : sizes) {
    like.size = size;
    job.recorder.Record(like.AsCase(), [&] {
      const int64_t copies = ColdCopies(size.n * size.k * kElementBytes);
      const Operands operands(like, {.weight = copies});
      // Whole rotations, so that the weights stay cold from one launch of the graph to the next.
      const int64_t calls = DivideUp(kFewestCalls, copies) * copies;
      return DeviceTime(enter(like, operands), {.calls = calls, .rounds = 11});
    });
  }
}

Contestants WithAndWithoutPromise(const Dense& dense, const Operands& operands) {
  return {EnterCublasLt(dense, operands), EnterByoblas(dense, operands),
          EnterByoblas(dense, operands, {.stable = true})};
}

}  // namespace

void SmallBatch(const Job& job) {
  MeasureCold(job, {job.dtype}, SmallBatchSizes(), WithAndWithoutPromise);
}

void FurtherShapes(const Job& job) {
  MeasureCold(job, {job.dtype}, kFurtherSizes, WithAndWithoutPromise);
}

void KByNWeights(const Job& job) {
  MeasureCold(job, {.dtype = job.dtype, .layout = Layout::kKByN}, kKByNSizes,
              WithAndWithoutPromise);
}

void GeluForms(const Job& job) {
  const auto enter = [](const Dense& exact, const Operands& operands) {
    Dense tanh = exact;
    tanh.activation = Activation::kGeluTanh;
    Contestants contestants = {EnterCublasLt(tanh, operands), EnterByoblas(tanh, operands)};
    for (Contestant& contestant : contestants) contestant.name += " tanh";
    contestants.push_back(EnterByoblas(exact, operands));
    return contestants;
  };
  MeasureCold(job, {.dtype = job.dtype, .activation = Activation::kGelu}, kGeluSizes, enter);
}

void LargeBatch(const Job& job) {
  MeasureCold(job, {job.dtype}, kLargeSizes, [&](const Dense& dense, const Operands& operands) {
    return Contestants{
        EnterCublasLt(dense, operands), EnterByoblas(dense, operands),
        EnterByoblas(dense, operands, {.tuned = true, .exhaustive = job.exhaustive})};
  });
}

void UntunedRule(const Job& job) {
  for (const Size size : SmallBatchSizes()) {
    const Dense dense = {job.dtype, size};
    job.recorder.Record(dense.AsCase(), [&] {
      const Operands operands(dense);
      const Call call = operands[0];
      const auto graph = Load(DenseGraph(dense), {.stable = true}, InputsOf(dense, call), call.y);
      Verify(Enter("untuned", dense, operands, RunGraph(dense, graph)), 0);
      const std::string report = graph->Tune(InputsOf(dense, call), {call.y});
      Verify(Enter("tuned", dense, operands, RunGraph(dense, graph)), 0);
      return TuningFigures(report);
    });
  }
}

}  // namespace byoblas::bench
