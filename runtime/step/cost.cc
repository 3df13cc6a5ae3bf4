#include "runtime/step/cost.h"

#include <algorithm>

#include "runtime/step/views.h"

namespace byoblas::runtime {

Cost CostOf(const Step& step) {
  Cost cost;
  ForEachView(step, [&](Role /*role*/, const View& view) {
    cost.bytes += static_cast<double>(view.Unbroadcast().count() * SizeOf(view.type));
  });
  if (const auto* matmul = std::get_if<MatmulStep>(&step)) {
    for (const Product& product : matmul->products) {
      cost.flops += static_cast<double>(product.out.count()) * static_cast<double>(matmul->k()) *
                    (product.up ? 4 : 2);
    }
  } else {
    for (const View* out : OutputsOf(step)) cost.flops += static_cast<double>(out->count());
  }
  return cost;
}

double LeastSeconds(const Step& step, const DeviceInfo& device) {
  if (device.bytes_per_second == 0 || device.half_flops == 0) return 0;
  // Relative to f16, tensor cores are twice as fast on 8 bits, and f32 and f64 run at a fifteenth.
  const auto* matmul = std::get_if<MatmulStep>(&step);
  const int size = matmul != nullptr ? SizeOf(matmul->a.type) : 4;
  const double flops = device.half_flops * (size <= 2 ? 2.0 / size : 1.0 / 15);
  const Cost cost = CostOf(step);
  return std::max(cost.flops / flops, cost.bytes / device.bytes_per_second);
}

double PassSeconds(double bytes, const DeviceInfo& device) {
  return device.bytes_per_second == 0 ? 0 : 1e-6 + 0.65 * bytes / device.bytes_per_second;
}

}  // namespace byoblas::runtime
