#include "bench/libraries.h"

#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include "byoblas/byoblas.hpp"

namespace byoblas::bench {
namespace {

void* OrLoaderError(void* found) {
  if (found == nullptr) throw std::runtime_error(dlerror());
  return found;
}

}  // namespace

void* OpenLibrary(const char* name) { return OrLoaderError(dlopen(name, RTLD_NOW)); }
void* FindSymbol(void* library, const char* name) { return OrLoaderError(dlsym(library, name)); }

void* OpenLt() {
  // Listing the devices makes byoblas load its cuBLASLt, so that both sides use the same copy.
  static_cast<void>(Devices());
  return OpenLibrary(("libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR)).c_str());
}

void Fail(const char* function, CUresult status) {
  const char* name = nullptr;
  driver().cuGetErrorName.Unchecked(status, &name);
  throw std::runtime_error(std::string(function) + " failed with " +
                           (name != nullptr ? name : std::to_string(status)));
}

void Fail(const char* function, cublasStatus_t status) {
  throw std::runtime_error(std::string(function) + " failed with status " + std::to_string(status));
}

const Driver& driver() {
  static const Driver kDriver;
  return kDriver;
}

const Lt& lt() {
  static const Lt kLt;
  return kLt;
}

void Destroy::operator()(std::byte* device_memory) const {
  driver().cuMemFree.Unchecked(Address(device_memory));
}
void Destroy::operator()(CUstream stream) const { driver().cuStreamDestroy.Unchecked(stream); }
void Destroy::operator()(CUevent event) const { driver().cuEventDestroy.Unchecked(event); }
void Destroy::operator()(CUgraph graph) const { driver().cuGraphDestroy.Unchecked(graph); }
void Destroy::operator()(CUgraphExec graph) const { driver().cuGraphExecDestroy.Unchecked(graph); }
void Destroy::operator()(cublasLtHandle_t handle) const { lt().cublasLtDestroy.Unchecked(handle); }
void Destroy::operator()(cublasLtMatmulDesc_t descriptor) const {
  lt().cublasLtMatmulDescDestroy.Unchecked(descriptor);
}
void Destroy::operator()(cublasLtMatrixLayout_t layout) const {
  lt().cublasLtMatrixLayoutDestroy.Unchecked(layout);
}
void Destroy::operator()(cublasLtMatmulPreference_t preference) const {
  lt().cublasLtMatmulPreferenceDestroy.Unchecked(preference);
}

}  // namespace byoblas::bench
