// The contract between the planner and providers, with providers that declare very little.
#include "runtime/select/resolver.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "contrib/cpu/device.h"
#include "contrib/cpu/providers.h"
#include "runtime/device/absent_card.h"
#include "tests/step/examples.h"

namespace byoblas::runtime {

std::span<const Backend> Backends() { return {}; }

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr DType kF64 = DType::kF64;
constexpr int64_t kM = 3;
constexpr int64_t kN = 4;
constexpr int64_t kK = 5;

// Computes a · b of its first product, and would silently ignore everything else in its step.
class BareProduct final : public Implementation {
 public:
  BareProduct(std::string name, const Step& step)
      : Implementation({.name = std::move(name)}), step_(std::get<MatmulStep>(step)) {}

  void Enqueue(const Call& call) const override {
    const auto at = [&](const View& view, int64_t row, int64_t column) -> double& {
      return reinterpret_cast<double*>(
          call.Address(view))[row * view.strides[1] + column * view.strides[2]];
    };
    const Product& product = step_.products.front();
    for (int64_t i = 0; i < step_.m(); ++i) {
      for (int64_t j = 0; j < product.n(); ++j) {
        double sum = 0;
        for (int64_t k = 0; k < step_.k(); ++k) sum += at(step_.a, i, k) * at(product.b.data, k, j);
        at(product.out, i, j) = sum;
      }
    }
  }

 private:
  MatmulStep step_;
};

Provider Bare() {
  return {.abilities = {.steps = {StepKind::kMatmul}, .types = {kF64}},
          .offer = [](const Request& request) -> Offer {
            return {{std::make_shared<BareProduct>("bare", request.step)}};
          }};
}

class Resolving : public testing::Test {
 protected:
  std::vector<Task> Resolve(const Step& step, std::vector<Provider> providers) {
    const Backend backend{.providers = std::move(providers)};
    return Resolver(backend, state_, options_, slots_).Resolve({step});
  }

  // A new argument of random numbers, broadcast to `target` if that is given.
  View Random(const Dims& shape, const Dims& target = {}) {
    const View view = NewArgument(slots_, kF64, shape);
    memory_.resize(slots_.size());
    for (int64_t i = 0; i < view.count(); ++i) {
      memory_.back().push_back(std::uniform_real_distribution(-1.0, 1.0)(random_));
    }
    return target.empty() ? view : view.BroadcastTo(target);
  }

  [[nodiscard]] double At(const View& view, int64_t row, int64_t column) const {
    return memory_[view.slot][row * view.strides[1] + column * view.strides[2]];
  }

  [[nodiscard]] double At(const Weight& b, int64_t row, int64_t column) const {
    if (!b.quantization) return At(b.data, row, column);
    const auto code =
        static_cast<int8_t>(std::bit_cast<uint64_t>(memory_[b.data.slot][row * kN + column]));
    return code * At(b.quantization->scales, row, 0);
  }

  void Execute(const std::vector<Task>& tasks) {
    memory_.resize(slots_.size());
    std::vector<std::byte*> addresses;
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      if (memory_[slot].empty()) memory_[slot].resize(slots_[slot].bytes / sizeof(double), NAN);
      addresses.push_back(reinterpret_cast<std::byte*>(memory_[slot].data()));
    }
    for (const Task& task : tasks)
      task.implementation->Enqueue({state_, nullptr, addresses.data()});
  }

  // A step with the features whose bits are set in `mask`.
  MatmulStep StepWith(unsigned mask) {
    const auto has = [&](Feature feature) {
      return (mask >> static_cast<unsigned>(feature) & 1U) != 0;
    };
    const Dims out = {1, kM, kN};
    const auto weight = [&] {
      if (!has(Feature::kQuantization)) return Weight{Random({1, kK, kN})};
      // The codes are the lowest bytes of random doubles.
      Weight b = {Random({1, kK, kN}), Quantization{.format = CodeFormat::kInt8,
                                                    .type = kF64,
                                                    .packed_size = kK,
                                                    .block = {1, kN},
                                                    .scales = Random({1, kK, 1})}};
      b.data.type = DType::kI8;
      for (int64_t& stride : b.data.strides) stride *= sizeof(double);
      return b;
    };
    MatmulStep step{.a = Random({1, kM, kK})};
    if (has(Feature::kNorm)) step.norm = Norm{.epsilon = 0.25};
    step.products.resize(has(Feature::kSeveralProducts) ? 3 : 1);
    for (Product& product : step.products) {
      product = {.b = weight(), .out = Random(out)};
      Epilogue& epilogue = product.epilogue;
      if (has(Feature::kGate)) product.up = Up{weight()};
      if (has(Feature::kScale) && !product.up)
        epilogue = {.alpha = 3, .scales = {Random({kN}, out)}};
      if (has(Feature::kBias)) epilogue.bias = Random({kN}, out);
      if (has(Feature::kBias) && product.up) product.up->bias = Random({kN}, out);
      if (has(Feature::kActivation)) epilogue.activation = Activation::kSilu;
      if (has(Feature::kResidual)) epilogue.residual = Random(out);
    }
    return step;
  }

  // By the formulas of step.h.
  [[nodiscard]] double Expected(const MatmulStep& step, const Product& product, int64_t i,
                                int64_t j) const {
    double power = 0;
    for (int64_t k = 0; k < kK; ++k) power += At(step.a, i, k) * At(step.a, i, k) / kK;
    const double rms = step.norm ? std::sqrt(power + step.norm->epsilon) : 1;
    const auto times = [&](const Weight& b) {
      double sum = 0;
      for (int64_t k = 0; k < kK; ++k) {
        sum += At(step.a, i, k) / rms * At(b, k, j);
      }
      return sum;
    };
    const auto or_zero = [&](const std::optional<View>& view) {
      return view ? At(*view, i, j) : 0;
    };
    const Epilogue& epilogue = product.epilogue;
    double y = times(product.b) * epilogue.alpha;
    for (const View& scale : epilogue.scales) y *= At(scale, i, j);
    y += or_zero(epilogue.bias);
    if (epilogue.activation == Activation::kSilu) y /= 1 + std::exp(-y);
    if (product.up) y *= times(product.up->b) + or_zero(product.up->bias);
    return y + or_zero(epilogue.residual);
  }

  AbsentCard card_{{.architecture = 80}};
  ThreadDeviceState state_{card_};
  Options options_;
  Slots slots_;
  std::vector<std::vector<double>> memory_;
  std::mt19937 random_;
};

constexpr unsigned kAllFeatures = (2U << static_cast<unsigned>(Feature::kResidual)) - 1;

TEST_F(Resolving, EveryFeatureThatNoProviderDeclaresIsExpandedAndNeverIgnored) {
  for (unsigned mask = 0; mask <= kAllFeatures; ++mask) {
    SCOPED_TRACE(mask);
    const MatmulStep step = StepWith(mask);
    Execute(Resolve(step, {Bare(), cpu::GeneralProvider()}));
    for (const Product& product : step.products) {
      for (int64_t i = 0; i < kM * kN; ++i) {
        ASSERT_NEAR(At(product.out, i / kN, i % kN), Expected(step, product, i / kN, i % kN), 1e-9);
      }
    }
  }
}

TEST_F(Resolving, AFeatureIsRefusedWhereItsExpansionCannotRunEither) {
  for (unsigned feature = 1; feature <= kAllFeatures; feature *= 2) {
    if (feature == 1U << static_cast<unsigned>(Feature::kSeveralProducts)) continue;
    EXPECT_THAT([&] { Resolve(StepWith(feature), {Bare()}); },
                ThrowsMessage<Error>(HasSubstr("nothing here can run")))
        << feature;
  }
}

TEST_F(Resolving, AProviderIsOfferedTheFeaturesThatItDeclares) {
  Provider provider = Bare();
  provider.abilities.features = {Feature::kSeveralProducts};
  MatmulStep step = StepWith(1U << static_cast<unsigned>(Feature::kSeveralProducts));
  step.norm = Norm();
  EXPECT_THAT(SummariesOf(Resolve(step, {provider, cpu::GeneralProvider()})),
              ElementsAre("rms_norm float64 [3, 5]",
                          "matmul float64 3x4x5 and float64 3x4x5 and float64 3x4x5"));
}

TEST_F(Resolving, AProviderIsOfferedNoOtherTypeOrCard) {
  EXPECT_THAT([&] { Resolve(AsStep(NewGemm(slots_, DType::kF32, 1, 1, 1)), {Bare()}); },
              ThrowsMessage<Error>(HasSubstr("no provider takes such a step in these types")));

  Provider newer = Bare();
  newer.abilities.least_architecture = 90;
  newer.abilities.why_not_older = "it needs a later card";
  newer.offer = [](const Request&) -> Offer { throw std::logic_error("it was offered the step"); };
  EXPECT_EQ(Resolve(StepWith(0), {newer, Bare()}).at(0).reason, "it needs a later card");
}

// A provider that names its implementations after its estimate, which is in microseconds.
template <int kDevice>
Provider Estimating(double host_microseconds = 0) {
  Provider provider = Bare();
  provider.offer = [](const Request& request) -> Offer {
    return {{std::make_shared<BareProduct>(Concat(kDevice, " us"), request.step)}};
  };
  provider.estimate = [](const Request&) -> std::optional<Estimate> { return {{1e-6 * kDevice}}; };
  provider.launch_seconds = 1e-6 * host_microseconds;
  return provider;
}

TEST_F(Resolving, TheLeastEstimatedTimeWinsAndNoOtherProviderIsAsked) {
  Provider slow = Estimating<300>();
  slow.offer = [](const Request&) -> Offer { throw std::logic_error("it was asked"); };
  EXPECT_EQ(Resolve(StepWith(0), {slow, Estimating<200>()}).at(0).implementation->traits().name,
            "200 us");
}

TEST_F(Resolving, TheHostsTimeCountsOnlyOutsideCapturesAndForShortKernels) {
  const auto choose = [&](std::vector<Provider> providers, Purpose purpose) {
    const Backend backend{.providers = std::move(providers)};
    Resolver resolver(backend, state_, options_, slots_, nullptr, purpose);
    const std::string name = resolver.Resolve({StepWith(0)}).at(0).implementation->traits().name;
    return Concat(name, resolver.host_decided() ? ", by the host" : "");
  };
  EXPECT_EQ(choose({Estimating<3>(2), Estimating<2>(7)}, Purpose::kLaunch), "3 us, by the host");
  EXPECT_EQ(choose({Estimating<3>(2), Estimating<2>(7)}, Purpose::kOpenCapture), "2 us");
  EXPECT_EQ(choose({Estimating<203>(2), Estimating<202>(7)}, Purpose::kLaunch), "202 us");
}

TEST_F(Resolving, AFusedStepIsExpandedIfItsPartsAreExpectedToBeFaster) {
  const auto steps_beside = [&](Provider fused) {
    fused.abilities.features = {Feature::kSeveralProducts};
    return Resolve(StepWith(1U << static_cast<unsigned>(Feature::kSeveralProducts)),
                   {fused, Estimating<100>()})
        .size();
  };
  EXPECT_EQ(steps_beside(Estimating<299>()), 1);
  EXPECT_EQ(steps_beside(Estimating<301>()), 3);
}

}  // namespace
}  // namespace byoblas::runtime
