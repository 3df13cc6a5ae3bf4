// What TVM's compiler really emits; tests/data/README.md describes it.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "contrib/tensor_files/file.h"
#include "contrib/tensor_files/safetensors.h"
#include "tests/conformance/support/conforms.h"

namespace byoblas::conformance {
namespace {

using tensor_files::ReadFile;
using tensor_files::SafetensorsFile;

constexpr const char* kMiscompiled = "tests/data/edge/edge_permute_heads";

// Paths without their extension. GoogleTest fails a suite that gets none.
std::vector<std::string> GraphsIn(const char* folder) {
  std::vector<std::string> stems;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string stem = entry.path().parent_path() / entry.path().stem();
    if (entry.path().extension() == ".json" && stem != kMiscompiled) stems.push_back(stem);
  }
  std::ranges::sort(stems);
  return stems;
}

Array ReadArray(const SafetensorsFile& file, const std::string& name) {
  const tensor_files::HostTensor tensor = file.Read(name);
  Array x = {TypeNamed(TypeName(tensor.dtype())), tensor.shape(), {}};
  for (size_t i = 0; i < tensor.size(); ++i) {
    const double value = Decode(x.type, &tensor.bytes()[i * SizeOf(x.type)]);
    x.elements.push_back({value, value});
  }
  return x;
}

class Corpus : public testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] Case Load(Role constants = Role::kHostConstant) const {
    return FromTvmJson(json_, constants,
                       [&](const std::string& name) { return ReadArray(tensors_, name); });
  }

  const std::string json_ = ReadFile(GetParam() + ".json");
  const std::string module_ = ReadFile(GetParam() + ".bin");
  const SafetensorsFile tensors_{GetParam() + ".safetensors"};
};

// NumPy's value and the library's then lie in the same range, a few roundings wide.
TEST_P(Corpus, TheReferenceAllowsWhatNumPyComputed) {
  const Case c = Load();
  for (size_t head = 0; head < c.heads().size(); ++head) {
    const Array& allowed = c[c.heads()[head].edge];
    const Array numpy = ReadArray(tensors_, "expected" + std::to_string(head));
    ASSERT_EQ(allowed.shape, numpy.shape);
    for (size_t i = 0; i < numpy.elements.size(); ++i) {
      const double expected = Round(allowed.type, numpy.elements[i].low);
      ASSERT_TRUE(Stored(allowed.type, allowed.elements[i]).Contains(expected))
          << "element " << i << " of output " << head << " is " << expected;
    }
  }
}

TEST_P(Corpus, RunsInEveryForm) {
  const Case c = Load();
  EXPECT_TRUE(Conforms(c, json_));
  EXPECT_TRUE(Conforms(c, ToOldDialect(json_)));
  EXPECT_TRUE(Conforms(Load(Role::kDeviceConstant), module_));
}

TEST_P(Corpus, SavesTheBytesThatTvmWrote) {
  const Graph from_module(module_);
  EXPECT_EQ(from_module.Save(), module_);
  EXPECT_EQ(Graph(json_, from_module.name().c_str()).Save(), module_);
}

TEST_P(Corpus, InfersTheShapesAndTypesOfItsOutputs) {
  const Case c = Load();
  const std::vector<TensorInfo> outputs = Graph(json_).Infer(Call(c).inputs);
  ASSERT_EQ(outputs.size(), c.heads().size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_EQ(outputs[i].shape, c[c.heads()[i].edge].shape);
    EXPECT_EQ(TypeName(outputs[i].dtype), NameOf(c[c.heads()[i].edge].type));
  }
}

std::string TestName(const testing::TestParamInfo<std::string>& info) {
  return std::filesystem::path(info.param).filename();
}

INSTANTIATE_TEST_SUITE_P(Core, Corpus, testing::ValuesIn(GraphsIn("tests/data/core")), TestName);
INSTANTIATE_TEST_SUITE_P(Edge, Corpus, testing::ValuesIn(GraphsIn("tests/data/edge")), TestName);

TEST(MiscompiledGraph, IsRefusedWithTheSizesThatContradict) {
  for (const char* extension : {".json", ".bin"}) {
    const std::string content = ReadFile(std::string(kMiscompiled) + extension);
    EXPECT_TRUE(Fails([&] { const Graph graph(content); }, BYOBLAS_INVALID_GRAPH,
                      {"cublas.matmul_transposed", "8", "16"}));
  }
}

}  // namespace
}  // namespace byoblas::conformance
