#include "bench/results.h"

#include <exception>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "byoblas/byoblas.hpp"

namespace byoblas::bench {
namespace {

using Json = nlohmann::ordered_json;

void Write(const Json& record) { std::cout << record << '\n' << std::flush; }

}  // namespace

void Recorder::Record(const Case& subject, const std::function<Figures()>& measure) {
  Json record = {{"section", section_}, {"dtype", TypeName(subject.dtype)}, {"case", subject.name}};
  if (!subject.parameters.empty()) record["parameters"] = subject.parameters;
  try {
    for (const Figure& figure : measure()) {
      record["microseconds"][figure.name] = figure.microseconds;
      if (!figure.note.empty()) record["notes"][figure.name] = figure.note;
    }
  } catch (const std::exception& error) {
    record["error"] = error.what();
    failed_ = true;
  }
  Write(record);
}

void Recorder::RecordError(const std::string& message) {
  Write({{"section", section_}, {"error", message}});
  failed_ = true;
}

void Recorder::RecordEnvironment() {
  Json versions = {{"byoblas", Version()}};
  const Json devices = Json::parse(Devices());
  for (const Json& backend : devices.at("backends")) {
    if (backend.at("name") != "cuda") continue;
    if (backend.at("available") != true)
      throw std::runtime_error(backend.at("reason").get<std::string>());
    const Json& device = backend.at("devices").at(0);
    versions["card"] = device.at("model");
    versions.update(device.at("libraries"));
  }
  Write({{"section", section_}, {"versions", versions}});
}

std::string SummarizePlan(const std::string& report) {
  const Json plan = Json::parse(report);
  std::set<std::string> seen;
  std::string summary;
  for (const Json& step : plan.at("steps")) {
    const std::string implementation = step.at("implementation");
    if (seen.insert(implementation).second)
      summary += (summary.empty() ? "" : "; ") + implementation;
  }
  const size_t steps = plan.at("steps").size();
  if (steps > 1) summary += "; " + std::to_string(steps) + " steps";
  if (plan.at("replay") == true) summary += "; may replay";
  if (plan.at("differs_in_capture") == true) summary += "; another plan in a capture";
  return summary;
}

Figures TuningFigures(const std::string& report) {
  const Json problem = Json::parse(report).at("problems").at(0);
  return {{"untuned", problem.at("default_microseconds"), problem.at("default")},
          {"tuned", problem.at("chosen_microseconds"), problem.at("chosen")}};
}

}  // namespace byoblas::bench
