#include "runtime/select/early_reads.h"

#include <algorithm>
#include <utility>

#include "runtime/backend/provider.h"

namespace byoblas::runtime {

bool GainsFromSettling(const Step& step) {
  const auto gains = [](const auto& weights) {
    return !Ordering().MayReadEarly(weights) && Ordering{.settled = true}.MayReadEarly(weights);
  };
  if (const auto* norm = std::get_if<NormStep>(&step)) return gains(norm->norm);
  const auto* matmul = std::get_if<MatmulStep>(&step);
  if (matmul == nullptr) return false;
  return (matmul->norm && gains(*matmul->norm)) ||
         std::ranges::any_of(matmul->products, [&](const Product& product) {
           return gains(product.b) || (product.up && gains(product.up->b));
         });
}

std::vector<Task> ResolveInOrder(std::vector<Task> tasks, Ordering whole, const Slots& slots,
                                 const std::function<std::vector<Task>(const Task&)>& resolve) {
  // Settling delays the next kernel a little, so it is asked for only on behalf of one that gains.
  size_t last_to_gain = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (GainsFromSettling(tasks[i].step)) last_to_gain = i;
  }
  bool settled = whole.settled;
  std::vector<Task> resolved;
  resolved.reserve(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    Task& task = tasks[i];
    task.ordering = {.settled = settled,
                     .must_settle = !settled && (whole.must_settle || i < last_to_gain)};
    for (Task& part : resolve(task)) {
      // A task that converts a constant runs once, before any call.
      settled |= part.implementation->traits().settles && !RunsOnce(part, slots);
      resolved.push_back(std::move(part));
    }
  }
  return resolved;
}

}  // namespace byoblas::runtime
