// Three clocks. Each checks its contestants' values, then interleaves them and takes medians.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "bench/libraries.h"
#include "bench/reference.h"
#include "bench/results.h"

namespace byoblas::bench {

// Calls are numbered, and the number chooses the tensors.
struct Contestant {
  std::string name;
  std::function<void(int64_t call, CUstream)> enqueue;
  std::function<Expectation(int64_t call)> expect = nullptr;  // Null if there is no output.
  std::string note = {};
};

using Contestants = std::vector<Contestant>;

struct Schedule {
  int64_t calls;  // In each round.
  int rounds;
  // Untimed work of the same kind before each turn. Large matmuls run at the card's power limit,
  // where the clock depends on what ran in the last moments.
  int lead_in_milliseconds = 0;
};

// Runs `work`, and puts the contestant's name before the message of any failure.
void Blame(const Contestant& contestant, const std::function<void()>& work);

// Makes one call, and throws unless its values are right.
void Verify(const Contestant& contestant, int64_t call);

// The same work, as one CUDA graph for each of the first `calls`, through which later calls rotate.
[[nodiscard]] Contestant AsCudaGraphs(Contestant contestant, int64_t calls);

// Until the last call returns. A round must be too short to fill the launch queue.
[[nodiscard]] Figures HostTime(const Contestants& contestants, Schedule schedule);

// Until the device has finished the last call.
[[nodiscard]] Figures WallTime(const Contestants& contestants, Schedule schedule);

// With a round's calls captured into one CUDA graph, between two events. The graph follows an
// untimed launch of itself, or of `before`, either of which must outlast the host's cost of it.
[[nodiscard]] Figures DeviceTime(const Contestants& contestants, Schedule schedule,
                                 const Contestant* before = nullptr);

// `round(i)` gives the microseconds of one call by contestant i.
[[nodiscard]] Figures Race(const Contestants& contestants, int rounds,
                           const std::function<double(size_t)>& round);

}  // namespace byoblas::bench
