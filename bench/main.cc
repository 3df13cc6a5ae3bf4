// Measures byoblas beside its baselines on the first CUDA device. See docs/benchmarks.md.
#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "bench/array.h"
#include "bench/card.h"
#include "bench/results.h"
#include "bench/sections.h"

namespace byoblas::bench {
namespace {

using Section = void (*)(const Job&);

// Returns whether every case gave a figure.
bool RunSection(const std::string& name, Section section, bool exhaustive, uint32_t seed) {
  Recorder recorder(name);
  try {
    recorder.RecordEnvironment();
    Wait();  // Opens the card, and fails early if another section has lost it.
    for (const DLDataType dtype : kTypes) section({recorder, dtype, exhaustive, seed});
  } catch (const std::exception& error) {
    recorder.RecordError(error.what());
  }
  return !recorder.failed();
}

int Main(int argc, char** argv) {
  const std::map<std::string, Section> sections = {{"repeated", RepeatedPointers},
                                                   {"fresh", FreshPointers},
                                                   {"chain", Chain},
                                                   {"square", Square},
                                                   {"lengths", RandomLengths},
                                                   {"threads", Threads},
                                                   {"handles", Handles},
                                                   {"small", SmallBatch},
                                                   {"further", FurtherShapes},
                                                   {"kn", KByNWeights},
                                                   {"gelu", GeluForms},
                                                   {"large", LargeBatch},
                                                   {"rule", UntunedRule},
                                                   {"sweep", Sweep},
                                                   {"marks", Marks},
                                                   {"gated", GatedStacks},
                                                   {"planning", NewLengths},
                                                   {"stacks", Stacks}};
  std::vector<std::string> chosen;
  chosen.reserve(sections.size());
  for (const auto& [name, section] : sections) chosen.push_back(name);
  bool exhaustive = false;
  uint32_t seed = 0;

  CLI::App app("Measures byoblas beside its baselines, and prints a line of JSON for each case.");
  app.add_option("--sections", chosen, "What to run; by default, everything")
      ->delimiter(',')
      ->check(CLI::IsMember(chosen));
  app.add_flag("--exhaustive", exhaustive, "Tune beyond the list of cuBLASLt's heuristic");
  app.add_option("--seed", seed, "Draw other problems for the sweep");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  bool passed = true;
  for (const std::string& name : chosen) {
    passed &= RunSection(name, sections.at(name), exhaustive, seed);
  }
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace byoblas::bench

int main(int argc, char** argv) {
  try {
    return byoblas::bench::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
