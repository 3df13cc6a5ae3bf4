#include "tests/conformance/support/device.h"

DLDevice byoblas::conformance::Device() { return {kDLCUDA, 0}; }
