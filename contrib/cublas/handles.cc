#include "contrib/cublas/handles.h"

#include "contrib/cublas/library.h"

namespace byoblas::cublas {
namespace {

runtime::Handle CreateLt() {
  cublasLtHandle_t handle = nullptr;
  Check(lt().cublasLtCreate(&handle), "create a cuBLASLt handle");
  return {handle, [](void* owned) { lt().cublasLtDestroy(static_cast<cublasLtHandle_t>(owned)); }};
}

runtime::Handle CreateBlas() {
  cublasHandle_t handle = nullptr;
  Check(blas().cublasCreate(&handle), "create a cuBLAS handle");
  return {handle, [](void* owned) { blas().cublasDestroy(static_cast<cublasHandle_t>(owned)); }};
}

void BindBlas(void* lent, runtime::Stream stream, void* workspace, size_t bytes) {
  auto* handle = static_cast<cublasHandle_t>(lent);
  // In this order, because setting the stream drops the workspace.
  Check(blas().cublasSetStream(handle, static_cast<cudaStream_t>(stream)), "set a handle's stream");
  Check(blas().cublasSetWorkspace(handle, workspace, bytes), "set a handle's workspace");
  Check(blas().cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST),
        "set a handle's pointer mode");
  Check(blas().cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH), "set a handle's math mode");
}

}  // namespace

constinit const runtime::HandleKind kLtHandle = {"cublaslt", CreateLt};
constinit const runtime::HandleKind kBlasHandle = {"cublas", CreateBlas, WorkspaceLimit, BindBlas};

size_t WorkspaceLimit(const runtime::DeviceInfo& device) {
  return size_t{device.architecture >= 90 ? 32U : 4U} << 20;
}

}  // namespace byoblas::cublas
