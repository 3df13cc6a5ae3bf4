#include "runtime/tune/tuner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/base/global.h"
#include "runtime/base/log.h"
#include "runtime/select/early_reads.h"
#include "runtime/step/cost.h"
#include "runtime/step/summary.h"
#include "runtime/tune/pick_fastest.h"
#include "runtime/tune/step_benchmark.h"

namespace byoblas::runtime {
namespace {

// The choice that stands for rewriting the step. Its parts have choices of their own.
constexpr std::string_view kRewritten = "separate steps";

const MatmulStep& MatmulOf(const Task& task) { return std::get<MatmulStep>(task.step); }

std::string LibrariesOf(const Backend& backend) {
  std::string text;
  for (const Provider& provider : backend.providers) {
    if (provider.version == nullptr) continue;
    try {
      text += Concat(text.empty() ? "" : ", ", provider.name, " ", provider.version());
    } catch (const Error& error) {
      // A missing library is an error only for the steps that need it.
      if (error.kind() != ErrorKind::kUnavailable) throw;
    }
  }
  return text;
}

// Once for each file and machine, however many graphs follow it.
void WarnIfNoneMatches(const Choices& choices, const TuningKey& key, const std::string& file) {
  const auto matches = [&](const auto& choice) {
    return choice.first.device == key.device && choice.first.libraries == key.libraries;
  };
  if (std::ranges::any_of(choices, matches)) return;
  struct Warned : std::set<std::array<std::string, 3>> {};
  if (!Global<Warned>()->insert({file, key.device, key.libraries}).second) return;
  const TuningKey& other = choices.begin()->first;
  Log(file, ": nothing in it was tuned on ", key.device, " with ", key.libraries,
      ", so it has no effect here; it has choices for ", other.device, " with ", other.libraries);
}

// The narrowest float that the result passes through.
DType PrecisionOf(DType factors, const Product& product) {
  const DType out = product.out.type;
  if (AlwaysRounds(out) && IsInteger(factors) == IsInteger(out)) return out;
  if (IsInteger(out)) return DType::kE4M3;  // Truncation makes small differences large.
  for (const DType type : {DType::kBF16, DType::kF16, DType::kF32}) {
    if (out == type || product.epilogue.staging == type || factors == type) return type;
  }
  return factors == DType::kF64 ? DType::kF64 : DType::kF32;
}

bool OutputsAgree(const MatmulStep& step, const StepBenchmark::Samples& values,
                  const StepBenchmark::Samples& reference) {
  for (size_t i = 0; i < step.products.size(); ++i) {
    if (!Agree(values[i], reference[i], PrecisionOf(step.a.type, step.products[i]))) return false;
  }
  return true;
}

struct Route {
  std::string name;
  std::vector<Task> tasks;
};

// A vendor's call costs the host three times what one of our kernels does, and keeps its plan from
// being replayed by default. On a short step, a route that brings one in must win by a margin.
double HandicapOf(const Route& route, const Route& usual, double least_seconds) {
  const auto calls_vendor = [](const Route& which) {
    return std::ranges::any_of(which.tasks, [](const Task& task) {
      return task.implementation->traits().handle != nullptr;
    });
  };
  return least_seconds < kHidesLaunchSeconds && calls_vendor(route) && !calls_vendor(usual) ? 1.05
                                                                                            : 1;
}

// Every way to run the task, the default first.
std::vector<Route> RoutesOf(const Task& task, Search search, Resolver& resolver) {
  std::vector<Route> routes;
  const Offer usual = resolver.Gather(task, Search::kDefault);
  const Offer all = resolver.Gather(task, search);
  for (const Offer* offer : {&usual, &all}) {
    for (const auto& candidate : offer->candidates) {
      const std::string& name = candidate->traits().name;
      if (std::ranges::count(routes, name, &Route::name) > 0) continue;
      routes.push_back({name, {Implemented(task, candidate)}});
    }
  }
  const bool by_default = usual.candidates.empty();
  if (by_default || CanRewrite(MatmulOf(task), all)) {
    routes.insert(
        by_default ? routes.begin() : routes.end(),
        {std::string(kRewritten), resolver.ResolveRewritten(task, by_default ? usual : all)});
  }
  return routes;
}

}  // namespace

std::vector<Task> Tuner::Choose(const Task& task, Resolver& resolver) {
  if (mode_ == Mode::kFollow && choices_.empty()) return {};
  const Options& options = resolver.options();
  const TuningKey unsettled{resolver.device().model, LibrariesOf(resolver.backend()),
                            ProblemOf(MatmulOf(task), options, resolver.slots())};
  TuningKey key = unsettled;
  key.problem.settled = task.ordering.settled && GainsFromSettling(task.step);
  const auto lacks = [&](const TuningKey& wanted) {
    return FindChoice(choices_, wanted) == choices_.end();
  };
  // Another graph or process may have tuned it since the file was read.
  if (mode_ == Mode::kFirstUse && lacks(key) && lacks(unsettled) &&
      !std::exchange(reloaded_, true)) {
    choices_.merge(LoadChoices(options));
  }
  const bool follows = mode_ == Mode::kFollow || mode_ == Mode::kFirstUse;
  std::vector<Task> tasks;
  if (follows || tuned_.contains(key)) tasks = Follow(task, key, resolver);
  // Reading early changes which candidate is fastest, but not which are valid. So a choice that was
  // made for the same matmul without it serves until this one is tuned in its own right.
  if (follows && tasks.empty() && key != unsettled) tasks = Follow(task, unsettled, resolver);
  if (!tasks.empty() || mode_ == Mode::kFollow) return tasks;
  try {
    return Tune(task, key, resolver);
  } catch (const Error& error) {
    if (mode_ != Mode::kFirstUse || error.kind() != ErrorKind::kOutOfMemory) throw;
    Log("not tuning ", Summarize(task.step), ": ", error.what());
    return {};
  }
}

// A name counts only if a provider offers it for this very step, so nothing stale is launched.
std::vector<Task> Tuner::Follow(const Task& task, const TuningKey& key, Resolver& resolver) {
  const auto choice = FindChoice(choices_, key);
  if (choice == choices_.end()) {
    if (mode_ == Mode::kFollow) WarnIfNoneMatches(choices_, key, resolver.options().tuning_file);
    if (!resolver.options().log) return {};
    const auto stale = std::ranges::find_if(
        choices_, [&](const auto& other) { return other.first.problem == key.problem; });
    if (stale != choices_.end()) {
      Log("ignoring the choice for ", Summarize(task.step), " that was tuned on ",
          stale->first.device, " with ", stale->first.libraries);
    }
    return {};
  }
  const Offer offer = resolver.Gather(task, Search::kAll, choice->second);
  if (choice->second == kRewritten && CanRewrite(MatmulOf(task), offer)) {
    return resolver.ResolveRewritten(task, offer);
  }
  for (const auto& candidate : offer.candidates) {
    if (candidate->traits().name == choice->second) return {Implemented(task, candidate)};
  }
  if (choice->first != key) return {};  // It was tuned for another m, which it may still suit.
  Log("ignoring the tuned choice \"", choice->second, "\", which cannot run ",
      Summarize(task.step));
  choices_.erase(choice);
  return {};
}

std::vector<Task> Tuner::Tune(const Task& task, const TuningKey& key, Resolver& resolver) {
  std::vector<Route> routes =
      RoutesOf(task, mode_ == Mode::kExhaustive ? Search::kExhaustive : Search::kAll, resolver);
  // With one way round and no other, there is nothing to decide: its parts have been tuned.
  if (routes.size() == 1 && routes[0].name == kRewritten) return std::move(routes[0].tasks);

  TunedProblem result{.problem = Summarize(task.step), .candidates = routes.size()};
  StepBenchmark benchmark(resolver.device_state(), resolver.options(), task.step);
  auto advance = [&, done = size_t{0}]() mutable {
    if (progress_) progress_(result.problem, done++, routes.size() + MeasurementsIn(routes.size()));
  };
  StepBenchmark::Samples reference;
  std::vector<Route> valid;
  for (Route& route : routes) {
    advance();
    try {
      const StepBenchmark::Samples values = benchmark.Evaluate(route.tasks, resolver.slots());
      if (valid.empty()) reference = values;
      if (OutputsAgree(MatmulOf(task), values, reference)) valid.push_back(std::move(route));
    } catch (const Error&) {
      if (valid.empty()) throw;  // A library may refuse at launch what it had offered.
    }
  }
  const double least_seconds = LeastSeconds(task.step, resolver.device());
  const auto handicap = [&](size_t i) {
    return HandicapOf(valid[i], valid.front(), least_seconds);
  };
  const Verdict verdict = PickFastest(valid.size(), [&](size_t i, bool rough) {
    advance();
    return benchmark.Time(valid[i].tasks, resolver.slots(), rough) * handicap(i);
  });

  result.rejected = routes.size() - valid.size();
  result.default_name = valid.front().name;
  result.chosen_name = valid[verdict.winner].name;
  result.default_seconds = verdict.default_seconds;
  result.chosen_seconds = verdict.winner_seconds / handicap(verdict.winner);
  choices_[key] = result.chosen_name;
  tuned_.insert(key);
  results_.push_back(std::move(result));
  Save(key, resolver.options().tuning_file);
  return std::move(valid[verdict.winner].tasks);
}

// After each problem, so that a run which is interrupted keeps what it has found.
void Tuner::Save(const TuningKey& key, const std::string& path) {
  if (path.empty() || cannot_save_) return;
  try {
    MergeIntoTuningFile(path, {{key, choices_.at(key)}});
  } catch (const Error& error) {
    if (mode_ != Mode::kFirstUse) throw;
    Log(error.what());
    cannot_save_ = true;
  }
}

Choices LoadChoices(const Options& options) {
  if (options.tuning_file.empty()) return {};
  try {
    return ReadTuningFile(options.tuning_file);
  } catch (const Error& error) {
    Log(error.what());
    return {};
  }
}

}  // namespace byoblas::runtime
