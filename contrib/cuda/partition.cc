#include "contrib/cuda/partition.h"

#include <algorithm>

#include "contrib/cuda/contexts.h"
#include "contrib/cuda/launch.h"
#include "contrib/cuda/pose.h"
#include "contrib/cuda/vendor.h"
#include "contrib/gpu/device.h"

namespace byoblas::cuda {

const runtime::DeviceInfo& Partition::info() const {
  const std::lock_guard lock(mutex_);
  if (info_) return *info_;
  runtime::DeviceInfo info = device().info();
  FindClusters(info);
  if (green_) {
    CUdevResource share{};
    Check(driver().cuCtxGetDevResource(context_, &share, CU_DEV_RESOURCE_TYPE_SM),
          "query a green context");
    const auto multiprocessors = static_cast<int>(share.sm.smCount);
    // The model keys tuning files, and what is fastest here is not on the whole card.
    info.model += runtime::Concat(", ", multiprocessors, " multiprocessors");
    info.half_flops *= static_cast<double>(multiprocessors) / info.multiprocessors;
    info.multiprocessors = multiprocessors;
    for (int& usable : info.clustered_multiprocessors) usable = std::min(usable, multiprocessors);
    info.is_part = true;
  }
  return info_.emplace(std::move(info));
}

bool Partition::IsCurrentFor(runtime::Stream stream) const noexcept {
  unsigned long long current = 0;
  if (!runtime::MayCallDrivers() || api_.cuCtxGetId(nullptr, &current) != CUDA_SUCCESS ||
      current != id_) {
    return false;
  }
  CUcontext context = context_;
  CUstream native = gpu::Native<Vendor>(stream);
  return (IsDefaultStream(native) || api_.cuStreamGetCtx(native, &context) == CUDA_SUCCESS) &&
         context == context_;
}

std::optional<int> Partition::Enter() const {
  runtime::RequireDrivers();
  return PushUnlessCurrent(context_) ? std::optional(0) : std::nullopt;
}

// A green context or a slice of a card may allow less than the portable size of 8. The driver tells
// only about a kernel, and any small one serves.
void Partition::FindClusters(runtime::DeviceInfo& info) const {
  if (kPosedArchitecture != 0 ||
      gpu::AttributeOf<Vendor>(card_, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0)
    return;
  runtime::Function kernel = nullptr;
  try {
    kernel = DelayKernel(device());
  } catch (const runtime::Error& error) {
    if (error.kind() != runtime::ErrorKind::kInvalidArgument) throw;
    return;  // None of our kernels will load, but the vendor's may.
  }
  // Not on the default stream, which may not be used while a blocking stream captures.
  const gpu::OwnedStream<Vendor> stream = gpu::MakeStream<Vendor>();
  const CUlaunchConfig config{8, 1, 1, 512, 1, 1, 0, stream.get()};
  int blocks = 0;
  Check(driver().cuOccupancyMaxPotentialClusterSize(&blocks, static_cast<CUfunction>(kernel),
                                                    &config),
        "find the largest cluster");
  info.max_cluster = std::max(blocks, 1);

  // A block with all the shared memory has its multiprocessor to itself.
  for (unsigned size = 2; size <= std::min<unsigned>(blocks, 8); ++size) {
    CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                              .value = {.clusterDim = {size, 1, 1}}};
    const auto bytes = static_cast<unsigned>(info.shared_memory_bytes);
    const CUlaunchConfig alone{size, 1, 1, 32, 1, 1, bytes, stream.get(), &cluster, 1};
    int clusters = 0;
    Check(driver().cuOccupancyMaxActiveClusters(&clusters, static_cast<CUfunction>(kernel), &alone),
          "count the clusters that run at once");
    info.clustered_multiprocessors.at(size - 2) = std::max(clusters, 1) * static_cast<int>(size);
  }
}

}  // namespace byoblas::cuda
