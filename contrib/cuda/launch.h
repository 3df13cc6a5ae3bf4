// Loading kernels, launching them, and recording launches as CUDA graphs.
#pragma once

#include <cuda.h>

#include <functional>
#include <memory>
#include <span>

#include "runtime/device/device.h"

namespace byoblas::cuda {

[[nodiscard]] std::unique_ptr<runtime::Module> LoadModule(const runtime::DeviceInfo& device,
                                                          std::span<const unsigned char> image);

void LaunchKernel(const runtime::DeviceInfo& device, const runtime::KernelLaunch& launch,
                  CUstream stream);

[[nodiscard]] std::unique_ptr<runtime::Recorder> NewNodeRecorder(const runtime::DeviceInfo& device);

// Captures what `enqueue` puts on `stream`, which no other work may use.
[[nodiscard]] std::unique_ptr<runtime::Recording> CaptureStream(
    CUstream stream, const std::function<void(runtime::Stream)>& enqueue);

// Gives the graph that `stream` is capturing a share of `resource`.
void AttachToCapture(CUstream stream, const std::shared_ptr<const void>& resource);

}  // namespace byoblas::cuda
