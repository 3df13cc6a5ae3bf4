// The C API as tvm-ffi functions, which byoblas/_binding.py loads. They are entered with the
// GIL, and release it while the library works.
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/shape.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "byoblas/byoblas.h"
#include "byoblas/types.hpp"
#include "contrib/python/cpython.h"
#include "contrib/python/scratch.h"

namespace byoblas::python {
namespace {

namespace ffi = tvm::ffi;

using Tensors = ffi::Array<ffi::Tensor>;

// The name of the exception's class, in _errors.py.
const char* KindOf(byoblas_status status) {
  switch (status) {
    case BYOBLAS_INVALID_GRAPH:
      return "byoblas.InvalidGraphError";
    case BYOBLAS_INVALID_ARGUMENT:
      return "byoblas.InvalidArgumentError";
    case BYOBLAS_UNAVAILABLE:
      return "byoblas.UnavailableError";
    case BYOBLAS_OUT_OF_MEMORY:
      return "byoblas.OutOfMemoryError";
    case BYOBLAS_DEVICE_ERROR:
      return "byoblas.DeviceError";
    case BYOBLAS_FILE_ERROR:
      return "byoblas.FileError";
    default:
      return "byoblas.Error";
  }
}

void Check(byoblas_status status) {
  if (status != BYOBLAS_OK) throw ffi::Error(KindOf(status), byoblas_last_error(), "");
}

template <typename Function, typename... Arguments>
void Call(Function function, Arguments... arguments) {
  Check(WithoutGil(function, arguments...));
}

// Calls a function whose last parameter receives a report.
template <typename Function, typename... Arguments>
ffi::String Report(Function function, Arguments... arguments) {
  const char* report = nullptr;
  Call(function, arguments..., &report);
  return report;
}

// Python's programs expect memory back when they drop what holds it. An exiting one needs none, and
// a failure, as in a forked child, leaves the memory to the library's next slow path.
void FreeAndCollect(byoblas_graph* graph) {
  byoblas_graph_free(graph);
  if (Py_IsInitialized() != 0) std::ignore = byoblas_pool_collect();
}

class GraphObj : public ffi::Object {
 public:
  GraphObj(const ffi::Bytes& content, const ffi::Bytes& name) {
    byoblas_graph* graph = nullptr;
    Call(byoblas_graph_load, content.data(), content.size(), std::string(name).c_str(), &graph);
    graph_.reset(graph);
  }

  [[nodiscard]] byoblas_graph* get() const { return graph_.get(); }

  TVM_FFI_DECLARE_OBJECT_INFO_FINAL("byoblas.python.Graph", GraphObj, ffi::Object);

 private:
  std::unique_ptr<byoblas_graph, void (*)(byoblas_graph*)> graph_{nullptr, FreeAndCollect};
};

std::vector<DLTensor> Views(const Tensors& tensors) {
  std::vector<DLTensor> views;
  views.reserve(tensors.size());
  for (const ffi::Tensor& tensor : tensors) views.push_back(*tensor.GetDLTensorPtr());
  return views;
}

// A call's tensors travel as one list, inputs first.
byoblas_arguments Split(std::span<const DLTensor> tensors, size_t inputs) {
  return {tensors.data(), inputs, tensors.data() + inputs, tensors.size() - inputs};
}

byoblas_stream StreamOf(int64_t address) { return std::bit_cast<byoblas_stream>(address); }

ffi::ObjectRef Load(const ffi::Bytes& content, const ffi::Bytes& name) {
  return ffi::ObjectRef(ffi::make_object<GraphObj>(content, name));
}

void Validate(const ffi::Bytes& content, const ffi::Bytes& name) {
  Call(byoblas_graph_validate, content.data(), content.size(), std::string(name).c_str());
}

// For direct_call.cc, whose failures are then raised here.
int64_t Address(const GraphObj* graph) { return std::bit_cast<int64_t>(graph->get()); }
void Raise(int status) { Check(static_cast<byoblas_status>(status)); }

ffi::Bytes Save(const GraphObj* graph) {
  const void* bytes = nullptr;
  size_t size = 0;
  Check(byoblas_graph_save(graph->get(), &bytes, &size));
  return {static_cast<const char*>(bytes), size};
}

ffi::Bytes Name(const GraphObj* graph) { return std::string(byoblas_graph_name(graph->get())); }

std::vector<byoblas_tensor_info> InfosOf(const GraphObj* graph, byoblas_role role) {
  std::vector<byoblas_tensor_info> infos(byoblas_graph_tensor_count(graph->get(), role));
  for (size_t i = 0; i < infos.size(); ++i) {
    Check(byoblas_graph_tensor_info(graph->get(), role, i, &infos[i]));
  }
  return infos;
}

// Each tensor as a row of its name, its type and its shape.
ffi::Array<ffi::Any> Rows(std::span<const byoblas_tensor_info> infos) {
  ffi::Array<ffi::Any> rows;
  for (const byoblas_tensor_info& info : infos) {
    rows.push_back(ffi::Array<ffi::Any>{info.name, std::string(TypeName(info.dtype)),
                                        ffi::Shape(info.shape, info.shape + info.ndim)});
  }
  return rows;
}

ffi::Array<ffi::Any> Declared(const GraphObj* graph, int role) {
  return Rows(InfosOf(graph, static_cast<byoblas_role>(role)));
}

// The outputs for inputs of these shapes, and of the declared types.
ffi::Array<ffi::Any> Infer(const GraphObj* graph, const ffi::Array<ffi::Shape>& shapes) {
  std::vector<byoblas_tensor_info> declared = InfosOf(graph, BYOBLAS_INPUT);
  declared.resize(shapes.size());  // A wrong number of inputs is the library's to report.
  std::vector<DLTensor> inputs;
  inputs.reserve(shapes.size());
  for (const ffi::Shape& shape : shapes) {
    inputs.push_back(
        DenseTensor(nullptr, kCpu, declared[inputs.size()].dtype, {shape.data(), shape.size()}));
  }
  std::vector<byoblas_tensor_info> outputs = InfosOf(graph, BYOBLAS_OUTPUT);
  Check(byoblas_graph_infer(graph->get(), inputs.data(), inputs.size(), outputs.data(),
                            outputs.size()));
  return Rows(outputs);
}

void LendConstants(const GraphObj* graph, const Tensors& constants) {
  Call(byoblas_graph_set_constants, graph->get(), Views(constants).data(), constants.size());
}

void CopyConstants(const GraphObj* graph, const Tensors& constants, int64_t stream) {
  Call(byoblas_graph_copy_constants, graph->get(), Views(constants).data(), constants.size(),
       StreamOf(stream));
}

void ReadConstant(const GraphObj* graph, int64_t index, int64_t address, int64_t size) {
  Call(byoblas_graph_read_constant, graph->get(), index, std::bit_cast<void*>(address), size);
}

// Copies what ReadConstant wrote, from an address for each constant.
void RestoreConstants(const GraphObj* graph, const ffi::Array<int64_t>& addresses) {
  std::vector<DLTensor> constants;
  for (const byoblas_tensor_info& info : InfosOf(graph, BYOBLAS_CONSTANT)) {
    void* data = std::bit_cast<void*>(addresses[std::ssize(constants)]);
    constants.push_back(DenseTensor(data, kCpu, info.dtype, std::span(info.shape, info.ndim)));
  }
  Call(byoblas_graph_copy_constants, graph->get(), constants.data(), constants.size(), nullptr);
}

void MarkStable(const GraphObj* graph, int64_t input) {
  Call(byoblas_graph_mark_stable, graph->get(), input);
}

void SetOption(const GraphObj* graph, const ffi::String& name, const ffi::Bytes& value) {
  Call(byoblas_graph_set_option, graph->get(), name.c_str(), std::string(value).c_str());
}

// Returns the bytes of scratch that it needs first, or 0 if it ran.
int64_t Run(const GraphObj* graph, int64_t inputs, const Tensors& tensors, int64_t stream,
            int64_t scratch, int64_t size) {
  const std::vector<DLTensor> views = Views(tensors);
  const Attempt attempt = RunWith({std::bit_cast<void*>(scratch), size}, graph->get(),
                                  Split(views, inputs), StreamOf(stream));
  Check(attempt.status);
  return attempt.needed;
}

void Prepare(const GraphObj* graph, int64_t inputs, const Tensors& tensors, int64_t stream) {
  const std::vector<DLTensor> views = Views(tensors);
  const byoblas_arguments split = Split(views, inputs);
  Call(byoblas_graph_prepare, graph->get(), &split, StreamOf(stream));
}

template <auto kFunction>
ffi::String Study(const GraphObj* graph, int64_t inputs, const Tensors& tensors) {
  const std::vector<DLTensor> views = Views(tensors);
  const byoblas_arguments split = Split(views, inputs);
  return Report(kFunction, graph->get(), &split);
}

// `go_on` takes what a byoblas_progress does, and returns false to cancel.
ffi::String Tune(const GraphObj* graph, int64_t inputs, const Tensors& tensors, bool exhaustive,
                 ffi::Function go_on) {
  const byoblas_progress relay = [](void* function, const char* problem, size_t done,
                                    size_t total) {
    try {
      return (*static_cast<ffi::Function*>(function))(problem, done, total).cast<bool>() ? 0 : 1;
    } catch (...) {
      return 1;  // An exception may not cross the C frames.
    }
  };
  const std::vector<DLTensor> views = Views(tensors);
  const byoblas_arguments split = Split(views, inputs);
  return Report(byoblas_graph_tune, graph->get(), &split, exhaustive ? 1 : 0, relay, &go_on);
}

// The same memory as another type of the same size.
ffi::Tensor Reinterpret(const ffi::Tensor& tensor, DLDataType type) {
  struct Borrowed {
    ffi::Tensor owner;
    void AllocData(DLTensor* view) const {
      view->data = owner.data_ptr();
      view->byte_offset = owner.byte_offset();
    }
    void FreeData(DLTensor* /*view*/) const {}
  };
  return ffi::Tensor::FromNDAllocStrided(Borrowed{tensor}, tensor.shape(), tensor.strides(), type,
                                         tensor.device());
}

void Synchronize(int device_type, int device_id, int64_t stream) {
  const DLDevice device = {static_cast<DLDeviceType>(device_type), device_id};
  Call(byoblas_stream_synchronize, device, StreamOf(stream));
}

ffi::String Version() { return byoblas_version(); }
ffi::String Devices() { return Report(byoblas_devices); }
ffi::String PoolStats() { return Report(byoblas_pool_stats); }
void PoolTrim() { Call(byoblas_pool_trim); }
void PoolShutdown() { Call(byoblas_pool_shutdown); }

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(load, Load)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(validate, Validate)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(address, Address)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(raise_status, Raise)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(save, Save)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(name, Name)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(declared, Declared)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(infer, Infer)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(lend_constants, LendConstants)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(copy_constants, CopyConstants)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(read_constant, ReadConstant)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(restore_constants, RestoreConstants)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(mark_stable, MarkStable)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(set_option, SetOption)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, Run)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(prepare, Prepare)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(describe, Study<byoblas_graph_describe>)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(profile, Study<byoblas_graph_profile>)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(tune, Tune)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(reinterpret, Reinterpret)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(synchronize, Synchronize)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(version, Version)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(devices, Devices)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(pool_stats, PoolStats)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(pool_trim, PoolTrim)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(pool_shutdown, PoolShutdown)

}  // namespace byoblas::python
