// Getting a ticket from rank 0 to the other ranks, through a folder that they share.
#pragma once

#include <functional>
#include <string>

#include "runtime/base/poll.h"

namespace byoblas::runtime {

struct Meeting {
  std::string name;  // A path if it has a slash; otherwise it lies in the temporary folder.
  int rank = 0;
  int world_size = 0;
};

// The ticket that `make` gives rank 0. Throws, naming the ranks that are missing, at the deadline.
[[nodiscard]] std::string ShareTicket(const Meeting& meeting, Clock::time_point deadline,
                                      const std::function<std::string()>& make);

}  // namespace byoblas::runtime
