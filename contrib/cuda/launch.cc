#include "contrib/cuda/launch.h"

#include <array>
#include <bit>
#include <string_view>
#include <utility>

#include "contrib/cuda/vendor.h"
#include "contrib/gpu/graphs.h"
#include "runtime/base/error.h"
#include "runtime/device/image_reader.h"
#include "runtime/device/module_cache.h"

extern "C" const unsigned char byoblas_delay_kernel[];
extern "C" const size_t byoblas_delay_kernel_size;

namespace byoblas::cuda {
namespace {

using runtime::DeviceInfo;
using runtime::ErrorKind;
using runtime::KernelLaunch;

// Before CUDA 12.3, a graph has no kind of edge for it, and so the launch could not be captured.
bool UsesPdl(const DeviceInfo& device, const KernelLaunch& launch) {
  return launch.pdl && device.architecture >= 90 && device.driver_version >= 120300;
}

CUlaunchAttribute ClusterOf(const KernelLaunch& launch) {
  return {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
          .value = {.clusterDim = {launch.cluster[0], launch.cluster[1], launch.cluster[2]}}};
}

void CheckFatbin(const runtime::ImageReader& image) {
  struct Header {
    uint32_t magic;
    uint16_t version;
    uint16_t header_bytes;
    uint64_t body_bytes;
  };
  if (!image.bytes().starts_with("\x50\xED\x55\xBA")) return;
  const auto header = image.Read<Header>(0);
  image.Require(header.header_bytes, header.body_bytes);
}

// Tells the faults of an image from those of the device. Loading is lazy, so finding a kernel can
// meet them too.
void CheckLoading(CUresult result, const DeviceInfo& device, std::string_view log = {}) {
  const char* fault = nullptr;
  switch (result) {
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
      fault = "was built for another card";
      break;
    case CUDA_ERROR_NOT_FOUND:
      fault = "has no kernel of that name; declare it extern \"C\"";
      break;
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
      fault = "is PTX that the driver cannot compile";
      break;
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_SOURCE:
      fault = "is not a cubin, a fatbin or PTX that the driver knows";
      break;
    default:
      return Check(result, "load kernels");
  }
  Fail(ErrorKind::kInvalidArgument, "the image ", fault, " (", device.name, " is sm_",
       device.architecture, ", with a driver for CUDA ", device.driver, ")",
       log.empty() ? "" : "; the driver's log: ", log);
}

class Module final : public runtime::Module {
 public:
  Module(const DeviceInfo& device, std::span<const unsigned char> image) : device_(device) {
    CheckFatbin(runtime::ImageReader(image));
    std::array<char, 1536> log{};
    std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    std::array<void*, 2> values = {log.data(), std::bit_cast<void*>(log.size() - 1)};
    CUmodule module = nullptr;
    const CUresult result = driver().cuModuleLoadDataEx(&module, image.data(), options.size(),
                                                        options.data(), values.data());
    CheckLoading(result, device, log.data());
    module_.reset(module);
  }

  runtime::Function Find(const char* name) const override {
    CUfunction function = nullptr;
    CheckLoading(driver().cuModuleGetFunction(&function, module_.get(), name), device_);
    int fixed_bytes = 0;
    Check(driver().cuFuncGetAttribute(&fixed_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function),
          "load a kernel");
    Check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      static_cast<int>(device_.shared_memory_bytes) - fixed_bytes),
          "raise a kernel's limit on shared memory");
    return function;
  }

  // The only way to count them is to ask for one too many.
  std::optional<std::vector<size_t>> ParameterBytes(runtime::Function function) const override {
    if (driver().cuFuncGetParamInfo == nullptr) return std::nullopt;
    for (std::vector<size_t> sizes;;) {
      size_t offset = 0;
      size_t size = 0;
      const CUresult result = driver().cuFuncGetParamInfo(static_cast<CUfunction>(function),
                                                          sizes.size(), &offset, &size);
      if (result == CUDA_ERROR_INVALID_VALUE) return sizes;
      Check(result, "list a kernel's parameters");
      sizes.push_back(size);
    }
  }

 private:
  const DeviceInfo& device_;
  gpu::Owned<CUmodule, Vendor::kUnloadModule> module_;
};

class NodeRecorder final : public gpu::GraphRecorder<Vendor> {
 public:
  explicit NodeRecorder(const DeviceInfo& device) : device_(device) {}

  void Add(const KernelLaunch& launch) override {
    const CUDA_KERNEL_NODE_PARAMS params{static_cast<CUfunction>(launch.function),
                                         launch.grid[0],
                                         launch.grid[1],
                                         launch.grid[2],
                                         launch.block[0],
                                         launch.block[1],
                                         launch.block[2],
                                         launch.shared_bytes,
                                         launch.arguments};
    CUgraphNode node = nullptr;
    Check(driver().cuGraphAddKernelNode(&node, graph(), nullptr, 0, &params), "record a kernel");
    if (launch.cluster_blocks() > 1) {
      const CUlaunchAttribute cluster = ClusterOf(launch);
      Check(driver().cuGraphKernelNodeSetAttribute(node, cluster.id, &cluster.value),
            "record a cluster");
    }
    if (CUgraphNode previous = std::exchange(last_, node)) {
      const CUgraphEdgeData overlap{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                    .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
      Check(UsesPdl(device_, launch)
                ? driver().cuGraphAddDependencies(graph(), &previous, &node, &overlap, 1)
                : driver().add_plain_dependencies(graph(), &previous, &node, 1),
            "record a dependency");
    }
  }

 private:
  const DeviceInfo& device_;
  CUgraphNode last_ = nullptr;
};

}  // namespace

std::unique_ptr<runtime::Module> LoadModule(const DeviceInfo& device,
                                            std::span<const unsigned char> image) {
  return std::make_unique<Module>(device, image);
}

runtime::Function DelayKernel(runtime::Device& device) {
  return LoadFunction(device, {byoblas_delay_kernel, byoblas_delay_kernel_size}, "byoblas_delay");
}

void LaunchKernel(const DeviceInfo& device, const KernelLaunch& launch, CUstream stream) {
  std::array<CUlaunchAttribute, 2> attributes;
  unsigned count = 0;
  if (UsesPdl(device, launch)) {
    attributes[count++] = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                           .value = {.programmaticStreamSerializationAllowed = 1}};
  }
  if (launch.cluster_blocks() > 1) attributes[count++] = ClusterOf(launch);
  const CUlaunchConfig config{
      launch.grid[0],  launch.grid[1],      launch.grid[2], launch.block[0],   launch.block[1],
      launch.block[2], launch.shared_bytes, stream,         attributes.data(), count};
  Check(driver().cuLaunchKernelEx(&config, static_cast<CUfunction>(launch.function),
                                  launch.arguments, nullptr),
        "launch a kernel");
}

void EncodeTensorMap(const runtime::BoxedTensor& tensor, const void* data,
                     runtime::TensorMap& map) {
  CUtensorMap encoded;  // The driver's type is more aligned than a kernel needs.
  constexpr std::array<cuuint32_t, 3> kEveryElement = {1, 1, 1};
  const std::array<cuuint32_t, 3> box = {64, tensor.box_rows, 1};
  Check(driver().cuTensorMapEncodeTiled(
            &encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, tensor.sizes.size(), const_cast<void*>(data),
            tensor.sizes.data(), tensor.strides.data(), box.data(), kEveryElement.data(),
            CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a tensor to TMA");
  map = std::bit_cast<runtime::TensorMap>(encoded);
}

std::unique_ptr<runtime::Recorder> NewNodeRecorder(const DeviceInfo& device) {
  return std::make_unique<NodeRecorder>(device);
}

}  // namespace byoblas::cuda
