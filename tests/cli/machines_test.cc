// What the command tells users of their machine, with the test double as the driver.
#include "byoblas/builder.hpp"
#include "tests/cli/harness.h"

namespace byoblas::cli {
namespace {

using testing::AllOf;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

class OnMachine : public Cli {
 protected:
  Outcome On(const std::string& machine, const std::string& script) {
    return Shell("export DOUBLE_MACHINE=" + machine + " LD_LIBRARY_PATH=$PWD/tests/double; " +
                 script);
  }

  // As pip lays them out.
  Outcome InSitePackages(const std::string& machine, const std::string& script) {
    return On(machine, R"(
      mkdir -p site/nvidia/cu13/lib site/nvidia/cublas/lib
      cp -rL $TEST_SRCDIR/byoblas/contrib/python/site/byoblas site
      cp -L tests/double/libcublasLt.so.13 site/nvidia/cu13/lib
      cp -L tests/double/libcublasLt.so.12 site/nvidia/cublas/lib
    )" + script);
  }
};

TEST_F(OnMachine, DevicesSaysWhatRunsWhere) {
  EXPECT_THAT(On("t4", "byoblas devices"),
              AllOf(Prints("sm_75"), Prints("our matmul kernels need sm_80 or later"),
                    Prints("bf16 converted to f32, fp8 converted to f16")));
  EXPECT_THAT(On("a10", "byoblas devices"),
              AllOf(Prints("not been measured on sm_86"), Prints("matmuls, fp8 converted")));
  EXPECT_THAT(On("vgpu", "byoblas devices"), Prints("no memory pools"));
  EXPECT_THAT(On("", "byoblas devices"), Prints("wherever they are expected to be faster"));
}

TEST_F(OnMachine, DevicesSaysHowToGetWhatIsMissing) {
  const std::string without =
      "mkdir hidden; touch hidden/{libcublasLt.so.1{2,3},libnccl.so.2}; "
      "LD_LIBRARY_PATH=hidden:$LD_LIBRARY_PATH byoblas devices; rm -r hidden";
  EXPECT_THAT(On("", without),
              AllOf(Prints("`pip install nvidia-cublas`"), Prints("`pip install nvidia-nccl-cu13`"),
                    Prints("whatever needs cuBLASLt will fail")));
  EXPECT_THAT(On("r550", without), AllOf(Prints("runs nothing after CUDA 12.4"),
                                         Prints("`pip install nvidia-cublas-cu12`")));
  EXPECT_THAT(On("v100", without), Prints("CUDA 13 does not run on sm_70"));
}

TEST_F(OnMachine, PipsCublasLtComesBeforeTheSystemsInAReleaseThatTheMachineRuns) {
  const std::string devices = "site/byoblas/bin/byoblas devices";
  EXPECT_THAT(InSitePackages("t4", devices), Prints("site/nvidia/cu13/lib/libcublasLt.so.13"));
  for (const char* machine : {"r570", "v100"}) {
    EXPECT_THAT(InSitePackages(machine, devices),
                Prints("site/nvidia/cublas/lib/libcublasLt.so.12"));
  }
}

TEST_F(OnMachine, AnOldCardDoesNotTakeCuda13FromANewOne) {
  const std::string devices = "site/byoblas/bin/byoblas devices";
  EXPECT_THAT(InSitePackages("mixed", devices), Prints("cublas/lib/libcublasLt.so.12"));
  EXPECT_THAT(InSitePackages("mixed", "rm -r site/nvidia/cublas; " + devices),
              Prints("cu13/lib/libcublasLt.so.13"));
  EXPECT_THAT(InSitePackages("mixed", "LD_PRELOAD=libcublasLt.so.13 " + devices),
              Prints("tests/double/libcublasLt.so.13"));
}

TEST_F(OnMachine, AJetsonKeepsItsOwnCuda12) {
  EXPECT_THAT(InSitePackages("orin", "site/byoblas/bin/byoblas devices"),
              AllOf(Prints("tests/double/libcublasLt.so.12"), Prints("install it from JetPack")));
}

TEST_F(OnMachine, ACublasLtThatIsLoadedComesBeforePips) {
  EXPECT_THAT(InSitePackages("t4", "LD_PRELOAD=libcublasLt.so.13 site/byoblas/bin/byoblas devices"),
              Prints("tests/double/libcublasLt.so.13"));
}

TEST_F(OnMachine, OutsideThePythonPackageNoNeighbouringFolderIsSearched) {
  EXPECT_THAT(InSitePackages("t4", "rm site/byoblas/__init__.py; site/byoblas/bin/byoblas devices"),
              Prints("tests/double/libcublasLt.so.13"));
}

// The double computes cuBLASLt's products, and leaves the results of our kernels unwritten.
TEST_F(OnMachine, TheCheckTellsRightFromWrong) {
  const Outcome outcome = On("", "byoblas devices --check");
  EXPECT_THAT(outcome, FailsWith(1, "checks that failed"));
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("ok      float32 product"),
                                 HasSubstr("FAILED  float16 layer, 4 rows"),
                                 HasSubstr("FAILED  float16 layer of int4"),
                                 HasSubstr("checking cuda:1"), HasSubstr("glibc 2.")));
  EXPECT_THAT(On("", "CUDA_VISIBLE_DEVICES= byoblas devices --check"),
              FailsWith(1, "there is no GPU to check"));
}

TEST_F(OnMachine, ACardWithNoMachineCodeOfOursGetsPtxOrElseTheVendorsKernels) {
  const std::string inspect = "byoblas inspect tests/data/core/";
  EXPECT_THAT(On("thor", inspect + "transposed_f16.json"), Prints("by byoblas"));
  EXPECT_THAT(On("thor_without_jit", inspect + "transposed_f16.json"),
              AllOf(Prints("by cublaslt"),
                    Prints("why: our matmul kernels did not load: the image is PTX")));
  EXPECT_THAT(On("thor_without_jit", inspect + "matmul_bias_gelu_f16.json"),
              FailsWith(1, "our general kernels did not load"));
}

// The double knows these machines from data of its own, and the plans for them must agree.
TEST_F(OnMachine, APlanForANamedCardIsThePlanOnThatCardButForCublasLtsAlgorithms) {
  for (const std::string card : {"t4", "a10", "orin", "rtx5090"}) {
    const std::string script = R"(
      steps() { sed -n '/^steps:/,/^temp/{/^temp/d; s/by cublaslt[^,]*/by cublaslt/; /assumed:/d; p}'; }
      for graph in tests/data/core/*f16.json; do
        byoblas inspect $graph --device cuda | steps >present
        LD_LIBRARY_PATH= byoblas inspect $graph --card $DOUBLE_MACHINE | steps >absent
        test -s absent && diff present absent || exit
      done)";
    const Outcome outcome = On(card, script);
    EXPECT_EQ(outcome.status, 0) << card << outcome;
  }
}

TEST_F(Cli, APlanForANamedCardSaysWhatItAssumes) {
  const std::string inspect = "byoblas inspect tests/data/core/";
  EXPECT_THAT(Shell(inspect + "transposed_f16.json --card h100"),
              AllOf(Prints("device: h100"), Prints("by byoblas"), testing::Not(Prints("assumed"))));
  EXPECT_THAT(Shell(inspect + "transposed_f16.json --card t4"),
              AllOf(Prints("by cublaslt"), Prints("assumed: cuBLASLt")));
  EXPECT_THAT(Shell(inspect + "transposed_f16.json --card h300"),
              FailsWith(1, "unknown card \"h300\"; the cards are: v100 t4"));
}

TEST_F(Cli, ALargeGemmGoesToCublasLtAndASmallerOneToUs) {
  Builder b;
  const Value x = b.Input("x", kFloat16, {kAnySize, 4096});
  folder.Write("bare.json",
               b.Build({b.Matmul(x, b.Input("w", kFloat16, {4096, 4096}), {.transpose_b = true})}));
  const std::string inspect = "byoblas inspect --card h100 bare.json --size ";
  EXPECT_THAT(Shell(inspect + "4096"), Prints("by cublaslt"));
  EXPECT_THAT(Shell(inspect + "32"), Prints("by byoblas hopper"));
}

TEST_F(OnMachine, ATuningFileThatMatchesNothingSaysSoOnce) {
  const std::string job = " tests/data/core/mlp_merged_f16.json --tuning-file tuned.json";
  ASSERT_EQ(On("r570", "byoblas tune" + job).status, 0);
  EXPECT_THAT(On("r570", "byoblas inspect" + job), Field(&Outcome::err, IsEmpty()));
  EXPECT_EQ(On("r550", "byoblas inspect" + job).err,
            "byoblas: tuned.json: nothing in it was tuned on Test double with byoblas kernels 1, "
            "cuBLASLt 12.4.5, "
            "so it has no effect here; it has choices for Test double with byoblas kernels 1, "
            "cuBLASLt 12.8.4\n");
}

}  // namespace
}  // namespace byoblas::cli
