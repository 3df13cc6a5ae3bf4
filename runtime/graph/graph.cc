#include "runtime/graph/graph.h"

#include "runtime/base/error.h"
#include "runtime/files/printable.h"

namespace byoblas::runtime {

std::string DescribeNode(size_t index, std::string_view name) {
  return Concat("node ", index, " \"", files::Abridged(name), "\"");
}

std::string Graph::Describe(int node) const { return DescribeNode(node, node_names[node]); }

std::string Graph::DescribeArgument(const char* role, size_t index, int value) const {
  return Concat(role, " ", index, " \"", files::Abridged(NameOf(value)), "\"");
}

}  // namespace byoblas::runtime
