// Tuned choices on disk. docs/tuning.md gives the format.
#pragma once

#include <compare>
#include <map>
#include <string>

namespace byoblas::runtime {

struct TuningKey {
  std::string device;
  std::string libraries;
  std::string problem;

  auto operator<=>(const TuningKey&) const = default;
};

// The name of the chosen implementation, by problem.
using Choices = std::map<TuningKey, std::string>;

// A file that does not exist is empty. A damaged one is an Error of kind kFile.
[[nodiscard]] Choices ReadTuningFile(const std::string& path);

// Adds to what the file holds by now, replacing it whole or not at all.
void MergeIntoTuningFile(const std::string& path, const Choices& choices);

}  // namespace byoblas::runtime
