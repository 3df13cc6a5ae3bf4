#pragma once

#include <vector>

#include "runtime/lower/binding.h"

namespace byoblas::runtime {

// The most products that lowering puts in one step: attention's Q, K and V.
inline constexpr size_t kMaxMergedProducts = 3;

// Moves each matmul into an earlier one of the same input, if all else that it reads is there by
// then.
void MergeProducts(const Binding& binding, const Slots& slots, std::vector<Task>& tasks);

}  // namespace byoblas::runtime
