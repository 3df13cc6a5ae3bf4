#include "tests/conformance/support/device.h"

DLDevice byoblas::conformance::Device() { return {kDLCPU, 0}; }
