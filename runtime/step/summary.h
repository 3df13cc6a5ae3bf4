// Steps as reports, logs and messages name them. Nothing that is stored depends on this text.
#pragma once

#include <string>

#include "runtime/step/step.h"

namespace byoblas::runtime {

// "matmul", "norm", "all_reduce" and so on.
[[nodiscard]] const char* OperatorOf(const Step& step);

// Such as "matmul float16 16x256x256 + bias, relu".
[[nodiscard]] std::string Summarize(const Step& step);

// "dequantize uint4"
[[nodiscard]] std::string Summarize(const Quantization& quantization);

}  // namespace byoblas::runtime
