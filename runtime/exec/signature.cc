#include "runtime/exec/signature.h"

#include <bit>

#include "runtime/base/error.h"
#include "runtime/base/overlap.h"
#include "runtime/base/tensor.h"

namespace byoblas::runtime {
namespace {

void Append(const DLTensor& tensor, std::vector<int64_t>& signature,
            std::vector<std::byte*>& addresses) {
  const std::byte* address = addresses.emplace_back(AddressOf(tensor));
  const int64_t alignment = AlignmentOf(reinterpret_cast<uintptr_t>(address));
  const int64_t rank = HasShape(tensor) ? tensor.ndim : -1;
  signature.push_back(std::bit_cast<int64_t>(tensor.device));
  signature.push_back((rank * 256 + alignment) * (int64_t{1} << 32) +
                      std::bit_cast<uint32_t>(tensor.dtype));
  // Null strides, and any stride on an axis of size 1, are spelled like the dense tensor's.
  uint64_t dense = 1;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const int64_t size = tensor.shape[axis];
    const int64_t stride =
        tensor.strides != nullptr ? tensor.strides[axis] : static_cast<int64_t>(dense);
    signature.push_back(size);
    signature.push_back(size == 1 ? 0 : stride);
    dense *= size;
  }
}

}  // namespace

void ReadSignature(const Arguments& arguments, bool has_stream, std::vector<int64_t>& signature,
                   std::vector<std::byte*>& addresses) {
  signature.clear();
  addresses.clear();
  const size_t inputs = arguments.inputs.size();
  const bool stream_decides = !arguments.outputs.empty() && IsPinned(arguments.outputs[0].device);
  signature.push_back(static_cast<int64_t>(inputs));
  signature.push_back(std::ssize(arguments.outputs) * 2 + (stream_decides && has_stream ? 1 : 0));
  for (const DLTensor& input : arguments.inputs) Append(input, signature, addresses);
  for (const DLTensor& output : arguments.outputs) Append(output, signature, addresses);
  for (size_t out = inputs; out < addresses.size(); ++out) {
    for (size_t in = 0; in < inputs; ++in) {
      if (addresses[in] != addresses[out] || addresses[in] == nullptr) continue;
      signature.push_back(static_cast<int64_t>(out * inputs + in));
    }
  }
}

void CheckAddresses(const Graph& graph, const Plan& plan, std::span<std::byte* const> addresses) {
  for (size_t slot = 0; slot < addresses.size(); ++slot) {
    if (addresses[slot] == nullptr && plan.extents[slot].end != 0) {
      Fail(ErrorKind::kInvalidArgument, DescribeSlot(graph, slot), ": its data is null");
    }
  }
  for (size_t out = plan.input_count; out < addresses.size(); ++out) {
    const auto check = [&](size_t other, const std::byte* address) {
      const auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) -
                                                 reinterpret_cast<uintptr_t>(addresses[out]));
      const bool apart = distance >= plan.extents[out].end - plan.extents[other].begin ||
                         distance <= plan.extents[out].begin - plan.extents[other].end;
      const bool planned = distance == 0 && other < plan.input_count;
      if (apart || planned || !MayOverlap(plan.arguments[out], plan.arguments[other], distance))
        return;
      Fail(ErrorKind::kInvalidArgument, DescribeSlot(graph, out), " overlaps ",
           DescribeSlot(graph, other));
    };
    for (size_t other = 0; other < out; ++other) check(other, addresses[other]);
    for (const auto& [slot, address] : plan.constants.borrowed) check(slot, address);
  }
}

}  // namespace byoblas::runtime
