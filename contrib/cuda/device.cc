#include "contrib/cuda/device.h"

#include <nvtx3/nvToolsExt.h>

#include <array>
#include <bit>
#include <memory>

#include "contrib/cuda/card.h"
#include "contrib/cuda/contexts.h"
#include "contrib/cuda/launch.h"
#include "contrib/cuda/partition.h"
#include "contrib/cuda/pose.h"
#include "contrib/cuda/ratings.h"
#include "contrib/cuda/vendor.h"
#include "contrib/gpu/device.h"

namespace byoblas::cuda {
namespace {

runtime::DeviceInfo Describe(int index, CUdevice device) {
  const auto attribute = [&](auto which) { return gpu::AttributeOf<Vendor>(device, which); };
  runtime::DeviceInfo info = gpu::Describe<Vendor>(index, device);
  std::array<char, 256> model{};
  Check(driver().cuDeviceGetName(model.data(), model.size() - 1, device), "query the device");
  info.model = model.data();
  info.driver = VersionText(DriverVersion());
  // Clocks are in kHz, and memory moves data on both edges.
  info.bytes_per_second = 2e3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                          attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  Rate(info, 1e3 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE));
  info.driver_version = 10 * DriverVersion();
  // A time-sliced virtual GPU has no memory pools.
  info.allocates_on_streams = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0;
  info.free_stalls = !info.allocates_on_streams;
  Pose(info);
  return info;
}

class Gpu final : public gpu::Device<Vendor> {
 public:
  // The card as it is listed. It has no context, so that listing creates none, and only leads to
  // the devices that have one.
  explicit Gpu(int index) : Gpu(index, DeviceAt(index)) {}

  Gpu(Gpu& listed, CUcontext context, uint64_t context_id, bool is_primary)
      : Device(&listed),
        card_(listed.card_),
        whole_(*this, context, context_id, card_->handle(), /*green=*/false),
        is_primary_(is_primary) {}

  const runtime::Partition& Locate(Stream stream) override {
    return card_->Locate(gpu::Native<Vendor>(stream));
  }
  [[nodiscard]] const runtime::Partition& whole() const noexcept override { return whole_; }

  [[nodiscard]] bool usable() const noexcept override {
    if (!Device::usable()) return false;
    CUcontext current = nullptr;
    if (!is_primary_) api_.cuCtxGetCurrent(&current);
    return (is_primary_ || current == whole_.context()) && !IsGone();
  }

  void RefuseIfReset() const override {
    runtime::RequireDrivers();
    if (!is_primary_ || !IsGone()) return;
    Fail(runtime::ErrorKind::kDevice, "it was lost when ", info().name,
         " was reset (cudaDeviceReset)");
  }

  std::optional<int> Enter() override {
    runtime::RequireDrivers();
    // A green context stays current, or else the default streams would become other streams.
    CUcontext current = CurrentContext();
    if (current == whole_.context() || card_->IsPartOf(current, *this)) return std::nullopt;
    Check(api_.cuCtxPushCurrent(whole_.context()), "make the device current");
    return 0;  // The driver keeps the stack.
  }

  void Leave(int /*entered*/) noexcept override { PopContext(); }

  // Not from the pool, whose memory would outlive a context that is destroyed or reset.
  void* Allocate(size_t bytes) override {
    std::ignore = MemoryStream();
    CUdeviceptr data = 0;
    const CUresult result = api_.cuMemAlloc(&data, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    Check(result, "allocate memory");
    return std::bit_cast<void*>(data);
  }

  void Free(void* data) noexcept override {
    if (!info().free_stalls) return Device::Free(data);
    api_.cuMemFree(std::bit_cast<CUdeviceptr>(data));
  }

  // Enabling peer access, as NCCL does, opens all memory but that of pools.
  void OpenMemoryToPeers() override {
    if (!info().allocates_on_streams) return;
    int count = 0;
    Check(api_.cuDeviceGetCount(&count), "count the devices");
    for (int index = 0; index < count; ++index) {
      const CUdevice peer = DeviceAt(index);
      int reaches = 0;
      if (peer != card_->handle()) {
        Check(api_.cuDeviceCanAccessPeer(&reaches, peer, card_->handle()), "query the device");
      }
      if (reaches == 0) continue;
      const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, peer},
                                   CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
      Check(api_.cuMemPoolSetAccess(pool().get(), &access, 1), "open a memory pool to a peer");
    }
  }

  // The usual answer is a third quicker this way.
  std::optional<uint64_t> CaptureId(Stream stream) override {
    CUstreamCaptureStatus status{};
    Check(api_.cuStreamIsCapturing(gpu::Native<Vendor>(stream), &status),
          "ask whether the stream is capturing");
    return status == CU_STREAM_CAPTURE_STATUS_NONE ? std::nullopt : Device::CaptureId(stream);
  }

  uint64_t StreamId(Stream stream) override {
    unsigned long long id = 0;
    Check(api_.cuStreamGetId(gpu::Native<Vendor>(stream), &id), "identify the stream");
    return id;
  }

  std::unique_ptr<runtime::Module> Load(std::span<const unsigned char> image) override {
    return LoadModule(info(), image);
  }

  void Launch(const runtime::KernelLaunch& launch, Stream stream) override {
    LaunchKernel(info(), launch, gpu::Native<Vendor>(stream));
  }

  void Encode(const runtime::BoxedTensor& tensor, const void* data,
              runtime::TensorMap& map) override {
    EncodeTensorMap(tensor, data, map);
  }

  std::unique_ptr<runtime::Recorder> NewRecorder() override { return NewNodeRecorder(info()); }

  void BeginRange(const char* name) noexcept override { nvtxRangePushA(name); }
  void EndRange() noexcept override { nvtxRangePop(); }

 private:
  Gpu(int index, CUdevice card)
      : Device(card, Describe(index, card)),
        card_(std::make_shared<Card>(card, *this,
                                     [this](CUcontext context, uint64_t id, bool is_primary) {
                                       return std::make_unique<Gpu>(*this, context, id, is_primary);
                                     })),
        whole_(*this, nullptr, 0, card, /*green=*/false) {}

  void Delay(Stream stream, int launches) override {
    constexpr uint64_t kNanosecondsToLaunch = 20'000;
    uint64_t nanoseconds = launches * kNanosecondsToLaunch;
    void* argument = &nanoseconds;
    Launch({.function = DelayKernel(*this), .arguments = &argument}, stream);
  }

  // The context's handle must be known to be valid.
  [[nodiscard]] bool IsGone() const noexcept {
    unsigned long long id = whole_.id();
    return api_.cuCtxGetId(whole_.context(), &id) == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
           id != whole_.id();
  }

  const Driver& api_ = driver();
  const std::shared_ptr<Card> card_;
  const Partition whole_;
  const bool is_primary_ = false;
};

int IndexOf(runtime::Stream stream) {
  runtime::RequireDrivers();
  CUcontext context = ContextOf(gpu::Native<Vendor>(stream));
  return context != nullptr ? CardOf(context) : 0;
}

}  // namespace

runtime::DeviceFamily Devices() {
  runtime::DeviceFamily family = gpu::Family<Vendor, Gpu>::Describe();
  family.index_of = IndexOf;
  family.named_cards = NamedCards;
  return family;
}

}  // namespace byoblas::cuda
