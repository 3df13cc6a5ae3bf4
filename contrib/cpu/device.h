#pragma once

#include "runtime/plan/backend.h"

namespace byoblas::cpu {

[[nodiscard]] runtime::DeviceFamily Devices();

}  // namespace byoblas::cpu
