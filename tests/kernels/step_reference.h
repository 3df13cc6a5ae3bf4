// What a step must write, worked out in f64 with none of the library's arithmetic.
#pragma once

#include <string>
#include <vector>

#include "runtime/step/step.h"
#include "tests/kernels/host_tensors.h"

namespace byoblas::test {

// Covers every element of the output, and is computed once for all of the step's candidates.
class StepReference {
 public:
  struct Element {
    double value = 0;
    double error = 0;  // What a correct kernel may be off by, before it rounds its output.
  };

  // Of the step's output with this index.
  StepReference(const runtime::Step& step, const HostTensors& tensors, size_t output = 0);

  // What is wrong with `slot`, a copy of the output's slot after a run; empty if nothing is.
  [[nodiscard]] std::string FaultsOf(Bytes slot) const;

 private:
  runtime::View out_;
  std::vector<Element> elements_;  // Row after row.
};

}  // namespace byoblas::test
