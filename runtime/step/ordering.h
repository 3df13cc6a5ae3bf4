#pragma once

#include "runtime/step/views.h"

namespace byoblas::runtime {

// With programmatic dependent launch (PDL), a kernel starts before its predecessor has ended. This
// says what a step's kernel may then assume, and what it owes those after it.
// runtime/select/early_reads.h explains why that is safe.
struct Ordering {
  // All the work that was on the stream before the call has ended by the time the kernel starts.
  bool settled = false;
  // If it can, the kernel should let its successor start only after its own wait.
  bool must_settle = false;

  [[nodiscard]] bool MayReadEarly(const View& view) const {
    return view.stable || (settled && view.read_only);
  }
  // For all the views of a Norm or a Weight.
  [[nodiscard]] bool MayReadEarly(const auto& parameters) const {
    bool all = true;
    ForEachView(parameters,
                [&](Role /*role*/, const View& view) { all = all && MayReadEarly(view); });
    return all;
  }
  bool operator==(const Ordering&) const = default;
};

}  // namespace byoblas::runtime
