// Calls that do not fit their graph: each names its cause, writes nothing and harms nothing.
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/conformance/support/conforms.h"
#include "tests/conformance/support/device.h"

namespace byoblas::conformance {
namespace {

// Two matmuls and two outputs, so that a fault found late would follow a write made early.
// The inputs are arg0 to arg2, and arg3 is a constant.
Case TwoLayers() {
  Case c;
  const Edge x = c.Add(kF32, {2, 5, 8}, {.declared = Shape{kAnySize, kAnySize, 8}});
  const Edge w = c.Add(kF32, {2, 8, 6}, {.declared = Shape{kAnySize, 8, 6}});
  const Edge bias = c.Add(kF32, {4}, {.declared = Shape{kAnySize}});
  const Edge w2 = c.Add(kF32, {6, 4}, {.role = Role::kDeviceConstant});
  const Edge hidden = c.Apply("cublas.matmul", {x, w});
  c.Output(hidden);
  c.Output(c.Apply("cublas.matmul_bias", {hidden, w2, bias}));
  return c;
}

class BadCall : public testing::Test {
 protected:
  void ExpectRefusal(const std::function<void()>& action, const std::vector<std::string>& words) {
    EXPECT_TRUE(Fails(action, BYOBLAS_INVALID_ARGUMENT, words));
    EXPECT_TRUE(call_.NothingWasWritten());
    EXPECT_TRUE(RunsRight(graph_, call_));
    EXPECT_TRUE(call_.ArgumentsAreIntact());
  }

  // Spoils the call, and tries it both on a new graph and on one that has a plan for the good call.
  void ExpectRefusedRun(const std::function<void()>& spoil, const std::vector<std::string>& words) {
    graph_ = call_.Load();
    inputs_ = call_.inputs;
    outputs_ = call_.outputs;
    spoil();
    for (int i = 0; i < 2; ++i) ExpectRefusal([&] { graph_.Run(inputs_, outputs_); }, words);
  }

  void Reshape(DLTensor& tensor, const Shape& shape) {
    shape_ = shape;
    tensor.shape = shape_.data();
    tensor.ndim = static_cast<int32_t>(shape_.size());
  }

  const Case case_ = TwoLayers();
  const Call call_{case_};
  Graph graph_ = call_.Load();
  std::vector<DLTensor> inputs_;
  std::vector<DLTensor> outputs_;
  Shape shape_;
};

TEST_F(BadCall, WrongCount) {
  ExpectRefusedRun([&] { inputs_.pop_back(); }, {"3 inputs", "2"});
  ExpectRefusedRun([&] { inputs_.push_back(call_.constants[0]); }, {"3 inputs", "4"});
  ExpectRefusedRun([&] { outputs_.pop_back(); }, {"2 outputs", "1"});
}

TEST_F(BadCall, WrongType) {
  ExpectRefusedRun([&] { inputs_[2].dtype = kFloat16; }, {"arg2", "float32", "float16"});
  ExpectRefusedRun([&] { inputs_[0].dtype = {kDLUInt, 32, 1}; }, {"arg0", "float32"});
  ExpectRefusedRun([&] { inputs_[0].dtype.lanes = 2; }, {"arg0", "float32"});
  ExpectRefusedRun([&] { outputs_[1].dtype = kInt32; }, {"output 1", "float32", "int32"});
}

TEST_F(BadCall, WrongShape) {
  ExpectRefusedRun([&] { Reshape(inputs_[0], {2, 5, 7}); }, {"arg0", "8", "7"});
  ExpectRefusedRun([&] { Reshape(inputs_[0], {10, 8}); }, {"arg0", "10"});
  ExpectRefusedRun([&] { Reshape(inputs_[0], {2, -5, 8}); }, {"arg0", "-5"});
  ExpectRefusedRun([&] { Reshape(inputs_[1], {3, 8, 6}); }, {"cublas.matmul", "broadcast"});
  ExpectRefusedRun([&] { Reshape(inputs_[2], {3}); }, {"cublas.matmul_bias", "broadcast"});
  ExpectRefusedRun([&] { Reshape(outputs_[1], {2, 4, 5}); }, {"output 1", "shape"});
  ExpectRefusedRun([&] { Reshape(inputs_[0], Shape(33, 1)); }, {"arg0", "rank", "33"});
  ExpectRefusedRun([&] { Reshape(inputs_[0], {2, int64_t{1} << 62, 8}); }, {"arg0", "elements"});
}

TEST_F(BadCall, WrongDevice) {
  const DLDevice other = OnGpu() ? kCpu : DLDevice{kDLCUDA, 0};
  const char* gpu = Device().device_type == kDLROCM ? "rocm:0" : "cuda:0";
  ExpectRefusedRun([&] { inputs_[2].device = other; }, {"arg2", "cpu", gpu});
  ExpectRefusedRun([&] { outputs_[1].device = other; }, {"output 1", "cpu", gpu});
}

TEST_F(BadCall, AMissingDeviceIsNeverReplacedByAnother) {
  Graph graph(ToJson(case_));
  Call call(case_);
  for (std::vector<DLTensor>* tensors : {&call.inputs, &call.constants, &call.outputs}) {
    for (DLTensor& tensor : *tensors) tensor.device = {kDLCUDA, 63};
  }
  const auto run = [&] {
    call.Configure(graph);
    graph.Run(call.inputs, call.outputs);
  };
  EXPECT_TRUE(Fails(run, BYOBLAS_UNAVAILABLE, {"cuda"}));
  EXPECT_TRUE(call.NothingWasWritten());
}

TEST_F(BadCall, BadPointers) {
  ExpectRefusedRun([&] { inputs_[2].data = nullptr; }, {"arg2", "null"});
  ExpectRefusedRun([&] { outputs_[1].data = nullptr; }, {"output 1", "null"});
  ExpectRefusedRun([&] { inputs_[1].shape = nullptr; }, {"arg1", "null"});
  ExpectRefusedRun([&] { inputs_[2].byte_offset = 2; }, {"arg2", "aligned"});
  int64_t stride = int64_t{1} << 62;
  ExpectRefusedRun([&] { inputs_[2].strides = &stride; }, {"arg2", "stride", "past any memory"});
}

TEST_F(BadCall, NullArguments) {
  const byoblas_arguments good = {call_.inputs.data(), 3, call_.outputs.data(), 2};
  const byoblas_arguments no_inputs = {nullptr, 3, call_.outputs.data(), 2};
  const byoblas_arguments no_outputs = {call_.inputs.data(), 3, nullptr, 2};
  const DLManagedTensorVersioned* const no_tensors[3] = {};
  byoblas_graph* const graph = graph_.get();
  byoblas_graph* loaded = nullptr;
  const std::function<byoblas_status()> calls[] = {
      [&] { return byoblas_graph_load(nullptr, 10, nullptr, &loaded); },
      [&] { return byoblas_graph_load("{}", 2, nullptr, nullptr); },
      [&] { return byoblas_graph_validate(nullptr, 10, nullptr); },
      [&] { return byoblas_graph_run(nullptr, &good, nullptr); },
      [&] { return byoblas_graph_run(graph, nullptr, nullptr); },
      [&] { return byoblas_graph_run(graph, &no_inputs, nullptr); },
      [&] { return byoblas_graph_run(graph, &no_outputs, nullptr); },
      [&] { return byoblas_graph_run_versioned(graph, no_tensors, 3, no_tensors, 2, nullptr); },
      [&] { return byoblas_graph_prepare(graph, nullptr, nullptr); },
      [&] { return byoblas_graph_describe(graph, &good, nullptr); },
      [&] { return byoblas_graph_infer(graph, call_.inputs.data(), 3, nullptr, 2); },
      [&] { return byoblas_graph_save(graph, nullptr, nullptr); },
      [&] { return byoblas_graph_tensor_info(graph, BYOBLAS_INPUT, 0, nullptr); },
      [&] { return byoblas_graph_set_constants(graph, nullptr, 1); },
      [&] { return byoblas_graph_set_option(graph, nullptr, "1"); },
      [&] { return byoblas_graph_set_option(graph, "fuse", nullptr); },
  };
  for (const auto& call : calls) {
    SCOPED_TRACE(&call - calls);
    ExpectRefusal([&] { Check(call()); }, {"null"});
  }
}

TEST_F(BadCall, BadOptionsAndIndices) {
  ExpectRefusal([&] { graph_.SetOption("fastmath", "1"); }, {"fastmath", "fast_math"});
  ExpectRefusal([&] { graph_.SetOption("fast_math", "2"); }, {"fast_math", "\"2\""});
  ExpectRefusal([&] { graph_.MarkStable(3); }, {"input", "3"});
  byoblas_tensor_info info{};
  ExpectRefusal([&] { Check(byoblas_graph_tensor_info(graph_.get(), BYOBLAS_OUTPUT, 2, &info)); },
                {"2"});
}

TEST_F(BadCall, BadConstantsLeaveTheOldOnesInPlace) {
  const DLTensor good = call_.constants[0];
  DLTensor retyped = good;
  retyped.dtype = kFloat16;
  DLTensor empty = good;
  empty.data = nullptr;
  ExpectRefusal([&] { graph_.SetConstants({good, good}); }, {"1 constant", "2"});
  ExpectRefusal([&] { graph_.SetConstants({call_.inputs[0]}); }, {"arg3", "shape"});
  ExpectRefusal([&] { graph_.SetConstants({retyped}); }, {"arg3", "float32", "float16"});
  ExpectRefusal([&] { graph_.SetConstants({empty}); }, {"arg3", "null"});
}

TEST_F(BadCall, ConstantsThatWereNeverSet) {
  graph_ = Graph(ToJson(case_));
  EXPECT_TRUE(Fails([&] { graph_.Run(call_.inputs, call_.outputs); }, BYOBLAS_INVALID_ARGUMENT,
                    {"constants"}));
  EXPECT_TRUE(call_.NothingWasWritten());
  call_.Configure(graph_);
  EXPECT_TRUE(RunsRight(graph_, call_));
}

}  // namespace
}  // namespace byoblas::conformance
