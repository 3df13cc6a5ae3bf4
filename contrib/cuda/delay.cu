#include <cstdint>

// Holds up a stream while the host fills it, so that what follows is timed at the device's pace.
extern "C" __global__ void byoblas_delay(uint64_t nanoseconds) {
  const auto now = [] {
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  for (const uint64_t start = now(); now() - start < nanoseconds;) __nanosleep(1000);
}
