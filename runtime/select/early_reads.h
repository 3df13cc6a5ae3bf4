// Lets a call's later kernels load their weights early, with no promise from the caller.
//
// Under programmatic dependent launch, a kernel starts once its predecessor has released it, and
// only its own wait tells it that the work before it has ended. Releases can run far ahead of
// waits, so a weight that is read before the wait may still be being written, many kernels back.
//
// But suppose that one kernel of the call *settles*: it releases its successor only after its own
// wait. Every later kernel then starts after that wait, when all the work from before the call has
// ended. From there on only the call itself can write memory that it reads, and it never writes an
// input unless an output is that very tensor. So later kernels may read any other input at once.
//
// Only our own kernels are relied on to settle. A vendor's may release its successor at any time.
#pragma once

#include <functional>
#include <vector>

#include "runtime/step/schedule.h"

namespace byoblas::runtime {

// Whether the step has weights that only a settled kernel may read early.
[[nodiscard]] bool GainsFromSettling(const Step& step);

// Gives each task its ordering, in turn, and joins what `resolve` makes of it. `whole` is the
// ordering of the task that they are the parts of, if there is one.
[[nodiscard]] std::vector<Task> ResolveInOrder(
    std::vector<Task> tasks, Ordering whole, const Slots& slots,
    const std::function<std::vector<Task>(const Task&)>& resolve);

}  // namespace byoblas::runtime
