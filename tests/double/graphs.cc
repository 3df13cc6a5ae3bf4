// The driver's kernels, captures, graphs and user objects.
#include <cuda.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <span>

#include "tests/double/fatbin.h"
#include "tests/double/model.h"

namespace byoblas::fake {
namespace {

struct UserObject : Resource {
  unsigned references = 0;  // The caller's. Graphs share `lifetime` instead.
  std::shared_ptr<void> lifetime;
};

struct Module : Resource {
  std::string text;
  std::string_view code;  // What a fatbin has for this card.
};

struct Function : Resource {
  std::vector<size_t> parameter_bytes;  // Known only of PTX.
  Kernel body = nullptr;
  int max_shared_bytes = 48 << 10;
};

std::atomic<int> compiled_fatbins = 0;

auto& modules = *new Table<CUmodule, Module>("module");
auto& functions = *new Table<CUfunction, Function>("function");
auto& graphs = *new Table<CUgraph, Graph>("graph");
auto& executables = *new Table<CUgraphExec, Graph>("executable graph");
auto& user_objects = *new Table<CUuserObject, UserObject>("user object");

void Release(CUuserObject object, unsigned count) {
  user_objects[object]->references -= count;
  if (user_objects[object]->references == 0) user_objects.Remove(object);
}

CUstreamCaptureStatus CaptureStatusOf(CUstream handle) {
  const auto stream = UseStream(handle);
  if (stream->IsTiedToACapture()) throw CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  return !stream->capture          ? CU_STREAM_CAPTURE_STATUS_NONE
         : stream->capture->ruined ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

CUgraphNode HandleOf(Work& node) { return reinterpret_cast<CUgraphNode>(&node); }

std::map<std::string, Kernel>& DefinedKernels() {
  static auto& kernels = *new std::map<std::string, Kernel>;
  return kernels;
}

// `text` begins at the kernel's name. A parameter's declaration begins like ".param .u64".
std::vector<size_t> ParameterBytes(std::string_view text) {
  constexpr std::string_view kParameter = ".param .";
  text = text.substr(0, text.find(')'));
  std::vector<size_t> sizes;
  for (size_t at = 0; (at = text.find(kParameter, at)) != text.npos;) {
    at += kParameter.size() + 1;
    sizes.push_back(std::strtoul(&text[at], nullptr, 10) / 8);
  }
  return sizes;
}

void RequireDependentLaunch() {
  if (Architecture() < 90 || ThisMachine().driver < 12030) {
    Violate("this machine has no programmatic dependent launch that a graph could hold");
  }
}

void CheckAttribute(CUlaunchAttributeID id, const CUlaunchAttributeValue& value,
                    const Context& context) {
  if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) RequireDependentLaunch();
  if (id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) return;
  if (Architecture() < 90) Violate("this card has no clusters");
  const auto [x, y, z] = value.clusterDim;
  if (std::cmp_greater(x * y * z, context.max_cluster)) throw CUDA_ERROR_INVALID_CLUSTER_SIZE;
}

Work WorkOf(CUfunction handle, const Dim3& grid, unsigned shared_bytes, void** arguments) {
  const auto function = functions[handle];
  if (std::cmp_greater(shared_bytes, function->max_shared_bytes)) {
    Violate("the kernel may not have so much shared memory");
  }
  if (!function->body) return {};
  std::vector<int64_t> values(function->parameter_bytes.size());
  for (size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&values[i], arguments[i], function->parameter_bytes[i]);
  }
  return {.run = [=] { function->body(grid, values); }};
}

}  // namespace

void DefineKernel(const std::string& name, Kernel body) { DefinedKernels()[name] = body; }

int CompiledFatbins() { return compiled_fatbins; }

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

// Of text it reads the target and the names of the entries. A lone cubin has every kernel.
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count,
                            CUjit_option* options, void** values) {
  return Serve(__func__, [&] {
    const std::string_view start = static_cast<const char*>(image);
    auto loaded = std::make_shared<Module>();
    if (start.starts_with("\x50\xED\x55\xBA")) {
      loaded->code = ChooseCode(image);
      if (loaded->code.empty()) ++compiled_fatbins;
    } else if (!start.starts_with("\177ELF")) {
      if (!start.starts_with("//") && !start.starts_with(".")) throw CUDA_ERROR_INVALID_IMAGE;
      loaded->text = start;
    }
    if (!loaded->text.empty() && loaded->text.find(".target sm_120") != std::string::npos) {
      if (count > 0 && options[0] == CU_JIT_ERROR_LOG_BUFFER) {
        std::strcpy(static_cast<char*>(values[0]), "ptxas: the .target is too high");
      }
      throw CUDA_ERROR_INVALID_PTX;
    }
    *module = modules.Add(loaded);
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return Serve(__func__, [&] { modules.Remove(module); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return Serve(__func__, [&] {
    const std::string& text = modules[module]->text;
    const size_t entry = text.find(".entry " + std::string(name) + "(");
    if (!text.empty() && entry == std::string::npos) throw CUDA_ERROR_NOT_FOUND;
    const std::string_view code = modules[module]->code;
    if (!code.empty() && code.find(std::string(name) + '\0') == code.npos)
      throw CUDA_ERROR_NOT_FOUND;
    *function = functions.Add();
    if (text.empty()) return;
    functions[*function]->parameter_bytes = ParameterBytes(std::string_view(text).substr(entry));
    functions[*function]->body = DefinedKernels()[name];
  });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t*, size_t* size) {
  return Serve(__func__, [&] {
    if (index >= functions[function]->parameter_bytes.size()) throw CUDA_ERROR_INVALID_VALUE;
    *size = functions[function]->parameter_bytes[index];
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction function) {
  return Serve(__func__, [&] {
    functions[function];
    *value = 0;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return Serve(__func__, [&] {
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        value > ThisMachine().shared_memory_kib << 10) {
      throw CUDA_ERROR_INVALID_VALUE;
    }
    functions[function]->max_shared_bytes = value;
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void**) {
  return Serve(__func__, [&] {
    const Dim3 grid = {config->gridDimX, config->gridDimY, config->gridDimZ};
    for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
      CheckAttribute(attribute.id, attribute.value, ContextOf(config->hStream));
    }
    UseStream(config->hStream)->Enqueue(WorkOf(function, grid, config->sharedMemBytes, arguments));
  });
}

CUresult cuOccupancyMaxPotentialClusterSize(int* blocks, CUfunction function,
                                            const CUlaunchConfig* config) {
  return Serve(__func__, [&] {
    functions[function];
    *blocks = ContextOf(config->hStream).max_cluster;
  });
}

// Multiprocessors come in groups of 16 and 18, and a cluster lies within one.
CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function,
                                      const CUlaunchConfig* config) {
  return Serve(__func__, [&] {
    functions[function];
    const int size = static_cast<int>(config->attrs[0].value.clusterDim.x);
    const int groups = ThisMachine().multiprocessors / 16;
    const int larger = std::min(ThisMachine().multiprocessors % 16 / 2, groups);
    *clusters = larger * (18 / size) + (groups - larger) * (16 / size);
  });
}

// The limits are those of the driver's manual.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType, cuuint32_t rank, void* data,
                                const cuuint64_t* sizes, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t*, CUtensorMapInterleave,
                                CUtensorMapSwizzle, CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  return Serve(__func__, [&] {
    if (Architecture() < 90) Violate("this card has no TMA");
    bool valid = reinterpret_cast<uintptr_t>(map) % 64 == 0 && data != nullptr &&
                 reinterpret_cast<uintptr_t>(data) % 16 == 0;
    for (size_t axis = 0; axis < rank; ++axis) {
      valid = valid && sizes[axis] >= 1 && sizes[axis] <= uint64_t{1} << 32 && box[axis] >= 1 &&
              box[axis] <= 256 &&
              (axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < uint64_t{1} << 40));
    }
    if (!valid) throw CUDA_ERROR_INVALID_VALUE;
    *map = {};
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return Serve(__func__, [&] { std::swap(*mode, ThisThread().mode); });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return Serve(__func__, [&] {
    const auto stream = UseStream(handle);
    if (handle == nullptr || stream->capture) Violate("the stream cannot begin a capture");
    Capture capture{.id = NewId(), .mode = mode};
    capture.handle = graphs.Add(capture.graph);
    stream->capture = capture;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return Serve(__func__, [&] {
    const auto capture = std::exchange(UseStream(stream)->capture, {});
    if (!capture) Violate("the stream is not capturing");
    const bool whole = !capture->ruined && ThisCall().injected == CUDA_SUCCESS;
    *graph = whole ? capture->handle : nullptr;
    if (!whole) graphs.Remove(capture->handle);
    if (capture->ruined) throw CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return Serve(__func__, [&] { *status = CaptureStatusOf(stream); });
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                CUgraph* graph, const CUgraphNode**, const CUgraphEdgeData**,
                                size_t*) {
  return Serve(__func__, [&] {
    *status = CaptureStatusOf(stream);
    const auto capture = UseStream(stream)->capture;
    if (!capture || capture->ruined) return;
    if (id != nullptr) *id = capture->id;
    if (graph != nullptr) *graph = capture->handle;
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  return Serve(__func__, [&] { *graph = graphs.Add(); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Serve(__func__, [&] { graphs.Remove(graph); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Serve(__func__, [&] {
    const Dim3 grid = {parameters->gridDimX, parameters->gridDimY, parameters->gridDimZ};
    Work& added = graphs[graph]->nodes.emplace_back(
        WorkOf(parameters->func, grid, parameters->sharedMemBytes, parameters->kernelParams));
    added.context = &CurrentContext();
    *node = HandleOf(added);
  });
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                       const CUkernelNodeAttrValue* value) {
  return Serve(__func__,
               [&] { CheckAttribute(id, *value, *reinterpret_cast<Work*>(node)->context); });
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode*, const CUgraphNode*,
                                const CUgraphEdgeData* edge, size_t count) {
  return Serve(__func__, [&] {
    if (count >= graphs[graph]->nodes.size()) Violate("more edges than a chain of its nodes has");
    if (edge != nullptr && edge->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC)
      RequireDependentLaunch();
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return Serve(__func__, [&] {
    std::deque<Work>& all = graphs[graph]->nodes;
    *count = nodes == nullptr ? all.size() : std::min(*count, all.size());
    for (size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = HandleOf(all[i]);
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return Serve(__func__, [&] { *type = reinterpret_cast<Work*>(node)->type; });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return Serve(__func__,
               [&] { *executable = executables.Add(std::make_shared<Graph>(*graphs[graph])); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return Serve(__func__, [&] {
    const auto graph = executables[executable];
    const auto stream = UseStream(handle);
    stream->RefuseIfCapturing();
    for (const Work& node : graph->nodes) {
      if (node.context != nullptr && node.context != stream->context) {
        Violate("a kernel would run in the context that it was recorded in, not the stream's");
      }
      stream->Enqueue(node);
    }
    stream->Enqueue({.run = [kept_until_now = graph] {}});
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return Serve(__func__, [&] { executables.Remove(executable); });
}

CUresult cuUserObjectCreate(CUuserObject* object, void* pointer, CUhostFn destroy,
                            unsigned references, unsigned) {
  return Serve(__func__, [&] {
    *object = user_objects.Add();
    user_objects[*object]->references = references;
    user_objects[*object]->lifetime = std::shared_ptr<void>(
        pointer, [destroy](void* owned) { DeferDestructor([=] { destroy(owned); }); });
  });
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  return Serve(__func__, [&] { Release(object, count); });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  return Serve(__func__, [&] {
    graphs[graph]->user_objects.push_back(user_objects[object]->lifetime);
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) Release(object, count);
  });
}

// The versions that older drivers have too.
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes, size_t* count) {
  return cuStreamGetCaptureInfo_v3(stream, status, id, graph, nodes, nullptr, count);
}

#undef cuGraphAddDependencies
CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                size_t count) {
  return cuGraphAddDependencies_v2(graph, from, to, nullptr, count);
}

}  // extern "C"

}  // namespace byoblas::fake
