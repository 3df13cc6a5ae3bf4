#pragma once

#include <cuda.h>

#include <cstdint>
#include <mutex>
#include <optional>

#include "contrib/cuda/driver.h"
#include "runtime/device/device.h"

namespace byoblas::cuda {

// The multiprocessors of one context.
class Partition final : public runtime::Partition {
 public:
  Partition(runtime::Device& device, CUcontext context, uint64_t id, CUdevice card, bool green)
      : runtime::Partition(device), context_(context), id_(id), card_(card), green_(green) {}

  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] bool IsCurrentFor(runtime::Stream stream) const noexcept override;
  [[nodiscard]] const runtime::DeviceInfo& info() const override;
  [[nodiscard]] std::optional<int> Enter() const override;

 private:
  void FindClusters(runtime::DeviceInfo& info) const;

  const Driver& api_ = driver();
  CUcontext context_;
  uint64_t id_;
  CUdevice card_;
  bool green_;
  mutable std::mutex mutex_;
  mutable std::optional<runtime::DeviceInfo> info_;  // Found at first use, since it loads a kernel.
};

}  // namespace byoblas::cuda
