#include "contrib/rocm/launch.h"

#include <elf.h>

#include <string_view>
#include <utility>

#include "contrib/gpu/graphs.h"
#include "contrib/rocm/vendor.h"
#include "runtime/device/image_reader.h"

namespace byoblas::rocm {
namespace {

using runtime::DeviceInfo;
using runtime::KernelLaunch;

constexpr auto kInvalid = runtime::ErrorKind::kInvalidArgument;

// HIP takes whatever is not one of Clang's offload bundles for ELF.
void CheckForm(const runtime::ImageReader& reader) {
  constexpr std::string_view kBundle = "__CLANG_OFFLOAD_BUNDLE__";
  constexpr std::string_view kCompressedBundle = "CCOB";
  const std::string_view image = reader.bytes();
  if (image.starts_with(kBundle)) {
    uint64_t place = kBundle.size() + sizeof(uint64_t);
    for (auto left = reader.Read<uint64_t>(kBundle.size()); left > 0; --left) {
      const auto [offset, bytes, name_bytes] = reader.Read<std::array<uint64_t, 3>>(place);
      place += 3 * sizeof(uint64_t);
      reader.Require(offset, bytes);
      reader.Require(std::exchange(place, place + name_bytes), name_bytes);
    }
  } else if (image.starts_with(kCompressedBundle)) {
    const auto version = reader.Read<uint16_t>(4);
    if (version == 2) reader.Require(0, reader.Read<uint32_t>(8));
    if (version > 2) reader.Require(0, reader.Read<uint64_t>(8));
  } else if (!image.starts_with(ELFMAG) || reader.Read<Elf64_Ehdr>(0).e_machine != EM_AMDGPU) {
    Fail(kInvalid, "the image is not a code object for AMD GPUs, nor an offload bundle of them");
  }
}

// Tells the faults of an image from those of the device.
void CheckLoading(Result result, const DeviceInfo& device) {
  const char* fault = nullptr;
  switch (result) {
    case Result::kNoBinaryForGpu:
      fault = "was built for another card";
      break;
    case Result::kNotFound:
      fault = "has no kernel of that name; declare it extern \"C\"";
      break;
    case Result::kInvalidImage:
    case Result::kInvalidKernelFile:
      fault = "is damaged, or was built for another card or release";
      break;
    default:
      return Check(result, "load kernels");
  }
  Fail(kInvalid, "the image ", fault, " (", device.name, " is ", device.model, ", with HIP ",
       device.driver, "); AMD_LOG_LEVEL=1 makes HIP print its log");
}

// Unlike CUDA, HIP counts a grid in threads.
void CheckThreads(const KernelLaunch& launch) {
  const uint64_t threads = uint64_t{launch.grid[0]} * launch.block[0];
  if (threads <= UINT32_MAX) return;
  Fail(kInvalid, "a grid of ", threads, " threads along x is too large; HIP takes ", UINT32_MAX);
}

class Module final : public runtime::Module {
 public:
  Module(const DeviceInfo& device, std::span<const unsigned char> image) : device_(device) {
    CheckForm(runtime::ImageReader(image));
    HipModule module = nullptr;
    CheckLoading(hip().hipModuleLoadData(&module, image.data()), device);
    module_.reset(module);
  }

  runtime::Function Find(const char* name) const override {
    HipFunction function = nullptr;
    CheckLoading(hip().hipModuleGetFunction(&function, module_.get(), name), device_);
    return function;
  }

 private:
  const DeviceInfo& device_;
  gpu::Owned<HipModule, Vendor::kUnloadModule> module_;
};

class NodeRecorder final : public gpu::GraphRecorder<Vendor> {
 public:
  void Add(const KernelLaunch& launch) override {
    const KernelNode kernel{.block = launch.block,
                            .function = launch.function,
                            .grid = launch.grid,
                            .arguments = launch.arguments,
                            .shared_bytes = launch.shared_bytes};
    const HipNode previous = last_;
    Check(hip().hipGraphAddKernelNode(&last_, graph(), previous != nullptr ? &previous : nullptr,
                                      previous != nullptr ? 1 : 0, &kernel),
          "record a kernel");
  }

 private:
  HipNode last_ = nullptr;
};

}  // namespace

std::unique_ptr<runtime::Module> LoadModule(const DeviceInfo& device,
                                            std::span<const unsigned char> image) {
  return std::make_unique<Module>(device, image);
}

void LaunchKernel(const KernelLaunch& launch, HipStream stream) {
  CheckThreads(launch);
  Check(hip().hipModuleLaunchKernel(static_cast<HipFunction>(launch.function), launch.grid[0],
                                    launch.grid[1], launch.grid[2], launch.block[0],
                                    launch.block[1], launch.block[2], launch.shared_bytes, stream,
                                    launch.arguments, nullptr),
        "launch a kernel");
}

std::unique_ptr<runtime::Recorder> NewNodeRecorder() { return std::make_unique<NodeRecorder>(); }

}  // namespace byoblas::rocm
