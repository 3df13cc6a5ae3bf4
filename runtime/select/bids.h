// Which provider to ask for a step first: the one whose implementation is expected to cost least.
#pragma once

#include <vector>

#include "runtime/backend/backend.h"

namespace byoblas::runtime {

// What running something costs its caller, in seconds.
struct Price {
  double launched = 0;  // The device's time, and as much of the host's as that does not hide.
  double captured = 0;  // The device's time alone, since a CUDA graph is enqueued only once.

  [[nodiscard]] double For(Purpose purpose) const {
    return purpose == Purpose::kLaunch ? launched : captured;
  }
};

struct Bid {
  const Provider* provider;
  Price price;
  bool is_estimated;  // By the provider, and not just by the bytes that the step moves.
};

// Of the providers that understand the step, whatever the card, in the back end's order.
[[nodiscard]] std::vector<Bid> BidsFor(const Backend& backend, const Request& request);

}  // namespace byoblas::runtime
