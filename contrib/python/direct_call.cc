// Runs a graph on arrays that offer DLPack's C exchange API, as PyTorch's tensors do.
//
// These are built-in functions, and not tvm-ffi's, whose conversion of the arguments and the checks
// that it needs in Python would add a third to the host's time for a small layer.
// byoblas/_binding.py gives their signatures.
#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <new>
#include <vector>

#include "byoblas/byoblas.h"
#include "contrib/python/cpython.h"
#include "contrib/python/pytorch.h"
#include "contrib/python/scratch.h"

namespace byoblas::python {
namespace {

// In place of the bytes needed: nothing was done, and Python must look at the call.
constexpr ssize_t kDeclined = -1;

// What every function here is bound to.
enum Bound : uint8_t { kExchangeApis, kRaiseStatus };

// Who would want to know of a call. _binding.py has the same numbers. A watcher's is below
// kDeclined, so that it too can be returned in place of the bytes needed.
enum class Watcher : int8_t { kNobody = 0, kAutograd = -2, kAnybody = -3 };

struct Release {
  void operator()(DLManagedTensorVersioned* tensor) const {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

bool IsOnHost(const DLTensor& tensor) {
  const DLDeviceType type = tensor.device.device_type;
  return type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost;
}

// The one framework that all arrays of a direct call belong to.
class Framework {
 public:
  explicit Framework(PyObject* bound) : capsules_(PyTuple_GetItem(bound, kExchangeApis)) {}

  // Whether these arrays, like all before them, are its own and are what DLPack will say they are.
  [[nodiscard]] bool Admits(PyObject* arrays) {
    return !AnyOf(arrays, [&](PyObject* array) { return !Admit(array); });
  }

  // For a call on the admitted arrays, with a tuple of lent constants.
  [[nodiscard]] Watcher FindWatcher(PyObject* lent) const {
    if (pytorch_ == nullptr) return Watcher::kNobody;
    if (any_overrides_functions_ || pytorch_->IsWatching()) return Watcher::kAnybody;
    const bool differentiable = any_requires_grad_ || AnyOf(lent, [&](PyObject* tensor) {
                                  return pytorch_->RequiresGrad(tensor);
                                });
    return differentiable && pytorch_->is_grad_enabled() ? Watcher::kAutograd : Watcher::kNobody;
  }

  void NoteWrite(PyObject* array) const {
    if (pytorch_ != nullptr) pytorch_->BumpVersion(array);
  }

  [[nodiscard]] const DLPackExchangeAPI& api() const { return *api_; }
  [[nodiscard]] bool is_pytorch() const { return pytorch_ != nullptr; }

 private:
  // Asks all about an array at once, because each further pass over the tuples shows in the time.
  bool Admit(PyObject* array) {
    PyObject* type = TypeOf(array);
    if (!Owns(type)) return false;
    if (pytorch_ == nullptr) return true;
    any_overrides_functions_ |= pytorch_->OverridesFunctions(array, type);
    any_requires_grad_ |= pytorch_->RequiresGrad(array);
    return pytorch_->IsPlain(array);
  }

  bool Owns(PyObject* type) {
    if (type == last_type_) return true;
    last_type_ = type;
    PyObject* capsule = PyDict_GetItem(capsules_, type);
    if (capsule == nullptr) return false;
    if (capsule_ != nullptr) return capsule == capsule_;
    capsule_ = capsule;
    pytorch_ = PyTorchOf(capsule);
    api_ = static_cast<DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
    return api_ != nullptr && api_->header.version.major == DLPACK_MAJOR_VERSION;
  }

  PyObject* capsules_;  // Maps each array type that may take this path to its exchange API.
  PyObject* last_type_ = nullptr;
  PyObject* capsule_ = nullptr;
  const DLPackExchangeAPI* api_ = nullptr;
  const PyTorch* pytorch_ = nullptr;
  bool any_overrides_functions_ = false;
  bool any_requires_grad_ = false;
};

// The tensors of one call.
class Exchange {
 public:
  Exchange(const Framework& framework, size_t count) : framework_(framework) {
    tensors_.reserve(count);
  }

  [[nodiscard]] bool AddAll(PyObject* arrays, bool written) {
    return !AnyOf(arrays, [&](PyObject* array) { return !Add(array, written); });
  }

  [[nodiscard]] bool FindStream(byoblas_stream& stream) const {
    const auto tensor = std::ranges::find_if_not(tensors_, IsOnHost);
    return tensor == tensors_.end() ||
           framework_.api().current_work_stream(tensor->device.device_type,
                                                tensor->device.device_id, &stream) == 0;
  }

  [[nodiscard]] const DLTensor* tensors() const { return tensors_.data(); }

  // Bytes that are equal only for arrays of equal devices and shapes, and an equal `seed`.
  [[nodiscard]] PyObject* Signature(const void* seed) {
    std::pmr::vector<int64_t> words({reinterpret_cast<int64_t>(seed)}, &arena_);
    words.reserve(8 * tensors_.size());
    for (const DLTensor& tensor : tensors_) {
      words.insert(words.end(), {tensor.device.device_type, tensor.device.device_id, tensor.ndim});
      words.insert(words.end(), tensor.shape, tensor.shape + tensor.ndim);
    }
    return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(words.data()),
                                     std::ssize(words) * ssize_t{sizeof(int64_t)});
  }

 private:
  bool Add(PyObject* array, bool written) {
    const DLPackExchangeAPI& api = framework_.api();
    DLTensor& tensor = tensors_.emplace_back();
    // The borrowed form is quicker, but has no flags. PyTorch has none to set.
    if ((!written || framework_.is_pytorch()) && api.dltensor_from_py_object_no_sync != nullptr) {
      return api.dltensor_from_py_object_no_sync(array, &tensor) == 0;
    }
    DLManagedTensorVersioned* managed = nullptr;
    if (api.managed_tensor_from_py_object_no_sync(array, &managed) != 0) return false;
    tensor = owned_.emplace_back(managed)->dl_tensor;
    constexpr uint64_t kUnwritable = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
    return !written || (managed->flags & kUnwritable) == 0;
  }

  const Framework& framework_;
  std::array<std::byte, 2048> buffer_;  // Spares the heap in a call of up to 32 tensors.
  std::pmr::monotonic_buffer_resource arena_{buffer_.data(), buffer_.size()};
  std::pmr::vector<DLTensor> tensors_{&arena_};
  std::pmr::vector<std::unique_ptr<DLManagedTensorVersioned, Release>> owned_{&arena_};
};

PyObject* Decline() {
  PyErr_Clear();
  return PyLong_FromSsize_t(kDeclined);
}

PyObject* Report(Watcher watcher) {
  PyErr_Clear();
  return PyLong_FromSsize_t(static_cast<ssize_t>(watcher));
}

// `call` holds the graph's address, and tuples of admitted inputs and outputs.
PyObject* Run(PyObject* bound, const Framework& framework, PyObject* const* call, Offer offer) try {
  const auto* graph = static_cast<const byoblas_graph*>(PyLong_AsVoidPtr(call[0]));
  const auto inputs = static_cast<size_t>(PyTuple_Size(call[1]));
  const auto outputs = static_cast<size_t>(PyTuple_Size(call[2]));
  Attempt attempt;
  {  // The producer's deleters must run before an exception is set.
    Exchange exchange(framework, inputs + outputs);
    byoblas_stream stream = nullptr;
    if (!exchange.AddAll(call[1], /*written=*/false) ||
        !exchange.AddAll(call[2], /*written=*/true) || !exchange.FindStream(stream)) {
      return Decline();
    }
    const DLTensor* tensors = exchange.tensors();
    attempt = RunWith(offer, graph, {tensors, inputs, tensors + inputs, outputs}, stream);
  }
  // Any other failure may have come after the first steps.
  const bool written = attempt.needed == 0 && attempt.status != BYOBLAS_INVALID_ARGUMENT;
  for (size_t i = 0; written && i < outputs; ++i) {
    framework.NoteWrite(PyTuple_GetItem(call[2], static_cast<ssize_t>(i)));
  }
  if (attempt.status == BYOBLAS_OK) return PyLong_FromSsize_t(attempt.needed);
  return PyObject_CallFunction(PyTuple_GetItem(bound, kRaiseStatus), "i",
                               static_cast<int>(attempt.status));
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
}

PyObject* FindWatcher(PyObject* bound, PyObject* const* arguments, ssize_t /*count*/) {
  Framework framework(bound);
  return Report(framework.Admits(arguments[0]) ? framework.FindWatcher(arguments[1])
                                               : Watcher::kAnybody);
}

PyObject* SignatureOf(PyObject* bound, PyObject* const* arguments, ssize_t /*count*/) try {
  Framework framework(bound);
  const ssize_t count = PyTuple_Size(arguments[0]);
  Exchange exchange(framework, count);
  if (count > 0 && framework.Admits(arguments[0]) &&
      exchange.AddAll(arguments[0], /*written=*/false)) {
    return exchange.Signature(TypeOf(PyTuple_GetItem(arguments[0], 0)));
  }
  PyErr_Clear();
  return PyBytes_FromStringAndSize("", 0);
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
}

PyObject* RunIfUnwatched(PyObject* bound, PyObject* const* arguments, ssize_t /*count*/) {
  Framework framework(bound);
  const bool admitted = framework.Admits(arguments[1]) && framework.Admits(arguments[2]);
  const Watcher watcher = admitted ? framework.FindWatcher(arguments[3]) : Watcher::kAnybody;
  return watcher == Watcher::kNobody ? Run(bound, framework, arguments, {}) : Report(watcher);
}

PyObject* RunWithOffer(PyObject* bound, PyObject* const* arguments, ssize_t /*count*/) {
  Framework framework(bound);
  if (!framework.Admits(arguments[1]) || !framework.Admits(arguments[2])) return Decline();
  return Run(bound, framework, arguments,
             {PyLong_AsVoidPtr(arguments[3]), PyLong_AsSsize_t(arguments[4])});
}

}  // namespace

// The function at `index`, in the order of DirectCalls in _binding.py.
extern "C" [[gnu::visibility("default")]] PyObject* byoblas_python_direct_call(size_t index,
                                                                               PyObject* bound) {
  static std::array<PyMethodDef, 4> methods = {
      FastMethod("find_watcher", FindWatcher),
      FastMethod("signature", SignatureOf),
      FastMethod("run_if_unwatched", RunIfUnwatched),
      FastMethod("run", RunWithOffer),
  };
  return PyCFunction_NewEx(&methods[index], bound, nullptr);
}

}  // namespace byoblas::python
