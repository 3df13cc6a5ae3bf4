// The element types, to and from double. The small floats are the CPU back end's too, so a
// test of rounding needs the independent reference in tests/conformance/support/element.h.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <string_view>

namespace byoblas::tensor_files {

struct ElementType {
  DLDataType dtype;
  std::string_view safetensors_name;
  std::string_view npy_name;  // Without the byte order. Empty where NumPy has no such type.

  // Exact. The address needs no alignment.
  double (*load)(const void* from);
  // Rounds to nearest even; fp8 saturates. Integers truncate and wrap, with 0 for NaN and infinity.
  // An e8m0 takes the exponent alone.
  void (*store)(double value, void* to);

  [[nodiscard]] size_t size() const { return dtype.bits / 8U; }
};

// Throws std::invalid_argument for any other type.
[[nodiscard]] const ElementType& ElementTypeOf(DLDataType dtype);

// Null for any other name.
[[nodiscard]] const ElementType* FindSafetensorsType(std::string_view name);
[[nodiscard]] const ElementType* FindNpyType(std::string_view name);

}  // namespace byoblas::tensor_files
