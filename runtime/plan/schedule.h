// Steps in order, and the slots that their views name.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/plan/provider.h"
#include "runtime/plan/step.h"

namespace byoblas::runtime {

struct Slot {
  enum class Kind : uint8_t {
    kArgument,   // An input or output of the call.
    kConstant,   // One of the graph's.
    kConverted,  // A constant in another type or layout, made once.
    kTemporary,  // Lives in the arena.
  };

  Kind kind = Kind::kArgument;
  int64_t bytes = 0;    // Of the last two kinds.
  std::string content;  // Of the middle two: equal text means equal bytes, within one graph.
};

// Inputs come first, then outputs, then constants, each in the graph's order.
using Slots = std::vector<Slot>;

[[nodiscard]] inline View NewTemporary(Slots& slots, DType type, Dims shape) {
  View view = View::Dense(static_cast<int>(slots.size()), type, std::move(shape));
  slots.push_back({.kind = Slot::Kind::kTemporary, .bytes = view.count() * SizeOf(type)});
  return view;
}

struct Task {
  Step step;
  std::vector<int> nodes;  // The JSON nodes that it serves.
  std::string reason;      // Why it is not part of a neighbour, if it could have been.
  std::shared_ptr<const Implementation> implementation;
};

// Whether the task converts a constant, and so is no part of a call.
[[nodiscard]] inline bool RunsOnce(const Task& task, const Slots& slots) {
  return slots[OutputOf(task.step).slot].kind == Slot::Kind::kConverted;
}

}  // namespace byoblas::runtime
