#include "runtime/lower/merge_products.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace byoblas::runtime {
namespace {

// Kernels take several products only if their weights are laid out alike.
bool AreSiblings(const MatmulStep& first, const MatmulStep& second) {
  const auto layout_of = [](const MatmulStep& step) {
    const Weight& b = step.products.front().b;
    const Quantization how = b.quantization.value_or(Quantization());
    return std::tuple(b.data.type, b.data.strides[1] == 1, b.quantization.has_value(), how.format,
                      how.block_along(1), how.zeros.has_value());
  };
  return first.a == second.a && layout_of(first) == layout_of(second);
}

void Absorb(Task& first, Task& second) {
  if (first.nodes_of_products.empty()) first.nodes_of_products = {first.nodes};
  first.nodes_of_products.push_back(second.nodes);
  std::vector<int> nodes;
  std::ranges::set_union(first.nodes, std::exchange(second.nodes, {}), std::back_inserter(nodes));
  first.nodes = std::move(nodes);
  std::get<MatmulStep>(first.step)
      .products.push_back(std::move(std::get<MatmulStep>(second.step).products.front()));
}

}  // namespace

void MergeProducts(const Binding& binding, const Slots& slots, std::vector<Task>& tasks) {
  // A product that is written over an input must keep its place among that input's readers.
  std::vector<bool> in_place(slots.size());
  for (const int output : binding.overwritten_by) {
    if (output >= 0) in_place[binding.outputs[output].slot] = true;
  }
  // By slot: the last task to write it, and the last matmul of it that could take another product.
  constexpr int kNone = -1;
  std::vector<int> writers(slots.size(), kNone);
  std::vector<int> hosts(slots.size(), kNone);
  for (int i = 0; i < std::ssize(tasks); ++i) {
    Task& task = tasks[i];
    const auto* matmul = std::get_if<MatmulStep>(&task.step);
    const int out = OutputsOf(task.step).front()->slot;
    writers[out] = i;
    if (matmul == nullptr || matmul->products.front().up || in_place[out]) continue;
    int& host = hosts[matmul->a.slot];
    const auto* first = host != kNone ? &std::get<MatmulStep>(tasks[host].step) : nullptr;
    const auto is_ready = [&](const View* input) { return writers[input->slot] < host; };
    if (first != nullptr && first->products.size() < kMaxMergedProducts &&
        AreSiblings(*first, *matmul) && std::ranges::all_of(InputsOf(task.step), is_ready)) {
      Absorb(tasks[host], task);
      writers[out] = host;
    } else {
      host = i;
    }
  }
  std::erase_if(tasks, [](const Task& task) { return task.nodes.empty(); });
}

}  // namespace byoblas::runtime
