// The launches that run a matmul step on the Hopper kernels.
#pragma once

#include <memory>

#include "kernels/common/family.h"
#include "kernels/hopper/tiling.h"
#include "runtime/backend/provider.h"

namespace byoblas::kernels::hopper {

[[nodiscard]] KernelFamily Kernels();

// `tiling` must be one that CanRun.
[[nodiscard]] std::shared_ptr<const runtime::Implementation> Implement(
    const runtime::Request& request, const Problem& problem, const Tiling& tiling);

}  // namespace byoblas::kernels::hopper
