// Launches the kernels of kernels.cu on a card.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tests/pool/vendor.h"

namespace byoblas::test {

// Copies `bytes`, a multiple of 16, after a delay during which the next kernel may already start.
// With `overlaps`, this one starts early too, and does not wait for its predecessor.
void LateCopy(const Stream& stream, void* to, const void* from, size_t bytes,
              uint64_t delay_nanoseconds, bool overlaps = false);

}  // namespace byoblas::test
