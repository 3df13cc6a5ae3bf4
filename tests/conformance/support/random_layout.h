#pragma once

#include "tests/conformance/support/case.h"

namespace byoblas::conformance {

// Permuted, padded, sliced, reversed, shifted or, if it need not be `writable`, expanded. Each of
// these has a chance that grows with `oddness`, which is between 0 and 1.
[[nodiscard]] Layout RandomLayout(Random& random, const Shape& shape, double oddness,
                                  bool writable);

}  // namespace byoblas::conformance
