// Providers offer implementations of steps. A new kernel or vendor library is a new provider.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/base/options.h"
#include "runtime/device/device.h"
#include "runtime/pool/thread_device_state.h"
#include "runtime/step/features.h"
#include "runtime/step/ordering.h"

namespace byoblas::runtime {

// All that a provider sees of the pool: the device, and the calling thread's handles on it.
class Handles {
 public:
  // `token` stands for the stream that work goes to. Without one, a handle serves only to ask its
  // library questions.
  Handles(ThreadDeviceState& state, const StreamToken* token = nullptr)
      : state_(&state), token_(token) {}

  [[nodiscard]] Device& device() const { return state_->device(); }
  [[nodiscard]] void* Get(const HandleKind& kind) const {
    return state_->handles().HandleOf(kind, token_);
  }

 private:
  ThreadDeviceState* state_;
  const StreamToken* token_;
};

// Lets an implementation run on other slots than it was made for.
struct RenamedSlot {
  int from;
  int to;
};

[[nodiscard]] inline int RenameSlot(std::span<const RenamedSlot> renaming, int slot) {
  const auto found = std::ranges::find(renaming, slot, &RenamedSlot::from);
  return found != renaming.end() ? found->to : slot;
}

// One run of a plan, as its implementations see it.
struct Call {
  Handles handles;
  Stream stream = nullptr;
  std::byte* const* slots = nullptr;
  std::byte* workspace = nullptr;  // 256-byte aligned, and dirty.
  Recorder* recorder = nullptr;
  std::span<const RenamedSlot> renaming;

  [[nodiscard]] std::byte* Address(const View& view) const {
    return slots[RenameSlot(renaming, view.slot)] + view.offset;
  }
  [[nodiscard]] std::byte* Address(const std::optional<View>& view) const {
    return view ? Address(*view) : nullptr;
  }
  void Launch(const KernelLaunch& launch) const {
    recorder != nullptr ? recorder->Add(launch) : handles.device().Launch(launch, stream);
  }
  // For a kernel whose one parameter is `params`.
  template <typename Params>
  void Launch(KernelLaunch launch, Params params) const {
    void* argument = &params;
    launch.arguments = &argument;
    Launch(launch);
  }
};

// One way to run one step. Immutable, and shared by all threads.
class Implementation : public Resource {
 public:
  struct Traits {
    std::string name;  // Tells it from the step's other candidates, in tuning files too.
    size_t workspace_bytes = 0;
    // The handle that it calls a vendor's library with; null if it uses only Call::Launch.
    const HandleKind* handle = nullptr;
    bool reads_early = false;  // It loads weights before it waits for its predecessor.
    bool settles = false;      // It keeps the promise of Ordering::must_settle.
    // The plan is for an absent card, and takes it on trust that a vendor's library has a kernel.
    bool assumed = false;
  };

  explicit Implementation(Traits traits) : traits_(std::move(traits)) {}
  [[nodiscard]] const Traits& traits() const { return traits_; }

  // Takes no lock, allocates nothing and never waits.
  virtual void Enqueue(const Call& call) const = 0;

 private:
  Traits traits_;
};

enum class Search : uint8_t {
  kDefault,     // One candidate, chosen by rule; or none.
  kAll,         // Every candidate that might win.
  kExhaustive,  // And those that are slow to find.
};

// What a plan is for. Every call has a plan for launches, which serves captures too unless another
// would be faster there. So a provider that is asked for the other may refuse, as unavailable.
enum class Purpose : uint8_t {
  kLaunch,
  kLaterCapture,
  kOpenCapture,  // The application is capturing while the plan is made.
};

struct Request {
  const Step& step;
  Ordering ordering;
  Handles handles;
  const DeviceInfo& device;  // Of the partition that the step will run on.
  const Options& options;
  Search search = Search::kDefault;
  // With kAll: the name that a tuning file asks for. Other candidates may be left out.
  std::string_view wanted;
  Purpose purpose = Purpose::kLaunch;
};

// What would make a declined Gemm acceptable. The planner follows the last advice given. It needs
// none to expand the features that a Gemm cannot hold. Of the advice on a quantised product, it
// follows only kSplitEpilogue.
enum class Remedy : uint8_t {
  kNone,
  kSplitActivation,  // Keep scales and bias; activate and add the residual afterwards.
  kSplitEpilogue,    // Write plain dense sums, and do all else afterwards.
  kCopyA,            // Make a dense and aligned, with k innermost.
  kCopyB,            // Likewise b.
  kPad,              // Likewise both, with k (for 8-bit types, n too) padded to a multiple of 16.
  kRepeat,           // Write out an operand that is broadcast along the batch.
  kWidenToHalf,      // Convert fp8 operands to f16, which holds them exactly.
  kWiden,            // Convert both to f32; or int8 and f32 ones, to f64.
  kHalve,            // Cut the largest size in two.
};

// What a provider expects of its default implementation of a step.
struct Estimate {
  // What it adds to the device's time between other kernels, with weights that are in no cache.
  // That includes the steps which the provider's advice would bring.
  double seconds = 0;
  int launches = 1;

  // For a step that it would decline.
  [[nodiscard]] static Estimate Never() { return {std::numeric_limits<double>::infinity()}; }
};

struct Offer {
  std::vector<std::shared_ptr<const Implementation>> candidates;  // The likeliest comes first.
  Remedy remedy = Remedy::kNone;
  std::string reason;
  std::string passed_over;  // Why a provider that would have taken the step does not on this card.

  [[nodiscard]] static Offer Decline(Remedy remedy, std::string reason) {
    return {.remedy = remedy, .reason = std::move(reason)};
  }
  [[nodiscard]] static Offer PassOver(std::string why) { return {.passed_over = std::move(why)}; }
};

// A type that is added later does not belong here, so that each provider has to declare it.
// Role::kQuantized is exempt: whoever reads quantised weights looks at their types.
inline constexpr EnumSet<DType> kBasicTypes = {DType::kF64,  DType::kF32,  DType::kF16,
                                               DType::kBF16, DType::kE4M3, DType::kE5M2,
                                               DType::kI8,   DType::kI32};

// What a provider understands: well enough to run it, or to decline it with the right advice. It is
// offered nothing else.
struct Abilities {
  EnumSet<StepKind> steps;
  Features features;
  Features needed_features;             // It has nothing for a step that lacks one of these.
  EnumSet<DType> types = kBasicTypes;   // Of every view.
  EnumSet<DType> factor_types = types;  // Of a matmul's a and weights.
  int least_architecture = 0;
  std::string why_not_older;  // What a report says on a card that is older than that.
};

struct Provider {
  Abilities abilities;
  // Called in a RelaxedCaptureScope. An empty Offer declines with no advice.
  Offer (*offer)(const Request& request) = nullptr;
  // Providers are asked in the order of their estimates, until one offers or advises something. So
  // this must be quick, and should open no library. Without one, the step is taken to be one pass
  // over its bytes.
  std::optional<Estimate> (*estimate)(const Request& request) = nullptr;
  double launch_seconds = 0;  // What each launch costs the host.
  // The library or kernel family, and its version, which keys tuning files; if it has any to tune.
  const char* name = "";
  std::string (*version)() = nullptr;
  // What a list of devices says of its work on one of them. It may throw what is missing.
  std::string (*describe)(const DeviceInfo& device) = nullptr;
};

}  // namespace byoblas::runtime
