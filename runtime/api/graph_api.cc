#include <span>
#include <string>
#include <vector>

#include "byoblas/byoblas.h"
#include "runtime/api/api_state.h"
#include "runtime/api/boundary.h"
#include "runtime/api/communicator_api.h"
#include "runtime/api/dump.h"
#include "runtime/api/reports.h"
#include "runtime/exec/executor.h"
#include "runtime/graph/load.h"

using namespace byoblas::runtime;  // NOLINT: the C API lies outside any namespace.

struct byoblas_graph : Executor {
  using Executor::Executor;

  void DumpIfAsked() {
    if (Dump::IsAskedFor()) dump.Write(graph(), stable());
  }

  std::vector<std::string> output_names;
  Dump dump;
};

namespace {

// Runs `body` on a graph that is not null, and names that in any error.
template <typename Graph, typename Body>
byoblas_status WithGraph(Graph* graph, const Body& body) {
  return Guard(byoblas_graph_name(graph), [&] { body(Require(graph, "the graph")); });
}

Arguments ToArguments(const byoblas_arguments* given) {
  const byoblas_arguments& arguments = Require(given, "the arguments");
  return {RequireArray(arguments.inputs, arguments.input_count, "the array of inputs"),
          RequireArray(arguments.outputs, arguments.output_count, "the array of outputs")};
}

std::span<const int> ValuesOf(const Graph& graph, byoblas_role role) {
  if (role == BYOBLAS_INPUT) return graph.inputs;
  if (role == BYOBLAS_CONSTANT) return graph.constants;
  return role == BYOBLAS_OUTPUT ? graph.outputs : std::span<const int>();
}

byoblas_tensor_info InfoOf(const std::string& name, const Value& value, const Dims& shape) {
  return {name.c_str(), ToDLPack(value.type), static_cast<int32_t>(shape.size()), shape.data()};
}

const DLTensor& Unwrap(const DLManagedTensorVersioned* tensor, bool written) {
  if (Require(tensor, "the tensor").version.major != DLPACK_MAJOR_VERSION) {
    Fail(ErrorKind::kInvalidArgument, "expected DLPack major version ", DLPACK_MAJOR_VERSION,
         ", but got ", tensor->version.major);
  }
  if (written && (tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0) {
    Fail(ErrorKind::kInvalidArgument, "it is read-only");
  }
  return tensor->dl_tensor;
}

Graph Read(const void* bytes, size_t size, const char* name) {
  const auto content = RequireArray(static_cast<const char*>(bytes), size, "the graph's content");
  return LoadGraph({content.data(), content.size()}, name != nullptr ? name : "graph");
}

}  // namespace

byoblas_status byoblas_graph_load(const void* bytes, size_t size, const char* name,
                                  byoblas_graph** graph) {
  return Guard("", [&] {
    Require(graph, "the place for the graph") = nullptr;
    auto loaded = std::make_unique<byoblas_graph>(Read(bytes, size, name));
    for (size_t i = 0; i < loaded->graph().outputs.size(); ++i) {
      loaded->output_names.push_back("output" + std::to_string(i));
    }
    loaded->DumpIfAsked();
    *graph = loaded.release();
  });
}

byoblas_status byoblas_graph_validate(const void* bytes, size_t size, const char* name) {
  return Guard("", [&] { Read(bytes, size, name); });
}

void byoblas_graph_free(byoblas_graph* graph) { delete graph; }

byoblas_status byoblas_graph_save(const byoblas_graph* graph, const void** bytes, size_t* size) {
  return WithGraph(graph, [&](const Executor& executor) {
    Require(bytes, "the place for the bytes") = executor.graph().module_bytes.data();
    Require(size, "the place for the size") = executor.graph().module_bytes.size();
  });
}

const char* byoblas_graph_name(const byoblas_graph* graph) {
  return graph != nullptr ? graph->graph().name.c_str() : "";
}

size_t byoblas_graph_tensor_count(const byoblas_graph* graph, byoblas_role role) {
  return graph != nullptr ? ValuesOf(graph->graph(), role).size() : 0;
}

byoblas_status byoblas_graph_tensor_info(const byoblas_graph* graph, byoblas_role role,
                                         size_t index, byoblas_tensor_info* info) {
  return WithGraph(graph, [&](const byoblas_graph& loaded) {
    const Graph& parsed = loaded.graph();
    const std::span<const int> values = ValuesOf(parsed, role);
    if (index >= values.size()) {
      Fail(ErrorKind::kInvalidArgument, "index ", index, " is out of range: the graph has ",
           values.size(), " tensors of that role");
    }
    const int value = values[index];
    Require(info, "the place for the answer") =
        InfoOf(role == BYOBLAS_OUTPUT ? loaded.output_names[index] : parsed.NameOf(value),
               parsed.values[value], parsed.shapes[value]);
  });
}

byoblas_status byoblas_graph_set_constants(byoblas_graph* graph, const DLTensor* constants,
                                           size_t count) {
  return WithGraph(graph, [&](Executor& executor) {
    executor.SetConstants(RequireArray(constants, count, "the array of constants"));
  });
}

byoblas_status byoblas_graph_copy_constants(byoblas_graph* graph, const DLTensor* constants,
                                            size_t count, byoblas_stream stream) {
  return WithGraph(graph, [&](Executor& executor) {
    executor.SetConstants(RequireArray(constants, count, "the array of constants"), stream);
  });
}

byoblas_status byoblas_graph_read_constant(const byoblas_graph* graph, size_t index, void* data,
                                           size_t size) {
  return WithGraph(graph, [&](const Executor& executor) {
    executor.ReadConstant(index, RequireArray(static_cast<std::byte*>(data), size, "the data"));
  });
}

byoblas_status byoblas_graph_mark_stable(byoblas_graph* graph, size_t index) {
  return WithGraph(graph, [&](byoblas_graph& loaded) {
    loaded.MarkStable(index);
    loaded.DumpIfAsked();
  });
}

byoblas_status byoblas_graph_set_image(byoblas_graph* graph, const void* image, size_t size,
                                       const char* kernel) {
  return WithGraph(graph, [&](Executor& executor) {
    executor.SetImage(kernel != nullptr ? kernel : "",
                      RequireArray(static_cast<const unsigned char*>(image), size, "the image"));
  });
}

byoblas_status byoblas_graph_set_communicator(byoblas_graph* graph,
                                              const byoblas_communicator* communicator) {
  return WithGraph(graph, [&](Executor& executor) {
    executor.SetCommunicator(communicator != nullptr ? communicator->shared : nullptr);
  });
}

byoblas_status byoblas_graph_set_option(byoblas_graph* graph, const char* name, const char* value) {
  return WithGraph(graph, [&](Executor& executor) {
    executor.SetOption(&Require(name, "the option's name"), &Require(value, "the option's value"));
  });
}

byoblas_status byoblas_graph_infer(const byoblas_graph* graph, const DLTensor* inputs,
                                   size_t input_count, byoblas_tensor_info* outputs,
                                   size_t output_count) {
  return WithGraph(graph, [&](const byoblas_graph& loaded) {
    const Graph& parsed = loaded.graph();
    std::vector<Dims> shapes =
        InferShapes(parsed, RequireArray(inputs, input_count, "the array of inputs"));
    CheckCount("output", parsed.outputs.size(), output_count);
    const auto answers = RequireArray(outputs, output_count, "the array of outputs");
    const std::vector<Dims>& kept = ApiState::OfThisThread().inferred_shapes = std::move(shapes);
    for (size_t i = 0; i < output_count; ++i) {
      const int value = parsed.outputs[i];
      answers[i] = InfoOf(loaded.output_names[i], parsed.values[value], kept[value]);
    }
  });
}

byoblas_status byoblas_graph_run(const byoblas_graph* graph, const byoblas_arguments* arguments,
                                 byoblas_stream stream) {
  return WithGraph(graph,
                   [&](const Executor& executor) { executor.Run(ToArguments(arguments), stream); });
}

byoblas_status byoblas_graph_scratch_size(const byoblas_graph* graph,
                                          const byoblas_arguments* arguments, byoblas_stream stream,
                                          size_t* size) {
  return WithGraph(graph, [&](const Executor& executor) {
    size_t& place = Require(size, "the place for the size");
    place = executor.ScratchBytes(ToArguments(arguments), stream);
  });
}

byoblas_status byoblas_graph_run_with_scratch(const byoblas_graph* graph,
                                              const byoblas_arguments* arguments,
                                              byoblas_stream stream, void* scratch, size_t* size) {
  size_t needed = 0;
  const byoblas_status status = WithGraph(graph, [&](const Executor& executor) {
    const size_t given = Require(size, "the scratch's size");
    needed = executor.Run(ToArguments(arguments), stream,
                          {static_cast<std::byte*>(scratch), scratch != nullptr ? given : 0});
  });
  if (needed == 0) return status;
  *size = needed;
  return Report(BYOBLAS_NEEDS_SCRATCH, byoblas_graph_name(graph),
                "the call needs more scratch than it was given");
}

byoblas_status byoblas_graph_run_versioned(const byoblas_graph* graph,
                                           const DLManagedTensorVersioned* const* inputs,
                                           size_t input_count,
                                           const DLManagedTensorVersioned* const* outputs,
                                           size_t output_count, byoblas_stream stream) {
  return WithGraph(graph, [&](const Executor& executor) {
    CheckCount("input", executor.graph().inputs.size(), input_count);
    CheckCount("output", executor.graph().outputs.size(), output_count);
    std::vector<DLTensor>& tensors = ApiState::OfThisThread().unwrapped;
    tensors.clear();
    for (const auto group : {RequireArray(inputs, input_count, "the array of inputs"),
                             RequireArray(outputs, output_count, "the array of outputs")}) {
      for (const DLManagedTensorVersioned* tensor : group) {
        WithErrorPrefix([&] { return DescribeSlot(executor.graph(), tensors.size()); },
                        [&] { tensors.push_back(Unwrap(tensor, tensors.size() >= input_count)); });
      }
    }
    executor.Run({std::span(tensors).first(input_count), std::span(tensors).last(output_count)},
                 stream);
  });
}

byoblas_status byoblas_graph_prepare(const byoblas_graph* graph, const byoblas_arguments* arguments,
                                     byoblas_stream stream) {
  return WithGraph(
      graph, [&](const Executor& executor) { executor.Prepare(ToArguments(arguments), stream); });
}

byoblas_status byoblas_graph_describe(const byoblas_graph* graph,
                                      const byoblas_arguments* arguments, const char** report) {
  return WithGraph(graph, [&](const Executor& executor) {
    const char*& text = Require(report, "the place for the report");
    text = Publish(PlanReport(executor.graph(), executor.Describe(ToArguments(arguments))));
  });
}

byoblas_status byoblas_graph_profile(const byoblas_graph* graph, const byoblas_arguments* arguments,
                                     const char** report) {
  return WithGraph(graph, [&](const Executor& executor) {
    const char*& text = Require(report, "the place for the report");
    const Profile profile = executor.TimeSteps(ToArguments(arguments));
    text = Publish(PlanReport(executor.graph(), profile.plan, profile.seconds));
  });
}

byoblas_status byoblas_graph_tune(byoblas_graph* graph, const byoblas_arguments* arguments,
                                  int exhaustive, byoblas_progress progress, void* context,
                                  const char** report) {
  const auto tell = [&](const std::string& problem, size_t done, size_t total) {
    if (progress != nullptr && progress(context, problem.c_str(), done, total) != 0) {
      Fail(ErrorKind::kCancelled, "tuning was cancelled");
    }
  };
  return WithGraph(graph, [&](Executor& executor) {
    const char*& text = Require(report, "the place for the report");
    text = Publish(TuningReport(executor.Tune(ToArguments(arguments), exhaustive != 0, tell)));
  });
}
