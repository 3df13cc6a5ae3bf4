#include "bench/timing.h"

#include <exception>
#include <memory>
#include <stdexcept>

#include "bench/card.h"
#include "bench/interleave.h"

namespace byoblas::bench {
namespace {

// Enough for every set of pointers that repeats to have been recorded for replay.
constexpr int kWarmUpRounds = 4;

enum class Until : uint8_t { kEnqueued, kFinished };

void Enqueue(const Contestant& contestant, int64_t first, int64_t count) {
  CUstream stream = card().stream;
  for (int64_t call = first; call < first + count; ++call) contestant.enqueue(call, stream);
}

// Throws unless `run` leaves the values that the contestant expects of this call.
void VerifyRun(const Contestant& contestant, int64_t call, const std::function<void()>& run) {
  Blame(contestant, [&] {
    if (!contestant.expect) {
      run();
      return Wait();
    }
    const Expectation expectation = contestant.expect(call);
    Poison(expectation.output);
    run();
    Compare(expectation);
  });
}

Figures HostClock(const Contestants& contestants, Schedule schedule, Until until) {
  const int64_t warm_up = kWarmUpRounds * schedule.calls;
  for (const Contestant& contestant : contestants) {
    Blame(contestant, [&] { Enqueue(contestant, 0, warm_up); });
    Verify(contestant, warm_up);
  }
  // One count for all, so that nobody finds in the cache the weights that another has just read.
  int64_t next = warm_up + 1;
  return Race(contestants, schedule.rounds, [&](size_t i) {
    const auto settled = Clock::now() + std::chrono::milliseconds(schedule.lead_in_milliseconds);
    for (; Clock::now() < settled; next += schedule.calls) {
      Enqueue(contestants[i], next, schedule.calls);
      Wait();
    }
    const Clock::time_point start = Clock::now();
    Enqueue(contestants[i], next, schedule.calls);
    const Clock::time_point enqueued = Clock::now();
    Wait();
    const Clock::time_point end = until == Until::kEnqueued ? enqueued : Clock::now();
    next += schedule.calls;
    return Microseconds(end - start) / static_cast<double>(schedule.calls);
  });
}

Owned<CUgraphExec> Capture(const Contestant& contestant, int64_t first, int64_t calls) {
  CUgraph graph = nullptr;
  driver().cuStreamBeginCapture(card().stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  try {
    Enqueue(contestant, first, calls);
  } catch (...) {
    // An open capture would fail every later case.
    driver().cuStreamEndCapture.Unchecked(card().stream, &graph);
    const Owned<CUgraph> discarded(graph);
    throw;
  }
  driver().cuStreamEndCapture(card().stream, &graph);
  const Owned<CUgraph> owned(graph);
  return Create(driver().cuGraphInstantiateWithFlags, graph, 0);
}

}  // namespace

void Blame(const Contestant& contestant, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    throw std::runtime_error(contestant.name + ": " + error.what());
  }
}

void Verify(const Contestant& contestant, int64_t call) {
  VerifyRun(contestant, call, [&] { Enqueue(contestant, call, 1); });
}

Contestant AsCudaGraphs(Contestant contestant, int64_t calls) {
  Enqueue(contestant, 0, 1);  // Loads kernels outside the capture.
  const auto graphs = std::make_shared<std::vector<Owned<CUgraphExec>>>();
  for (int64_t call = 0; call < calls; ++call) graphs->push_back(Capture(contestant, call, 1));
  // The old function owns memory that the graphs use.
  contestant.enqueue = [graphs, calls, owner = contestant.enqueue](int64_t call, CUstream stream) {
    driver().cuGraphLaunch((*graphs)[call % calls].get(), stream);
  };
  return contestant;
}

Figures HostTime(const Contestants& contestants, Schedule schedule) {
  return HostClock(contestants, schedule, Until::kEnqueued);
}

Figures WallTime(const Contestants& contestants, Schedule schedule) {
  return HostClock(contestants, schedule, Until::kFinished);
}

Figures DeviceTime(const Contestants& contestants, Schedule schedule, const Contestant* before) {
  const Driver& cu = driver();
  CUstream stream = card().stream;
  std::vector<Owned<CUgraphExec>> graphs;
  for (const Contestant& contestant : contestants) {
    VerifyRun(contestant, schedule.calls - 1, [&] {
      Enqueue(contestant, 0, 1);  // Plans, and loads kernels, outside the capture.
      graphs.push_back(Capture(contestant, 0, schedule.calls));
      cu.cuGraphLaunch(graphs.back().get(), stream);
    });
  }
  const Owned<CUevent> start = Create(cu.cuEventCreate, CU_EVENT_DEFAULT);
  const Owned<CUevent> end = Create(cu.cuEventCreate, CU_EVENT_DEFAULT);
  return Race(contestants, schedule.rounds, [&](size_t i) {
    // Either way, the state of the cache does not depend on whose turn came last.
    before != nullptr ? Enqueue(*before, 0, 1) : cu.cuGraphLaunch(graphs[i].get(), stream);
    cu.cuEventRecord(start.get(), stream);
    cu.cuGraphLaunch(graphs[i].get(), stream);
    cu.cuEventRecord(end.get(), stream);
    Wait();
    float milliseconds = 0;
    cu.cuEventElapsedTime(&milliseconds, start.get(), end.get());
    return 1e3 * milliseconds / static_cast<double>(schedule.calls);
  });
}

Figures Race(const Contestants& contestants, int rounds,
             const std::function<double(size_t)>& round) {
  const std::vector<double> medians = InterleavedMedians(contestants.size(), rounds, round);
  Figures figures;
  figures.reserve(medians.size());
  for (size_t i = 0; i < medians.size(); ++i) {
    figures.push_back({contestants[i].name, medians[i], contestants[i].note});
  }
  return figures;
}

}  // namespace byoblas::bench
