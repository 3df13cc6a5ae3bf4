#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

#include "byoblas/builder.hpp"
#include "byoblas/byoblas.hpp"

namespace byoblas {
namespace {

using testing::UnorderedElementsAre;
using Names = std::set<std::string>;

class Dumps : public testing::Test {
 protected:
  Dumps() { setenv("BYOBLAS_DUMP_GRAPHS", folder_.c_str(), 1); }
  ~Dumps() override {
    unsetenv("BYOBLAS_DUMP_GRAPHS");
    std::filesystem::remove_all(folder_);
  }

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  // For each file, the inputs that it marks as stable.
  [[nodiscard]] std::vector<Names> Marks() const {
    std::vector<Names> files;
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
      std::ifstream file(entry.path(), std::ios::binary);
      const std::string bytes(std::istreambuf_iterator<char>(file), {});
      EXPECT_EQ(Graph(bytes).inputs().size(), 3);
      const size_t begin = bytes.find("{\"");
      const auto json = nlohmann::json::parse(bytes.substr(begin, bytes.rfind('}') + 1 - begin));
      Names& names = files.emplace_back();
      for (const auto& node : json["nodes"]) {
        if (node.value("/attrs/stable"_json_pointer, false)) names.insert(node["name"]);
      }
    }
    return files;
  }

 private:
  // One for each test, since the process counts the graphs of each file that it has written.
  std::filesystem::path folder_ = std::filesystem::path(testing::TempDir()) /
                                  testing::UnitTest::GetInstance()->current_test_info()->name();
};

std::string TwoLayers() {
  Builder b("two");
  const Value x = b.Input("x", kFloat32, {2, 2});
  const Value hidden = b.Matmul(x, b.Input("up", kFloat32, {2, 2}));
  return b.Build({b.Matmul(hidden, b.Input("down", kFloat32, {2, 2}))});
}

TEST_F(Dumps, AGraphsFileHasAllTheMarksThatWereMadeAfterLoading) {
  Graph graph(TwoLayers());
  graph.MarkStable(1);
  graph.MarkStable(2);
  graph.MarkStable(2);
  EXPECT_THAT(Marks(), UnorderedElementsAre(Names{"up", "down"}));
}

TEST_F(Dumps, AnEqualGraphThatIsNotMarkedKeepsItsFile) {
  const Graph plain(TwoLayers());
  Graph marked(TwoLayers());
  marked.MarkStable(2);
  EXPECT_THAT(Marks(), UnorderedElementsAre(Names{}, Names{"down"}));
}

TEST_F(Dumps, AGraphThatIsOnlyValidatedHasNoFile) {
  const std::string json = TwoLayers();
  EXPECT_EQ(byoblas_graph_validate(json.data(), json.size(), nullptr), BYOBLAS_OK);
  EXPECT_EQ(byoblas_graph_validate(json.data(), json.size() - 1, "cut"), BYOBLAS_INVALID_GRAPH);
  EXPECT_THAT(byoblas_last_error(), testing::StartsWith("cut: "));
  EXPECT_FALSE(std::filesystem::exists(folder()));
}

}  // namespace
}  // namespace byoblas
