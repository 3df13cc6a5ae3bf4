// The tensors of a case, laid out in one block of memory with guard bytes around and between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "byoblas/byoblas.hpp"
#include "tests/conformance/support/case.h"
#include "tests/conformance/support/json.h"

namespace byoblas::conformance {

using Bytes = std::vector<std::byte>;

// Borrowed memory: aligned to 256 bytes, and labelled `device` in every tensor that lies in it.
struct Block {
  void* data = nullptr;
  size_t size = 0;
  DLDevice device;
};

// Borrows its case. Whatever is not an argument's element reads as NaN, and so do the outputs.
class Call {
 public:
  // Allocates on the device under test, unless given a block.
  explicit Call(const Case& c, std::optional<Block> block = std::nullopt);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  // Sets the case's constants, its stable inputs and `fast_math`.
  void Configure(Graph& graph) const;
  // The case's own graph, configured.
  [[nodiscard]] Graph Load() const;
  [[nodiscard]] Plan Describe(const Graph& graph) const;

  // The memory from the first output's guard onwards.
  [[nodiscard]] Bytes Result() const { return Download(writable_); }
  // Poisons the outputs, runs, and returns the result.
  [[nodiscard]] Bytes Run(const Graph& graph, byoblas_stream stream = nullptr) const;
  // The first wrong element or stray write in a result; empty if there is none.
  [[nodiscard]] std::string Verify(Bytes result) const;
  [[nodiscard]] std::vector<double> Values(const Bytes& result, size_t output) const;

  // Whether the whole block is as it was before any run.
  [[nodiscard]] bool NothingWasWritten() const;
  // The same, after poisoning the outputs again.
  [[nodiscard]] bool ArgumentsAreIntact() const;

  // Tests may spoil these.
  std::vector<DLTensor> inputs;
  std::vector<DLTensor> constants;
  std::vector<DLTensor> outputs;

 private:
  struct Placed {
    Edge edge;
    Type type;
    Shape shape;
    Layout layout;
    int64_t begin = 0;  // Where its guard starts. All places are bytes from the block's start.
    int64_t first = 0;
    std::vector<int64_t> elements;
  };

  Placed& Place(Edge edge, const Layout& layout, std::byte filler);
  [[nodiscard]] DLTensor TensorOf(Placed& placed, const Block& block) const;
  void Upload(size_t begin) const;
  [[nodiscard]] Bytes Download(size_t begin) const;

  const Case& case_;
  std::deque<Placed> placed_;  // The arguments in node order, then the outputs.
  Bytes image_;                // The block before a run. Host constants point into it.
  size_t writable_ = 0;        // Where the part that holds the outputs begins.
  std::optional<Memory> owned_;
  Block block_;
};

}  // namespace byoblas::conformance
