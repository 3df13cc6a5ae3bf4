// Makes OpenBLAS a good guest. Left alone, it starts its threads when it is loaded, unmaps its
// buffers under running threads at exit, ends the process if it is refused memory or a thread,
// hangs a fork that meets a call, and lets callers pile up while its workers are busy. BUILD.bazel
// takes those parts out, and this and openblas_memory.h take their place.
#pragma once

#include <cstdint>

namespace byoblas::cpu {

// Held around each call of OpenBLAS. It sleeps while the library is full or the process is forking,
// and a fork waits for it. The call may throw an Error of kind kOutOfMemory.
class BlasTurn {
 public:
  explicit BlasTurn(double multiplications);
  BlasTurn(const BlasTurn&) = delete;
  BlasTurn& operator=(const BlasTurn&) = delete;
  ~BlasTurn();

  // Calls `work(piece)` for each piece from 0 on, on this thread and on OpenBLAS's workers. It may
  // not throw.
  template <typename Work>
  void Share(int64_t pieces, const Work& work) const {
    Share(pieces, &work,
          [](const void* context, int64_t piece) { (*static_cast<const Work*>(context))(piece); });
  }

 private:
  void Share(int64_t pieces, const void* context, void (*work)(const void*, int64_t)) const;

  int workers_;
};

}  // namespace byoblas::cpu
