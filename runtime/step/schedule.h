// Steps in order, and the slots that their views name.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/step/ordering.h"
#include "runtime/step/step.h"

namespace byoblas::runtime {

class Implementation;

struct Slot {
  enum class Kind : uint8_t {
    kArgument,   // An input or output of the call.
    kConstant,   // One of the graph's.
    kConverted,  // A constant in another type or layout, made once.
    kTemporary,  // Lives in the arena.
  };

  Kind kind = Kind::kArgument;
  int64_t bytes = 0;  // The size of a kConverted or kTemporary slot.
  // The cache key of a kConstant or kConverted slot. Within one graph, slots with the same key
  // share a buffer.
  std::string content;
};

// Inputs come first, then outputs, then constants, each in the graph's order.
using Slots = std::vector<Slot>;

[[nodiscard]] inline View NewTemporary(Slots& slots, DType type, Dims shape) {
  View view = View::Dense(static_cast<int>(slots.size()), type, std::move(shape));
  slots.push_back({.kind = Slot::Kind::kTemporary, .bytes = view.count() * SizeOf(type)});
  return view;
}

[[nodiscard]] inline bool IsConstant(const Slots& slots, const View& view) {
  return slots[view.slot].kind == Slot::Kind::kConstant ||
         slots[view.slot].kind == Slot::Kind::kConverted;
}

// Names the elements that a view of a constant shows.
[[nodiscard]] inline std::string ContentOf(const Slots& slots, const View& view) {
  return Concat(slots[view.slot].content, " at ", view.offset, ToString(view.shape),
                ToString(view.strides));
}

// Turns a new temporary into a constant, so that the steps which write it run only once.
inline void MakeConverted(Slots& slots, View& temporary, std::string content) {
  slots[temporary.slot].kind = Slot::Kind::kConverted;
  slots[temporary.slot].content = std::move(content);
  temporary.stable = true;
}

struct Task {
  Step step;
  std::vector<int> nodes;  // The JSON nodes that it serves.
  std::string reason;      // Why it is not part of a neighbour, if it could have been.
  std::shared_ptr<const Implementation> implementation;
  Ordering ordering;
  std::vector<std::vector<int>> nodes_of_products;  // If the step has several; otherwise empty.
  std::string summary;                              // Of the step, in a plan.
};

// Whether the task converts a constant, and so is no part of a call.
[[nodiscard]] inline bool RunsOnce(const Task& task, const Slots& slots) {
  return slots[OutputsOf(task.step).front()->slot].kind == Slot::Kind::kConverted;
}

// Whether a profile times it. A collective would need the other ranks to do so too.
[[nodiscard]] inline bool IsTimed(const Task& task, const Slots& slots) {
  return !RunsOnce(task, slots) && !std::holds_alternative<CollectiveStep>(task.step);
}

}  // namespace byoblas::runtime
