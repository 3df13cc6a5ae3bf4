#pragma once

#include "runtime/pool/context.h"

namespace byoblas::cublas {

extern const runtime::HandleKind kLtHandle;
extern const runtime::HandleKind kBlasHandle;

// What NVIDIA advises for the card, and the most that we let an algorithm ask for.
[[nodiscard]] size_t WorkspaceLimit(const runtime::DeviceInfo& device);

}  // namespace byoblas::cublas
