#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runtime/backend/backend.h"
#include "runtime/select/bids.h"
#include "runtime/step/schedule.h"

namespace byoblas::runtime {

class Resolver;

// Overrules the providers' rules for matmuls.
class Chooser : public Resource {
 public:
  // The tasks, with implementations, that should stand for `task`; none to leave it to the rules.
  [[nodiscard]] virtual std::vector<Task> Choose(const Task& task, Resolver& resolver) = 0;
};

// Gives steps their implementations, rewriting those that no provider takes. Needs a
// RelaxedCaptureScope of the partition that they will run on.
class Resolver {
 public:
  Resolver(const Backend& backend, ThreadDeviceState& device_state, const Options& options,
           Slots& slots, Chooser* chooser = nullptr, Purpose purpose = Purpose::kLaunch)
      : backend_(backend),
        device_state_(device_state),
        options_(options),
        slots_(slots),
        chooser_(chooser),
        purpose_(purpose) {}

  [[nodiscard]] std::vector<Task> Resolve(const Task& task);

  // The candidates of the providers that understand the step, and the last advice given. With
  // Search::kDefault, only what the cheapest has to say; and no candidate if separate steps cost
  // less.
  [[nodiscard]] Offer Gather(const Task& task, Search search, std::string_view wanted = {});
  // The way round the providers that declined a matmul: its first feature expanded, or their advice
  // followed, and the parts resolved.
  [[nodiscard]] std::vector<Task> ResolveRewritten(const Task& task, const Offer& advice);

  // Whether the host's time has decided a choice, so that a plan for captures would be another.
  [[nodiscard]] bool host_decided() const { return host_decided_; }

  [[nodiscard]] const Backend& backend() const { return backend_; }
  [[nodiscard]] ThreadDeviceState& device_state() const { return device_state_; }
  [[nodiscard]] const DeviceInfo& device() const { return device_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const Slots& slots() const { return slots_; }

 private:
  [[nodiscard]] Request RequestFor(const Task& task, Search search,
                                   std::string_view wanted = {}) const;
  [[nodiscard]] Offer Ask(const std::vector<Bid>& bids, const Request& request) const;
  // The least that the task could cost, whole or expanded; and the same for its expansion alone.
  [[nodiscard]] Price PriceOf(const Task& task);
  [[nodiscard]] Price PriceOfExpansion(const Task& task);
  [[nodiscard]] std::vector<Task> ResolveParts(const Task& whole, std::vector<Task> parts);

  const Backend& backend_;
  ThreadDeviceState& device_state_;
  const DeviceInfo& device_ = device_state_.device().Locate(nullptr).info();
  const Options& options_;
  Slots& slots_;
  Chooser* chooser_;
  Purpose purpose_;
  bool host_decided_ = false;
  int depth_ = 0;
  int parts_ = 0;  // Of the outermost task, so far.
};

// Whether ResolveRewritten has a way to go.
[[nodiscard]] bool CanRewrite(const MatmulStep& step, const Offer& advice);

// `task`, run by `implementation`.
[[nodiscard]] Task Implemented(Task task, std::shared_ptr<const Implementation> implementation);

}  // namespace byoblas::runtime
