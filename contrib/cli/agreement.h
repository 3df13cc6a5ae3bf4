// Whether two ways of running one graph gave the same outputs, up to rounding.
#pragma once

#include <dlpack/dlpack.h>

#include <vector>

#include "contrib/tensor_files/host_tensor.h"

namespace byoblas::cli {

// The largest difference, as a share of the largest finite magnitude in `expected`. Infinite if the
// two differ in where they have NaN or infinity.
[[nodiscard]] double Difference(const tensor_files::HostTensor& actual,
                                const tensor_files::HostTensor& expected);

// The Difference that rounding explains, in an output of a graph with such inputs and constants.
[[nodiscard]] double Tolerance(const std::vector<DLDataType>& arguments, DLDataType output,
                               bool fast_math);

}  // namespace byoblas::cli
