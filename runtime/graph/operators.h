// The table of operator names, and the primitive operations that each stands for.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/files/json_limits.h"
#include "runtime/graph/graph.h"

namespace byoblas::runtime {

// A kernel node, whichever dialect spelled it.
struct KernelNode {
  int index = 0;
  std::vector<int> inputs;
  std::vector<std::string_view> attribute_names;
  std::vector<Dims> shapes;  // One for each output, or none.
  std::vector<DType> types;  // Likewise.
  std::optional<int64_t> output_count;
  std::optional<DType> out_dtype;
  bool transpose_a = false;
  bool transpose_b = false;
  std::optional<double> dq_scale;
  std::optional<double> factor;
  std::optional<double> epsilon;
  std::optional<int64_t> axis;
  std::optional<Dims> sizes;
  std::optional<Dims> new_shape;
  std::optional<std::string> kernel;
  std::optional<Dims> grid;
  std::optional<Dims> block;
  std::optional<int64_t> shared_bytes;
  std::optional<int64_t> like;
  std::optional<int64_t> world_size;
};

inline constexpr int64_t kMaxNodes = files::kMaxJsonItems;

// Appends the node's operations and values to the graph, and returns its outputs.
[[nodiscard]] std::vector<int> AddKernel(std::string_view name, const KernelNode& node,
                                         Graph& graph);

}  // namespace byoblas::runtime
