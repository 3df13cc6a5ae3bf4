// Whole gated blocks, against nothing but their matmuls.
#include <algorithm>
#include <memory>
#include <optional>
#include <string>

#include "bench/baselines.h"
#include "bench/sections.h"
#include "bench/stack.h"

namespace byoblas::bench {
namespace {

struct Widths {
  int64_t model, hidden;
};
constexpr Widths kWidths[] = {{512, 2048},  {576, 1536},  {896, 4864},
                              {2048, 8192}, {2560, 6912}, {4096, 14336}};

// The two products of each block, with no norm, gate or residual. Each reads an input of its own.
Contestant EnterBareMatmuls(const Model& model, DLDataType dtype, int64_t m, const Stack& stack) {
  const Dense up = {dtype, {m, model.up_rows(), model.width}};
  const Dense down = {dtype, {m, model.width, model.hidden}};
  const auto ups = std::make_shared<const Operands>(up);
  const auto downs = std::make_shared<const Operands>(down);
  // A gated block's parameters are its norm's, and then these two.
  const auto call_of = [&stack](const Operands& operands, int64_t call, int64_t block, int which) {
    Call product = operands[0];
    product.inputs[Call::kWeight] = stack.inputs(call)[3 * block + 2 + which];
    return product;
  };
  const Way run_up = CachedMatmul(up, (*ups)[0]);
  const Way run_down = CachedMatmul(down, (*downs)[0]);
  const auto enqueue = [=](int64_t call, CUstream stream) {
    for (int64_t block = 0; block < model.blocks; ++block) {
      run_up(call_of(*ups, call, block, 0), stream);
      run_down(call_of(*downs, call, block, 1), stream);
    }
  };
  const auto expect = [=](int64_t call) {
    const Call last = call_of(*downs, call, model.blocks - 1, 1);
    return Expectation{last.y, Evaluate(down, Sample(last.inputs[Call::kX]), last)};
  };
  return AsCudaGraphs({"bare cuBLASLt", enqueue, expect}, stack.copies());
}

Figures Measure(const Model& model, DLDataType dtype, int64_t m) {
  Stack stack(model, dtype, m);
  Contestants contestants = {EnterBareMatmuls(model, dtype, m, stack), stack.Enter({})};
  std::optional<Stack> shorter;
  if (m == 17) {
    contestants.push_back(shorter.emplace(model, dtype, m - 1).Enter({}));
    contestants.back().name = "a row fewer";
  }
  return WallTime(contestants, {.calls = 2 * stack.copies(), .rounds = 9});
}

}  // namespace

void GatedStacks(const Job& job) {
  for (const auto [width, hidden] : kWidths) {
    constexpr int64_t kBytes = 400 << 20;
    Model model = {"", 1, width, hidden, /*gated=*/true};
    model.blocks = std::min<int64_t>(DivideUp(kBytes, model.weight_bytes()), 32);
    for (const int64_t m : {17, 32, 64, 128, 256}) {
      const std::string name =
          std::to_string(width) + "×" + std::to_string(hidden) + ", m=" + std::to_string(m);
      job.recorder.Record({job.dtype, name, {{"m", m}, {"blocks", model.blocks}}},
                          [&] { return Measure(model, job.dtype, m); });
    }
  }
}

}  // namespace byoblas::bench
