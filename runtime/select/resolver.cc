#include "runtime/select/resolver.h"

#include <algorithm>
#include <exception>
#include <limits>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/select/early_reads.h"
#include "runtime/select/expansions.h"
#include "runtime/select/parts.h"
#include "runtime/select/remedies.h"
#include "runtime/step/cost.h"
#include "runtime/step/expression.h"
#include "runtime/step/summary.h"

namespace byoblas::runtime {
namespace {

// Far more than all remedies together take. Only advice that goes in circles gets here.
constexpr int kMaxRewrites = 48;

void AddReason(std::string& reasons, const std::string& reason) {
  if (reasons.find(reason) != std::string::npos) return;
  reasons += Concat(reasons.empty() ? "" : "; ", reason);
}

Task TakeFirst(Task task, const Offer& offer) {
  AddReason(task.reason, offer.passed_over);
  return Implemented(std::move(task), offer.candidates.front());
}

constexpr double kNever = std::numeric_limits<double>::infinity();

// A smaller gain is within the error of the estimates.
constexpr double kWorthAnotherPlan = 1.02;

bool HasExpansion(const Step& step) { return !kGemmFeatures.HasAll(FeaturesOf(step)); }

Price Least(const Price& one, const Price& other) {
  return {std::min(one.launched, other.launched), std::min(one.captured, other.captured)};
}

}  // namespace

std::vector<Task> Resolver::Resolve(const Task& task) {
  parts_ = depth_ == 0 ? 0 : parts_ + 1;
  CheckPartCount(parts_);
  if (const auto* matmul = std::get_if<MatmulStep>(&task.step)) {
    if (matmul->k() == 0) return ResolveParts(task, SkipProducts(task));
    if (chooser_ != nullptr) {
      if (std::vector<Task> chosen = chooser_->Choose(task, *this); !chosen.empty()) return chosen;
    }
    const Offer offer = Gather(task, Search::kDefault);
    if (offer.candidates.empty()) return ResolveRewritten(task, offer);
    return {TakeFirst(task, offer)};
  }
  Task whole = task;
  if (auto* elementwise = std::get_if<ElementwiseStep>(&whole.step)) {
    *elementwise = CollapseAxes(*elementwise);
    if (elementwise->out.rank() > kMaxProgramRank) {
      std::vector<Task> slices;
      for (ElementwiseStep& slice : SliceShortestAxis(*elementwise)) {
        slices.push_back({std::move(slice), task.nodes, task.reason});
      }
      return ResolveParts(task, std::move(slices));
    }
  }
  const Offer offer = Gather(whole, Search::kDefault);
  if (offer.candidates.empty()) {
    Fail(ErrorKind::kUnavailable, "nothing here can run ", Summarize(whole.step), ": ",
         offer.reason, offer.passed_over, task.reason.empty() ? "" : ", and ", task.reason);
  }
  return {TakeFirst(std::move(whole), offer)};
}

Offer Resolver::Gather(const Task& task, Search search, std::string_view wanted) {
  const Request request = RequestFor(task, search, wanted);
  std::vector<Bid> bids = BidsFor(backend_, request);
  if (bids.empty()) return {.reason = FeaturesOf(task.step).empty() ? backend_.limitation : ""};
  if (search != Search::kDefault) return Ask(bids, request);

  std::ranges::stable_sort(bids, {}, [&](const Bid& bid) { return bid.price.For(purpose_); });
  const Price& least = bids.front().price;
  // Separate steps take the roofline too, and at least two starts.
  const double floor = LeastSeconds(task.step, device_) + 2 * PassSeconds(0, device_);
  const bool has_rival = bids.front().is_estimated && HasExpansion(task.step) &&
                         least.captured > floor && least.captured < kNever;
  const Price expanded = has_rival ? PriceOfExpansion(task) : Price{kNever, kNever};
  const bool expands = expanded.For(purpose_) < least.For(purpose_);
  double fastest = expanded.captured;
  for (const Bid& bid : bids) fastest = std::min(fastest, bid.price.captured);
  host_decided_ |= (expands ? expanded : least).captured > kWorthAnotherPlan * fastest;
  return expands ? Offer{.reason = "separate steps are expected to be faster"} : Ask(bids, request);
}

Request Resolver::RequestFor(const Task& task, Search search, std::string_view wanted) const {
  return {task.step, task.ordering, device_state_, device_, options_, search, wanted, purpose_};
}

Offer Resolver::Ask(const std::vector<Bid>& bids, const Request& request) const {
  Offer all;
  std::exception_ptr unavailable;
  for (const Bid& bid : bids) {
    const Provider& provider = *bid.provider;
    if (device_.architecture < provider.abilities.least_architecture) {
      AddReason(all.passed_over, provider.abilities.why_not_older);
      continue;
    }
    Offer offer;
    try {
      offer = provider.offer(request);
    } catch (const Error& error) {
      // A library that is missing is an error only for the steps that nothing else runs.
      if (error.kind() != ErrorKind::kUnavailable) throw;
      unavailable = std::current_exception();
    }
    std::ranges::move(offer.candidates, std::back_inserter(all.candidates));
    AddReason(all.passed_over, offer.passed_over);
    if (offer.remedy != Remedy::kNone || !offer.reason.empty()) {
      all.remedy = offer.remedy;
      all.reason = std::move(offer.reason);
    }
    // A provider's estimate allows for its advice, which then beats the later bids too.
    const bool is_decided =
        !all.candidates.empty() || (bid.is_estimated && all.remedy != Remedy::kNone);
    if (request.search == Search::kDefault && is_decided) break;
  }
  if (unavailable && all.candidates.empty()) std::rethrow_exception(unavailable);
  return all;
}

Price Resolver::PriceOf(const Task& task) {
  Price least = HasExpansion(task.step) ? PriceOfExpansion(task) : Price{kNever, kNever};
  for (const Bid& bid : BidsFor(backend_, RequestFor(task, Search::kDefault))) {
    least = Least(least, bid.price);
  }
  return least;
}

Price Resolver::PriceOfExpansion(const Task& task) {
  const size_t slot_count = slots_.size();
  Price total;
  Ordering ordering = task.ordering;
  for (Task& part : Expand(task, FeaturesOf(task.step).first(), slots_)) {
    part.ordering = std::exchange(ordering, {.settled = true});
    const Price price = PriceOf(part);
    total = {total.launched + price.launched, total.captured + price.captured};
  }
  slots_.resize(slot_count);
  return total;
}

std::vector<Task> Resolver::ResolveRewritten(const Task& task, const Offer& advice) {
  if (depth_ >= kMaxRewrites) {
    Fail(ErrorKind::kInternal, "found no way to run ", Summarize(task.step), ": ", advice.reason);
  }
  const Features features = FeaturesOf(std::get<MatmulStep>(task.step));
  const bool is_advised = advice.remedy != Remedy::kNone || !advice.reason.empty();
  if (kGemmFeatures.HasAll(features) && (is_advised || features.empty())) {
    return ResolveParts(task, ApplyRemedy(task, advice.remedy, advice.reason, slots_));
  }
  if (features.first() == Feature::kQuantization && advice.remedy == Remedy::kSplitEpilogue) {
    return ResolveParts(task, SplitEpilogue(task, advice.reason, slots_));
  }
  std::vector<Task> parts = Expand(task, features.first(), slots_);
  for (Task& part : parts) {
    if (!part.reason.empty() && !advice.reason.empty()) part.reason = advice.reason;
  }
  return ResolveParts(task, std::move(parts));
}

std::vector<Task> Resolver::ResolveParts(const Task& whole, std::vector<Task> parts) {
  ++depth_;
  std::vector<Task> tasks = ResolveInOrder(std::move(parts), whole.ordering, slots_,
                                           [&](const Task& part) { return Resolve(part); });
  --depth_;
  return tasks;
}

bool CanRewrite(const MatmulStep& step, const Offer& advice) {
  return !kGemmFeatures.HasAll(FeaturesOf(step)) || advice.remedy != Remedy::kNone;
}

Task Implemented(Task task, std::shared_ptr<const Implementation> implementation) {
  task.implementation = std::move(implementation);
  return task;
}

}  // namespace byoblas::runtime
