// The JSON that the benchmark writes, and the reports of byoblas that it reads.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace byoblas::bench {

struct Figure {
  std::string name;
  double microseconds;  // For one call.
  std::string note;
};

using Figures = std::vector<Figure>;

struct Case {
  DLDataType dtype;
  std::string name;
  std::map<std::string, int64_t> parameters = {};  // For peers that run in another process.
};

// Writes each of a section's results to standard output as one line of JSON, as soon as it is
// known.
class Recorder {
 public:
  explicit Recorder(std::string section) : section_(std::move(section)) {}

  // If `measure` throws, records why and returns.
  void Record(const Case& subject, const std::function<Figures()>& measure);

  // A failure outside any case.
  void RecordError(const std::string& message);

  // The library's version, and the devices and libraries that it finds.
  void RecordEnvironment();

  [[nodiscard]] bool failed() const { return failed_; }

 private:
  std::string section_;
  bool failed_ = false;
};

// From the report of Graph::Describe: the distinct implementations, and how the plan is launched.
[[nodiscard]] std::string SummarizePlan(const std::string& report);

// From the report of Graph::Tune on one matmul: the "untuned" and the "tuned" choice.
[[nodiscard]] Figures TuningFigures(const std::string& report);

}  // namespace byoblas::bench
