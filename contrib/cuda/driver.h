// The CUDA driver, opened at run time.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>

#include "runtime/base/shared_library.h"

namespace byoblas::cuda {

// What every driver has from CUDA 12.2 on. cuda.h maps each name to its current version by macro,
// so type and symbol always agree.
#define BYOBLAS_CUDA_DRIVER_FUNCTIONS(X) \
  X(cuInit)                              \
  X(cuGetErrorName)                      \
  X(cuGetErrorString)                    \
  X(cuDeviceGet)                         \
  X(cuDeviceGetCount)                    \
  X(cuDeviceGetName)                     \
  X(cuDeviceGetAttribute)                \
  X(cuDeviceTotalMem)                    \
  X(cuDeviceCanAccessPeer)               \
  X(cuDevicePrimaryCtxGetState)          \
  X(cuDevicePrimaryCtxRetain)            \
  X(cuCtxGetDevice)                      \
  X(cuCtxGetId)                          \
  X(cuCtxGetCurrent)                     \
  X(cuCtxPushCurrent)                    \
  X(cuCtxPopCurrent)                     \
  X(cuCtxSynchronize)                    \
  X(cuThreadExchangeStreamCaptureMode)   \
  X(cuMemAlloc)                          \
  X(cuMemFree)                           \
  X(cuMemPoolCreate)                     \
  X(cuMemPoolSetAccess)                  \
  X(cuMemPoolSetAttribute)               \
  X(cuMemPoolTrimTo)                     \
  X(cuMemAllocFromPoolAsync)             \
  X(cuMemFreeAsync)                      \
  X(cuMemcpyAsync)                       \
  X(cuMemHostAlloc)                      \
  X(cuMemFreeHost)                       \
  X(cuStreamCreateWithPriority)          \
  X(cuStreamWaitEvent)                   \
  X(cuStreamAddCallback)                 \
  X(cuStreamDestroy)                     \
  X(cuStreamSynchronize)                 \
  X(cuStreamGetCtx)                      \
  X(cuStreamGetId)                       \
  X(cuStreamIsCapturing)                 \
  X(cuStreamBeginCapture)                \
  X(cuStreamEndCapture)                  \
  X(cuEventCreate)                       \
  X(cuEventDestroy)                      \
  X(cuEventRecord)                       \
  X(cuEventQuery)                        \
  X(cuEventSynchronize)                  \
  X(cuModuleLoadDataEx)                  \
  X(cuModuleUnload)                      \
  X(cuModuleGetFunction)                 \
  X(cuFuncGetAttribute)                  \
  X(cuFuncSetAttribute)                  \
  X(cuOccupancyMaxActiveClusters)        \
  X(cuOccupancyMaxPotentialClusterSize)  \
  X(cuLaunchKernelEx)                    \
  X(cuTensorMapEncodeTiled)              \
  X(cuGraphCreate)                       \
  X(cuGraphDestroy)                      \
  X(cuGraphAddKernelNode)                \
  X(cuGraphKernelNodeSetAttribute)       \
  X(cuGraphInstantiateWithFlags)         \
  X(cuGraphLaunch)                       \
  X(cuGraphExecDestroy)                  \
  X(cuUserObjectCreate)                  \
  X(cuUserObjectRelease)                 \
  X(cuGraphRetainUserObject)

// The first came with CUDA 12.3, and the others with 12.4.
#define BYOBLAS_LATER_CUDA_DRIVER_FUNCTIONS(X) \
  X(cuGraphAddDependencies)                    \
  X(cuCtxGetDevResource)                       \
  X(cuFuncGetParamInfo)                        \
  X(cuStreamGetGreenCtx)

struct Driver {
  runtime::SharedLibrary library;
  BYOBLAS_CUDA_DRIVER_FUNCTIONS(BYOBLAS_BIND_FUNCTION)
  BYOBLAS_LATER_CUDA_DRIVER_FUNCTIONS(BYOBLAS_BIND_OPTIONAL)

  // Earlier versions than cuda.h names. All drivers have them, and they do all that we need.
  template <typename Function>
  [[nodiscard]] Function Find(const char* symbol) const {
    return reinterpret_cast<Function>(library.Find(symbol));
  }
  PFN_cuEventElapsedTime_v2000 elapsed_time = Find<decltype(elapsed_time)>("cuEventElapsedTime");
  PFN_cuStreamGetCaptureInfo_v11030 get_capture =
      Find<decltype(get_capture)>("cuStreamGetCaptureInfo_v2");
  PFN_cuGraphAddDependencies_v10000 add_plain_dependencies =
      Find<decltype(add_plain_dependencies)>("cuGraphAddDependencies");
};

// Opens and initialises the driver, and throws if it cannot.
[[nodiscard]] const Driver& OpenDriver();

[[nodiscard]] inline const Driver& driver() {
  static const Driver& api = OpenDriver();
  return api;
}

[[nodiscard]] CUdevice DeviceAt(int index);

// The newest CUDA release that the driver supports, as CUDA_VERSION counts them.
[[nodiscard]] int DriverVersion();
[[nodiscard]] std::string VersionText(int version);

// Whether the error means that the context is lost.
[[nodiscard]] bool IsSticky(CUresult result);

[[noreturn]] void FailCall(CUresult result, const char* action);

// For a library's failure, whose status does not tell of a lost context.
void FailIfLost(const char* action);

inline void Check(CUresult result, const char* action) {
  if (result != CUDA_SUCCESS) FailCall(result, action);
}

}  // namespace byoblas::cuda
