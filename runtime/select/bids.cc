#include "runtime/select/bids.h"

#include <algorithm>

#include "runtime/step/cost.h"

namespace byoblas::runtime {
namespace {

bool Understands(const Abilities& abilities, const Step& step, Features features) {
  if (!abilities.steps.Has(KindOf(step)) || !abilities.features.HasAll(features) ||
      !features.HasAll(abilities.needed_features))
    return false;
  bool understands = true;
  ForEachView(step, [&](Role role, const View& view) {
    if (role == Role::kQuantized) return;
    const bool is_factor = role == Role::kFactor || role == Role::kWeight;
    understands &= (is_factor ? abilities.factor_types : abilities.types).Has(view.type);
  });
  return understands;
}

// The host holds a model up while its kernels are short, and gets ahead during the long ones.
Price PriceOf(const Estimate& estimate, const Provider& provider) {
  const double exposed = std::max(1 - estimate.seconds / kHidesLaunchSeconds, 0.0);
  return {estimate.seconds + exposed * estimate.launches * provider.launch_seconds,
          estimate.seconds};
}

}  // namespace

std::vector<Bid> BidsFor(const Backend& backend, const Request& request) {
  const Features features = FeaturesOf(request.step);
  std::vector<Bid> bids;
  for (const Provider& provider : backend.providers) {
    if (!Understands(provider.abilities, request.step, features)) continue;
    const bool estimates = provider.estimate != nullptr && request.search == Search::kDefault &&
                           request.device.architecture >= provider.abilities.least_architecture;
    const std::optional<Estimate> own = estimates ? provider.estimate(request) : std::nullopt;
    const Estimate estimate =
        own ? *own : Estimate{PassSeconds(CostOf(request.step).bytes, request.device)};
    bids.push_back({&provider, PriceOf(estimate, provider), own.has_value()});
  }
  return bids;
}

}  // namespace byoblas::runtime
