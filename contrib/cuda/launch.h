// Loading kernels, launching them, and recording launches as CUDA graphs.
#pragma once

#include <cuda.h>

#include <memory>
#include <span>

#include "runtime/device/device.h"

namespace byoblas::cuda {

[[nodiscard]] std::unique_ptr<runtime::Module> LoadModule(const runtime::DeviceInfo& device,
                                                          std::span<const unsigned char> image);

// Spins for as many nanoseconds as its one parameter, a uint64_t, says.
[[nodiscard]] runtime::Function DelayKernel(runtime::Device& device);

void LaunchKernel(const runtime::DeviceInfo& device, const runtime::KernelLaunch& launch,
                  CUstream stream);

void EncodeTensorMap(const runtime::BoxedTensor& tensor, const void* data, runtime::TensorMap& map);

[[nodiscard]] std::unique_ptr<runtime::Recorder> NewNodeRecorder(const runtime::DeviceInfo& device);

}  // namespace byoblas::cuda
