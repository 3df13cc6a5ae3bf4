#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <ostream>
#include <string>

#include "tests/tensor_files/fixtures.h"

namespace byoblas::cli {

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& out, const Outcome& outcome);

testing::Matcher<Outcome> Prints(const std::string& text);
testing::Matcher<Outcome> FailsWith(int status, const std::string& message);

// A user's shell, in a folder of its own. `byoblas` is on its path, and tests/ is as in a checkout.
class Cli : public testing::Test {
 protected:
  Cli();

  Outcome Shell(const std::string& script);

  // Runs a graph of tests/data, such as "core/matmul_f32.json", and checks what it writes.
  void ExpectCorpusValues(const std::filesystem::path& graph, const std::string& device);

  fixtures::Folder folder;
};

}  // namespace byoblas::cli
