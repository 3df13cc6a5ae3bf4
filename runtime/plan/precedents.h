// A model's layers pose the same few steps over and over, on different buffers. Each is resolved
// once for a plan, and its repeats share the implementations.
#pragma once

#include <optional>
#include <vector>

#include "runtime/step/schedule.h"

namespace byoblas::runtime {

class Precedents {
 public:
  // What became of an earlier task that differed only in its slots, now on this one's. Its new
  // temporaries are added to `slots`.
  [[nodiscard]] std::optional<std::vector<Task>> Follow(const Task& task, Slots& slots) const;

  // `parts` is what the task became. The slots from `first_new` on were made for them.
  void Add(const Task& task, const std::vector<Task>& parts, const Slots& slots, size_t first_new);

 private:
  struct Precedent {
    Task task;
    std::vector<Task> parts;
    std::vector<int> temporaries;
  };

  std::vector<Precedent> precedents_;  // The latest few.
};

}  // namespace byoblas::runtime
