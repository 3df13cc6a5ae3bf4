#include "tests/cli/harness.h"

#include <sys/wait.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include "byoblas/types.hpp"
#include "contrib/tensor_files/safetensors.h"

namespace byoblas::cli {
namespace {

namespace fs = std::filesystem;
using tensor_files::HostTensor;
using testing::AllOf;
using testing::Field;
using testing::HasSubstr;

// A few roundings to the output's type, as a share of its largest value.
double Tolerance(DLDataType type) {
  const std::map<std::string_view, double> shares = {
      {"float32", 0x1p-18},      {"float16", 0x1p-9}, {"bfloat16", 0x1p-7},
      {"float8_e4m3fn", 0x1p-4}, {"int8", 0},         {"int32", 0}};
  return shares.at(TypeName(type));
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Outcome& outcome) {
  return out << "status " << outcome.status << "\nout: " << outcome.out << "\nerr: " << outcome.err;
}

testing::Matcher<Outcome> Prints(const std::string& text) {
  return AllOf(Field("status", &Outcome::status, 0), Field("out", &Outcome::out, HasSubstr(text)));
}

testing::Matcher<Outcome> FailsWith(int status, const std::string& message) {
  return AllOf(Field("status", &Outcome::status, status),
               Field("err", &Outcome::err, HasSubstr(message)));
}

Cli::Cli() { fs::create_directory_symlink(fs::absolute("tests"), folder / "tests"); }

Outcome Cli::Shell(const std::string& script) {
  fixtures::Folder streams;
  const auto quoted = [](const fs::path& path) { return '\'' + path.string() + '\''; };
  const std::string command =
      "unset BUILD_WORKING_DIRECTORY; PATH=\"$PWD/contrib/cli:$PATH\"; cd " +
      quoted(folder.path()) + " && bash " + quoted(streams.Write("script", script)) + " >" +
      quoted(streams / "out") + " 2>" + quoted(streams / "err");
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, tensor_files::ReadFile(streams / "out"),
          tensor_files::ReadFile(streams / "err")};
}

void Cli::ExpectCorpusValues(const fs::path& graph, const std::string& device) {
  SCOPED_TRACE(graph);
  const fs::path path = "tests/data" / graph;
  const fs::path tensors = fs::path(path).replace_extension(".safetensors");
  ASSERT_THAT(Shell("byoblas run " + path.string() + " --tensors " + tensors.string() +
                    " --output y.safetensors --device " + device),
              Prints("device: " + device));
  const tensor_files::SafetensorsFile reference(tensors);
  const tensor_files::SafetensorsFile result(folder / "y.safetensors");
  size_t count = 0;
  for (; reference.Contains("expected" + std::to_string(count)); ++count) {
    const HostTensor expected = reference.Read("expected" + std::to_string(count));
    const HostTensor actual = result.Read("output" + std::to_string(count));
    ASSERT_EQ(actual.shape(), expected.shape());
    double largest = 0;
    for (const double value : expected.Values()) largest = std::max(largest, std::abs(value));
    EXPECT_THAT(actual.Values(),
                testing::Pointwise(testing::DoubleNear(Tolerance(actual.dtype()) * largest),
                                   expected.Values()));
  }
  EXPECT_EQ(result.Names().size(), count);
}

}  // namespace byoblas::cli
