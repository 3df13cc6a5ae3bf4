// Putting a plan on a stream. Both functions need the entry's lock.
#pragma once

#include "runtime/plan/plan.h"
#include "runtime/pool/pool.h"

namespace byoblas::runtime {

struct Dispatch {
  Entry& entry;  // Its `slots` hold the addresses of the inputs and outputs.
  const Plan& plan;
  const Kept& kept;  // Owns the plan.
  Stream stream;
};

// Creates all that Launch would, and enqueues nothing.
void Reserve(const Dispatch& dispatch);

void Launch(const Dispatch& dispatch);

}  // namespace byoblas::runtime
