// The back ends of libbyoblas.so. A new vendor is a folder in contrib/, a new family of kernels one
// in kernels/, and each a line here.
#include "contrib/cpu/device.h"
#include "contrib/cpu/providers.h"
#include "contrib/cublas/handles.h"
#include "contrib/cublas/provider.h"
#include "contrib/cuda/device.h"
#include "contrib/cuda/libraries.h"
#include "contrib/nccl/library.h"
#include "contrib/rocm/device.h"
#include "contrib/rocm/handles.h"
#include "contrib/rocm/provider.h"
#include "kernels/general/provider.h"
#include "kernels/hopper/provider.h"
#include "kernels/quantized/provider.h"
#include "kernels/rows/provider.h"
#include "kernels/small_batch/provider.h"
#include "runtime/backend/backend.h"

namespace byoblas::runtime {

std::span<const Backend> Backends() {
  static const auto& backends = *new std::vector<Backend>{
      {
          .devices = cpu::Devices(),
          .providers = {cpu::FewRowsProvider(), cpu::BlasProvider(), cpu::GeneralProvider()},
      },
      {
          .devices = cuda::Devices(),
          .providers = {kernels::SmallBatchProvider(), kernels::QuantizedProvider(),
                        kernels::HopperProvider(), cublas::LtProvider(), kernels::RowsProvider(),
                        kernels::GeneralProvider()},
          .handles = {&cublas::LtKind(), &cublas::BlasKind(cublas::MathMode::kDefault),
                      &cublas::BlasKind(cublas::MathMode::kTensorCore),
                      &cublas::BlasKind(cublas::MathMode::kTf32), cuda::NewDnnKind(),
                      cuda::NewSolverKind(), cuda::NewSparseKind()},
          .collectives = nccl::Library("nccl", cuda::OpenNccl),
      },
      {
          .devices = rocm::Devices(),
          .providers = {rocm::LtProvider()},
          .handles = {&rocm::LtKind(), rocm::NewBlasKind(), rocm::NewMiopenKind()},
          .collectives = nccl::Library("rccl", [] { return SharedLibrary({"librccl.so.1"}); }),
          .limitation = "ROCm runs only matmuls and what hipBLASLt fuses into them",
      },
  };
  return backends;
}

}  // namespace byoblas::runtime
