// The checks that every call makes, which therefore allocate nothing once the vectors have grown.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/plan/plan.h"

namespace byoblas::runtime {

// Writes down all that a plan depends on, and the tensors' addresses. It judges nothing: a call
// whose signature equals a plan's is as valid as the one that the plan was made for.
void ReadSignature(const Arguments& arguments, bool has_stream, std::vector<int64_t>& signature,
                   std::vector<std::byte*>& addresses);

// Refuses null data, and outputs that overlap in ways that the plan does not know of.
void CheckAddresses(const Graph& graph, const Plan& plan, std::span<std::byte* const> addresses);

}  // namespace byoblas::runtime
