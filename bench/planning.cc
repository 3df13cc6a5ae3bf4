// What the host pays for a sequence length that a graph has not seen yet.
#include <string>
#include <vector>

#include "bench/interleave.h"
#include "bench/sections.h"
#include "bench/stack.h"

namespace byoblas::bench {
namespace {

// The time of Prepare, which plans and enqueues nothing, as a median over the lengths.
Figures Measure(const Model& model, DLDataType dtype, int64_t least, int64_t most) {
  constexpr int kRounds = 15;
  Stack stack(model, dtype, most);
  Verify(stack.Enter({}), 0);
  const Graph graph(StackGraph(model, dtype));
  std::vector<DLTensor> inputs(stack.inputs(0).begin(), stack.inputs(0).end());
  DLTensor output = stack.output();
  Shape shape = {most, model.width};
  inputs[0].shape = output.shape = shape.data();
  graph.Prepare(inputs, {output}, card().stream);
  return Race({{"byoblas"}}, kRounds, [&](size_t /*contestant*/) {
    shape[0] -= (most - least) / kRounds;
    const Clock::time_point start = Clock::now();
    graph.Prepare(inputs, {output}, card().stream);
    return Microseconds(Clock::now() - start);
  });
}

}  // namespace

void NewLengths(const Job& job) {
  for (Model model : {kModels[0], kModels[1]}) {
    model.blocks = 32;
    for (const auto& [least, most] : {std::pair{1, 16}, {17, 128}, {129, 512}}) {
      const std::string name =
          model.name + (", m=" + std::to_string(least)) + "–" + std::to_string(most);
      job.recorder.Record({job.dtype, name},
                          [&] { return Measure(model, job.dtype, least, most); });
    }
  }
}

}  // namespace byoblas::bench
