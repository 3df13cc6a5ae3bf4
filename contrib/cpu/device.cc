#include "contrib/cpu/device.h"

#include <cblas.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "runtime/base/error.h"
#include "runtime/device/memory.h"

namespace byoblas::cpu {
namespace {

size_t SystemValue(int name) { return std::max(sysconf(name), 0L); }

class Host final : public runtime::Device {
 public:
  [[nodiscard]] const runtime::DeviceInfo& info() const noexcept override { return info_; }

  void* Allocate(size_t bytes) override {
    void* data = nullptr;
    return posix_memalign(&data, runtime::kBufferAlignment, bytes) == 0 ? data : nullptr;
  }

  void Free(void* data) noexcept override { std::free(data); }

  void Copy(void* to, const void* from, size_t bytes, runtime::Stream /*stream*/) override {
    std::memmove(to, from, bytes);
  }

  double Time(runtime::Stream /*stream*/, int /*launches*/,
              const std::function<void()>& enqueue) override {
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  runtime::DeviceInfo info_{
      .id = {kDLCPU, 0},
      .name = "cpu",
      .model = runtime::Concat(openblas_get_corename(), " kernels"),
      .memory_bytes = SystemValue(_SC_PHYS_PAGES) * SystemValue(_SC_PAGESIZE),
      // Some hypervisors report the cache of the whole socket.
      .cache_bytes = std::min<size_t>(SystemValue(_SC_LEVEL3_CACHE_SIZE), 32 << 20)};
};

}  // namespace

runtime::DeviceFamily Devices() {
  return {"cpu", kDLCPU, [] { return 1; },
          [](int /*index*/) -> runtime::Device& {
            static Host& host = *new Host;
            return host;
          }};
}

}  // namespace byoblas::cpu
