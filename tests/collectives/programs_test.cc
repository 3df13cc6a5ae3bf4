// The example and the command line, started as two ranks.
#include "contrib/tensor_files/safetensors.h"
#include "tests/collectives/fixture.h"

namespace byoblas::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

using Programs = OneRank;

// Runs `command` for the ranks `$r` 0 and 1 at once, with what each prints in `$1/out$r`.
std::string OnBothRanks(const std::string& command) {
  return "rank() { r=$2; export NCCL_HOSTID=$r; " + command + " >$1/out$r; }\n" +
         "rank $1 1 & rank $1 0; wait $!";
}

TEST_F(Programs, TheExampleMatchesTheWholeBlock) {
  EXPECT_TRUE(
      Process(OnBothRanks("examples/split_feed_forward $1/demo $r 2 0"), folder.path()).Succeeds());
}

TEST_F(Programs, TheCommandLineTakesItsRankFromTheLauncher) {
  Builder b;
  folder.Write("sum.json", b.Build({b.AllReduce(b.Input("x", kFloat32, {2}))}));
  const std::string header = fixtures::NpyHeader("<f4", "(2,)");
  folder.Write("x0.npy", fixtures::Npy(header, fixtures::Bytes<float>({1, 2})));
  folder.Write("x1.npy", fixtures::Npy(header, fixtures::Bytes<float>({10, 20})));
  const auto run = [&](const std::string& launcher, const std::string& command,
                       const std::string& flags = "") {
    const std::string line = "TMPDIR=$1 " + launcher + " contrib/cli/byoblas " + command +
                             " $1/sum.json --input x=$1/x{rank}.npy --timeout 20 " + flags;
    EXPECT_TRUE(Process(OnBothRanks(line), folder.path()).Succeeds()) << line;
    return tensor_files::ReadFile(folder / "out1");
  };
  const std::string torchrun = "RANK=$r WORLD_SIZE=2 LOCAL_RANK=$r MASTER_PORT=29500";
  EXPECT_THAT(run(torchrun, "run", "--output $1/y{rank}"),
              AllOf(HasSubstr(OnCard() ? "device: cuda:" : "device: cuda:1"),
                    HasSubstr("rank: 1 of 2"), HasSubstr("[11, 22]")));
  EXPECT_THAT(tensor_files::SafetensorsFile(folder / "y1").Read("output0").Values(),
              ElementsAre(11, 22));
  EXPECT_THAT(run("OMPI_COMM_WORLD_RANK=$r OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=a/1", "bench"),
              HasSubstr("values: agree"));
  EXPECT_THAT(run("PMI_RANK=$r PMI_SIZE=2", "run", "--communicator mine"), HasSubstr("[11, 22]"));
  EXPECT_THAT(run(torchrun, "profile"), HasSubstr("not timed"));
}

}  // namespace
}  // namespace byoblas::test
