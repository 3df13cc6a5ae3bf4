#include <algorithm>
#include <chrono>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "contrib/cli/agreement.h"
#include "contrib/cli/commands.h"
#include "contrib/cli/job.h"
#include "contrib/cli/text.h"

namespace byoblas::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr int kWarmUpCalls = 5;  // Enough for a replay to be recorded, and launched.
constexpr int kLeastRounds = 5;
constexpr auto kLeastTime = std::chrono::milliseconds(500);
constexpr Microseconds kRoundTime = std::chrono::milliseconds(5);
constexpr int kMostLaunches = 256;  // In a round. A full queue would hold the host back.
// Ranks must make the same calls, so for them no clock may decide how many.
constexpr int kCallsOfRanks = 16;
constexpr int kRoundsOfRanks = 25;

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// One way of running the job, with tensors of its own.
class Contender {
 public:
  Contender(const Job& job, const Graph& graph) : graph_(graph), call_(job) {
    const Signature& tensors = call_.signature();
    steps_ = Plan(graph.Describe(tensors.inputs, tensors.outputs)).StepsInACall();
    for (int i = 0; i < kWarmUpCalls; ++i) call_.Enqueue(graph_);
    call_.Wait();
    const double most = std::max(kMostLaunches / std::max(steps_, 1), 1);
    calls_ = job.communicator ? kCallsOfRanks
                              : static_cast<int>(std::clamp(kRoundTime / Time(1).wall, 1.0, most));
  }

  [[nodiscard]] std::vector<HostTensor> Outputs() const { return call_.Download(); }

  void TimeRound() {
    const auto [host, wall] = Time(calls_);
    host_.push_back(host.count());
    wall_.push_back(wall.count());
  }

  [[nodiscard]] Comparison::Side Result() const { return {steps_, Median(host_), Median(wall_)}; }

 private:
  struct PerCall {
    Microseconds host;
    Microseconds wall;
  };

  [[nodiscard]] PerCall Time(int calls) const {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < calls; ++i) call_.Enqueue(graph_);
    const Microseconds enqueued = Clock::now() - start;
    call_.Wait();
    const Microseconds finished = Clock::now() - start;
    return {enqueued / calls, finished / calls};
  }

  const Graph& graph_;
  Call call_;
  int steps_;
  int calls_;  // In a round.
  std::vector<double> host_;
  std::vector<double> wall_;
};

// The same graph with one library call or kernel for each node, each enqueued by itself.
Graph PlainGraph(const Job& job, const Request& request) {
  Graph graph(job.graph.Save());
  for (const auto& [option, variable] :
       {std::pair{"kernels", "BYOBLAS_KERNELS"}, std::pair{"replay", "BYOBLAS_REPLAY"},
        std::pair{"fuse", "BYOBLAS_FUSE"}}) {
    graph.SetOption(option, "0");
    if (!Variable(variable).empty()) {
      std::cerr << "byoblas: " << variable << " is set, and applies to the plain calls too\n";
    }
  }
  if (request.fast_math) graph.SetOption("fast_math", "1");
  job.Equip(graph);
  return graph;
}

// Returns the largest difference, or throws if rounding cannot explain it.
double CheckValues(const Job& job, const Request& request, const std::vector<HostTensor>& ours,
                   const std::vector<HostTensor>& plain) {
  std::vector<DLDataType> types;
  types.reserve(job.arguments.size());
  for (const Argument& argument : job.arguments) types.push_back(argument.declared.dtype);
  double largest = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    const double difference = Difference(ours[i], plain[i]);
    const double tolerance = Tolerance(types, ours[i].dtype(), request.fast_math);
    if (difference > tolerance) {
      std::ostringstream text;
      text << OutputName(i) << " differs from the plain calls' by " << difference
           << " of its largest value, but rounding explains only " << tolerance;
      throw std::runtime_error(text.str());
    }
    largest = std::max(largest, difference);
  }
  return largest;
}

void Print(const Comparison& comparison) {
  Table table("lrrr");
  const auto add = [&](const char* name, const Comparison::Side& side) {
    table.Add({name, std::to_string(side.steps), Fixed(side.host_microseconds, 2),
               Fixed(side.wall_microseconds, 2)});
  };
  table.Add({"", "steps", "host us", "wall us"});
  add("plain calls", comparison.plain);
  add("byoblas", comparison.ours);
  table.Add({"ratio", "", Fixed(comparison.HostRatio(), 2) + 'x',
             Fixed(comparison.WallRatio(), 2) + 'x'});
  std::cout.precision(2);
  std::cout << "values: agree, to " << comparison.difference << " of the largest\n" << table;
}

}  // namespace

void Bench(const Request& request) {
  Job job(request);
  job.Complete(request);
  const Graph plain_graph = PlainGraph(job, request);
  Contender ours(job, job.graph);
  Contender plain(job, plain_graph);
  std::vector<HostTensor> outputs = ours.Outputs();
  const double difference = CheckValues(job, request, outputs, plain.Outputs());

  // Taking turns spreads any drift of the clocks over both.
  const Clock::time_point end = Clock::now() + kLeastTime;
  const auto goes_on = [&](int round) {
    return job.communicator ? round < kRoundsOfRanks : round < kLeastRounds || Clock::now() < end;
  };
  for (int round = 0; goes_on(round); ++round) {
    ours.TimeRound();
    plain.TimeRound();
  }

  const Comparison comparison = {job.graph.name(), job.device.name, difference, ours.Result(),
                                 plain.Result()};
  if (request.json) {
    std::cout << ComparisonJson(comparison);
  } else {
    job.PrintHeading();
    Print(comparison);
  }
  WriteOutputs(job, request, std::move(outputs));
}

}  // namespace byoblas::cli
