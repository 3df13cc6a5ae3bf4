// Exit statuses, messages, and the manual.
#include <optional>
#include <sstream>

#include "contrib/tensor_files/file.h"
#include "tests/cli/harness.h"

namespace byoblas::cli {
namespace {

using testing::AllOf;
using testing::Not;

TEST_F(Cli, HelpAndVersionSucceed) {
  EXPECT_THAT(Shell("byoblas --help"), AllOf(Prints("inspect"), Prints("devices")));
  EXPECT_THAT(Shell("byoblas tune --help"), Prints("--exhaustive"));
  EXPECT_THAT(Shell("byoblas --version"), Prints("."));
}

TEST_F(Cli, BadUsageExitsWithTwoBeforeAnyFileIsRead) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "expected a command"},
      {"walk g", "walk"},
      {"run", "GRAPH is required"},
      {"run --tensors a", "GRAPH is required"},
      {"run g other", "other"},
      {"run g --quick", "--quick"},
      {"run g --device gpu", "expected cpu, cuda[:N] or rocm[:N], but got 'gpu'"},
      {"run g --device cuda:", "but got 'cuda:'"},
      {"run g --device cuda:-1", "but got 'cuda:-1'"},
      {"run g --input x.npy", "expected NAME=FILE.npy"},
      {"run g --input x=a --input x=b", "each name once"},
      {"run g --output ''", "expected a path"},
      {"run g --size 4", "--size requires --random"},
      {"run g --random --size -1", "expected a whole number"},
      {"run g --random --size 1,4", "expected a whole number"},
      {"run g --random --size 99999999999999999999", "expected a whole number"},
      {"run g --random --shape x=2,8", "expected NAME=2x8x64"},
      {"tune g --size 1,,4", "such as 1,4,16"},
  };
  for (const auto& [arguments, message] : cases) {
    EXPECT_THAT(Shell(std::string("byoblas ") + arguments), FailsWith(2, message));
  }
}

TEST_F(Cli, ABadGraphIsAFailedJob) {
  const std::string graph = tensor_files::ReadFile("tests/data/core/matmul_f32.json");
  folder.Write("cut.json", graph.substr(0, graph.size() / 2));
  folder.Write("cut.bin", tensor_files::ReadFile("tests/data/core/matmul_f32.bin").substr(0, 99));
  folder.Write("op.json", std::string(graph).replace(graph.find("cublas.matmul"), 6, "cudnn"));
  std::filesystem::resize_file(folder.Write("huge", ""), 1U << 30U);

  EXPECT_THAT(Shell("byoblas inspect cut.json"),
              AllOf(FailsWith(1, "cut.json: "), FailsWith(1, "JSON")));
  EXPECT_THAT(Shell("byoblas inspect cut.bin"), FailsWith(1, "truncated"));
  EXPECT_THAT(Shell("byoblas inspect op.json"), FailsWith(1, "cudnn.matmul"));
  EXPECT_THAT(Shell("byoblas inspect huge"), FailsWith(1, "huge: larger than the limit"));
  EXPECT_THAT(Shell("byoblas inspect gone"), FailsWith(1, "gone: cannot read: No such file"));
}

TEST_F(Cli, AMissingDeviceIsNeverReplacedByTheCpu) {
  const Outcome outcome =
      Shell("byoblas run tests/data/core/matmul_f32.json --random --device cuda:99");
  EXPECT_THAT(outcome, FailsWith(1, "cuda:99 is not available"));
  EXPECT_EQ(outcome.out, "");
}

TEST_F(Cli, AGraphIsToldByItsContentAndMayComeFromAPipe) {
  const std::string run = " | byoblas run /dev/stdin --random --device cpu | grep output0";
  EXPECT_THAT(Shell("cat tests/data/core/matmul_f32.bin" + run),
              Prints(Shell("cat tests/data/core/matmul_f32.json" + run).out));
}

TEST_F(Cli, InspectSaysWhyAStepIsNeeded) {
  EXPECT_THAT(Shell("BYOBLAS_KERNELS=0 byoblas inspect "
                    "tests/data/core/const_nodes_weight_bias_f16.json --device cpu"),
              AllOf(Prints("constants:\n  input1"), Prints("(once)"), Prints("why: ")));
}

TEST_F(Cli, StableAndFastMathReachTheGraph) {
  const std::string inspect =
      "byoblas inspect tests/data/core/matmul_bias_gelu_f16.json --device cpu";
  EXPECT_THAT(Shell(inspect), AllOf(Prints("gelu\n"), Not(Prints("stable"))));
  EXPECT_THAT(Shell(inspect + " --fast-math --stable w"),
              AllOf(Prints("gelu_tanh\n"), Prints("stable")));
}

TEST_F(Cli, EveryLoadedGraphIsDumpedOnce) {
  folder.Write("odd.json", R"({"symbol": "../a b", "heads": [[0, 0]], "nodes": [
      {"op": "input", "name": "x", "attrs": {"shape": [[2]], "dtype": ["float32"]}}]})");
  EXPECT_THAT(Shell("export BYOBLAS_DUMP_GRAPHS=new/graphs\n"
                    "for g in odd.json odd.json tests/data/core/matmul_f32.bin; do\n"
                    "  byoblas inspect $g --device cpu >/dev/null; done\n"
                    "cmp new/graphs/fused_*.bin tests/data/core/matmul_f32.bin &&\n"
                    "byoblas run new/graphs/___a_b-*.bin --random --device cpu &&\n"
                    "echo files: $(ls -A new new/graphs | grep -c bin)."),
              Prints("files: 2."));
}

TEST_F(Cli, ADumpThatFailsDoesNotStopTheProgram) {
  folder.Write("taken", "");
  const Outcome outcome =
      Shell("BYOBLAS_DUMP_GRAPHS=taken byoblas run tests/data/core/matmul_f32.bin --random");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, testing::HasSubstr("was not written"));
}

TEST_F(Cli, ADamagedTuningFileIsReportedAndLeftAlone) {
  const auto path = folder.Write("tuned.json", "{\"version");
  EXPECT_THAT(
      Shell("byoblas tune tests/data/core/matmul_f32.json --device cpu --tuning-file tuned.json"),
      FailsWith(1, "tuned.json"));
  EXPECT_EQ(tensor_files::ReadFile(path), "{\"version");
}

TEST_F(Cli, OutputThatCannotBePrintedIsAFailedJob) {
  EXPECT_THAT(Shell("byoblas devices >&-"), FailsWith(1, "cannot write to standard output"));
}

// A line that starts with "$ " is run, and the lines below it must be among what it prints. A block
// of JSON is saved as graph.json.
TEST_F(Cli, TheManualsExamplesDoWhatItShows) {
  for (const char* page : {"docs/cli.md", "docs/architecture.md"}) {
    std::istringstream manual(tensor_files::ReadFile(page));
    std::optional<Outcome> shown;
    int commands = 0;
    for (std::string line; std::getline(manual, line);) {
      if (line == "```json") {
        std::getline(manual, line, '`');
        folder.Write("graph.json", line);
      } else if (line.starts_with("$ ")) {
        shown = Shell("export CUDA_VISIBLE_DEVICES=\n" + line.substr(2));
        EXPECT_EQ(shown->status, 0) << line << '\n' << *shown;
        ++commands;
      } else if (line == "```") {
        shown.reset();
      } else if (shown) {
        EXPECT_THAT(*shown, Prints(line));
      }
    }
    EXPECT_GT(commands, 0) << page;
  }
}

}  // namespace
}  // namespace byoblas::cli
