// Runs every kernel in our images, and every kind of tiling that the tuner can choose, against an
// f64 reference, and fails if one was not reached.
//
// Only a card computes values. Without ON_CARD, the driver's test double takes the same launches,
// which proves that they reach everything, and the CPU back end shows that the reference is right.
//
// For slow tools such as racecheck, VARIANTS_EVERY=N makes only every Nth run, and names each.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/general/provider.h"
#include "kernels/hopper/provider.h"
#include "kernels/quantized/provider.h"
#include "kernels/rows/provider.h"
#include "kernels/small_batch/provider.h"
#include "runtime/device/module_cache.h"
#include "runtime/select/resolver.h"
#include "runtime/step/cost.h"
#include "tests/kernels/hopper_cases.h"
#include "tests/kernels/quantized_cases.h"
#include "tests/kernels/small_batch_cases.h"
#include "tests/kernels/step_reference.h"
#include "tests/kernels/step_runner.h"
#include "tests/support/environment.h"

extern "C" const unsigned char byoblas_general_kernels[], byoblas_hopper_kernels[],
    byoblas_hopper_decoding_kernels[], byoblas_quantized_kernels[], byoblas_rows_kernels[],
    byoblas_small_batch_kernels[];
extern "C" const size_t byoblas_general_kernels_size, byoblas_hopper_kernels_size,
    byoblas_hopper_decoding_kernels_size, byoblas_quantized_kernels_size, byoblas_rows_kernels_size,
    byoblas_small_batch_kernels_size;

namespace byoblas::test {
namespace {

using kernels::small_batch::Tiling;
using runtime::Activation;
using runtime::Concat;
using runtime::DeviceInfo;
using runtime::DType;
using runtime::Instruction;
using runtime::NormKind;
using runtime::Task;
using runtime::View;
using testing::HasSubstr;
using testing::IsEmpty;

#ifdef ON_CARD
constexpr bool kOnCard = true;
#else
constexpr bool kOnCard = false;
#endif

struct Case {
  std::string name;
  HostTensors tensors;
  Task task;

  [[nodiscard]] const View& out() const { return *OutputsOf(task.step).front(); }
  [[nodiscard]] runtime::Slots slots() const {
    runtime::Slots slots;
    for (const Bytes& bytes : tensors.slots()) slots.push_back({.bytes = std::ssize(bytes)});
    return slots;
  }
};
using Visit = std::function<void(const Case&)>;

Case CaseOf(const MatmulCase& matmul) {
  Case c = {.name = matmul.Describe()};
  c.task = {.step = matmul.MakeStep(c.tensors), .ordering = {.must_settle = matmul.settles}};
  return c;
}

// Visits activation(x), and activation(x) * up with the factors in either order.
void ForEachGate(DType type, int64_t rows, int64_t columns, const Visit& visit) {
  using enum runtime::Opcode;
  using enum Activation;
  using Program = std::vector<Instruction>;
  for (const Activation activation : {kRelu, kGelu, kGeluTanh, kSilu, kSigmoid, kTanh}) {
    const Instruction activate = {kActivate, static_cast<uint8_t>(activation)};
    int form = 0;
    for (const Program& program :
         {Program{{kLoad, 0}, activate}, Program{{kLoad, 0}, activate, {kLoad, 1}, {kMultiply}},
          Program{{kLoad, 1}, {kLoad, 0}, activate, {kMultiply}}}) {
      Case c = {.name = Concat(activation, " form ", form, " ", type, " ", rows, "x", columns)};
      std::vector<View> inputs = {c.tensors.AddInput(type, {rows, columns}, {.scale = 4})};
      if (form > 0) inputs.push_back(c.tensors.AddInput(type, {rows, columns}));
      c.task = {.step = runtime::ElementwiseStep{inputs, program,
                                                 c.tensors.AddOutput(type, {rows, columns})},
                .ordering = {.must_settle = ++form == 2}};
      visit(c);
    }
  }
}

// Visits both norms, with and without a weight, a bias and the promise that those are stable.
void ForEachNorm(DType type, int64_t rows, int64_t columns, const Visit& visit) {
  for (const NormKind kind : {NormKind::kRms, NormKind::kLayer}) {
    for (int form = 0; form < 4; ++form) {
      Case c = {.name = Concat(NameOf(kind), " form ", form, " ", type, " ", rows, "x", columns)};
      const auto parameter = [&] {
        View view = c.tensors.AddInput(type, {columns});
        view.stable = form == 3;
        return view;
      };
      runtime::Norm norm = {.kind = kind, .epsilon = 0.03, .zero_centred = form == 2};
      if (form > 0) norm.weight = parameter();
      if (form > 1 && kind == NormKind::kLayer) norm.bias = parameter();
      c.task = {
          .step =
              runtime::NormStep{norm, c.tensors.AddInput(type, {rows, columns}, {.centre = 0.5}),
                                c.tensors.AddOutput(type, {rows, columns})},
          .ordering = {.must_settle = form == 2}};
      visit(c);
    }
  }
}

// (3 - (x + y) / z - y) / 5, with both orders of the operands, a broadcast and a misaligned input.
Case Arithmetic(DType type) {
  using enum runtime::Opcode;
  Case c = {.name = Concat("arithmetic ", type)};
  const runtime::Dims shape = {3, 5, 43};
  c.task.step =
      runtime::ElementwiseStep{.inputs = {c.tensors.AddInput(type, shape, {}, /*misaligned=*/true),
                                          c.tensors.AddInput(type, {3, 1, 43}).BroadcastTo(shape),
                                          c.tensors.AddInput(type, shape, {.centre = 2})},
                               .program = {{kConstant, 0, 5},
                                           {kLoad, 0},
                                           {kLoad, 1},
                                           {kAdd},
                                           {kLoad, 2},
                                           {kDivide},
                                           {kConstant, 0, 3},
                                           {kSubtract, 1},
                                           {kLoad, 1},
                                           {kSubtract},
                                           {kDivide, 1}},
                               .out = c.tensors.AddOutput(type, shape)};
  return c;
}

void ForEachRowsCase(const Visit& visit) {
  for (const DType type : {DType::kF16, DType::kBF16}) {
    for (const auto& [rows, columns] : {std::pair{1, 8}, {7, 776}, {3, 8192}}) {
      ForEachGate(type, rows, columns, visit);
      ForEachNorm(type, rows, columns, visit);
    }
  }
}

// Rows of 64 are whole runs, and those of 77 are neither that nor aligned.
void ForEachDequantize(DType type, const Visit& visit) {
  std::mt19937 random(0);
  for (int i = 0; i < 40; ++i) {
    QuantizedForm form = RandomForm(random);
    if (i % 5 == 0) form.zeros = QuantizedForm::Zeros::kFloats;
    if (i % 4 == 0) form.group = 5;
    Case c = {.name = Concat(form.Describe(), " to ", type)};
    const runtime::Dims shape = {2, 11, i % 3 == 0 ? 77 : 64};
    c.task.step = runtime::DequantizeStep{form.MakeWeight(type, shape, c.tensors),
                                          c.tensors.AddOutput(type, shape)};
    visit(c);
  }
}

void ForEachGeneralCase(const Visit& visit) {
  for (const DType type : {DType::kF16, DType::kBF16, DType::kF32, DType::kF64}) {
    visit(Arithmetic(type));
    ForEachDequantize(type, visit);
    for (const auto& [rows, columns] : {std::pair{1, 3}, {7, 776}, {3, 4099}}) {
      ForEachGate(type, rows, columns, visit);
      ForEachNorm(type, rows, columns, visit);
    }
  }
}

// The machine code of each kernel is in an ELF section named ".text.KERNEL".
std::set<std::string> KernelsIn(std::span<const unsigned char> image) {
  constexpr std::string_view kPrefix = ".text.";
  const std::string_view bytes(reinterpret_cast<const char*>(image.data()), image.size());
  std::set<std::string> names;
  for (size_t at = 0; (at = bytes.find(kPrefix, at)) != std::string_view::npos;) {
    at += kPrefix.size();
    names.emplace(bytes.substr(at, bytes.find('\0', at) - at));
  }
  return names;
}

// The `kinds_of` each tiling that the tuner may try on the card, for any of the problems.
Kinds KindsIn(const std::vector<MatmulCase>& cases, const DeviceInfo& card,
              Kinds (*kinds_of)(const MatmulCase&, const Tiling&)) {
  Kinds kinds;
  for (const MatmulCase& matmul : cases) {
    for (const Tiling& tiling : PlausibleTilings(ProblemOf(matmul), card)) {
      kinds.merge(kinds_of(matmul, tiling));
    }
  }
  return kinds;
}

void ExpectEveryKindOfTiling(const Kinds& reached, const DeviceInfo& card) {
  Kinds missed = KindsIn(Sweep(0), card, KindsOf);
  missed.merge(KindsIn(Sweep(1), card, FieldValuesOf));  // CasesFor has not seen this sweep.
  EXPECT_THAT(missed, testing::Not(IsEmpty()));
  std::erase_if(missed, [&](const std::string& kind) { return reached.contains(kind); });
  EXPECT_THAT(missed, IsEmpty()) << "no case reached these kinds of tiling on " << card.model;
}

class Variants : public testing::Test {
 protected:
  // Runs and checks every candidate that the provider has for the case, and those that a tuning
  // file would get by naming them. Returns their names.
  std::vector<std::string> RunCandidates(const runtime::Provider& provider, const Case& c,
                                         const std::vector<std::string>& wanted = {}) {
    const runtime::Backend backend = {.providers = {provider}};
    const runtime::Options options;
    runtime::Slots slots = c.slots();
    runtime::Resolver resolver(backend, state_, options, slots);
    runtime::Offer offer = resolver.Gather(c.task, runtime::Search::kAll);
    EXPECT_EQ(offer.passed_over, "") << c.name;
    for (const std::string& name : wanted) {
      offer.candidates.push_back(
          resolver.Gather(c.task, runtime::Search::kAll, name).candidates.at(0));
    }

    runner_.Upload(c.tensors, slots);
    std::vector<StepReference> references;
    std::vector<std::string> names;
    for (const auto& candidate : offer.candidates) {
      names.push_back(candidate->traits().name);
      if (CostOf(c.task.step).flops > static_cast<double>(most_flops_) ||
          candidates_++ % every_ != 0)
        continue;
      SCOPED_TRACE(c.name + ": " + names.back());
      if (is_sample_) std::cout << c.name << ": " << names.back() << '\n' << std::flush;
      while (kOnCard && references.size() < OutputsOf(c.task.step).size()) {
        references.emplace_back(c.task.step, c.tensors, references.size());
      }
      try {
        const std::vector<Bytes> outputs =
            runner_.Run({Implemented(c.task, candidate)}, c.task.step, c.tensors);
        for (size_t i = 0; i < references.size(); ++i) {
          EXPECT_EQ(references[i].FaultsOf(outputs[i]), "") << "output " << i;
        }
      } catch (const runtime::Error& error) {
        ADD_FAILURE() << error.what();  // Here, where the trace still names the candidate.
        throw;
      }
      ++runs_;
    }
    return names;
  }

  void RunOnHopper(const std::vector<MatmulCase>& cases) {
    std::mt19937 random(0);
    for (const MatmulCase& matmul : cases) {
      const Case c = CaseOf(matmul);
      const auto problem =
          kernels::hopper::ProblemOf(std::get<runtime::MatmulStep>(c.task.step), c.task.ordering);
      ASSERT_TRUE(problem) << c.name;
      std::vector<std::string> wanted;
      for (const auto& tiling : RandomTilings(*problem, card_, 8, random)) {
        wanted.push_back(Describe(tiling));
      }
      EXPECT_GT(RunCandidates(kernels::HopperProvider(), c, wanted).size(), wanted.size())
          << c.name;
    }
  }

  void ExpectEveryKernelLaunched(std::span<const unsigned char> image) {
    if (std::ranges::search(image, std::string_view("\177ELF")).empty()) {
      GTEST_SKIP() << "this build has only compressed PTX, whose kernels cannot be listed";
    }
    const std::set<std::string> names = KernelsIn(image);
    std::cout << runs_ << " runs launched " << runner_.launched().size() << " kernels on "
              << card_.model << '\n';
    if (is_sample_) return;
    for (const std::string& name : names) {
      EXPECT_TRUE(runner_.launched().contains(LoadFunction(device_, image, name.c_str())))
          << "no case launched " << name;
    }
    EXPECT_THAT(names, testing::Not(IsEmpty()));
  }

  runtime::Device& device_ = runtime::OpenDevice({kDLCUDA, 0});
  const runtime::RelaxedCaptureScope scope_{device_.whole()};
  const DeviceInfo& card_ = device_.Locate(nullptr).info();
  runtime::ThreadDeviceState state_{device_};
  StepRunner runner_{state_};
  // These thin the runs out for compute-sanitizer.
  const int64_t every_ = FromEnvironment("VARIANTS_EVERY", 1);
  const int64_t most_flops_ = FromEnvironment("VARIANTS_FLOPS", INT64_MAX);
  const bool is_sample_ = every_ > 1 || most_flops_ < INT64_MAX;
  int candidates_ = 0;
  int runs_ = 0;
};

TEST_F(Variants, EveryGeneralKernel) {
  ForEachGeneralCase([&](const Case& c) {
    EXPECT_EQ(RunCandidates(kernels::GeneralProvider(), c).size(), 1U) << c.name;
  });
  ExpectEveryKernelLaunched({byoblas_general_kernels, byoblas_general_kernels_size});
}

TEST_F(Variants, EveryRowsKernel) {
  ForEachRowsCase([&](const Case& c) {
    EXPECT_EQ(RunCandidates(kernels::RowsProvider(), c).size(), 1U) << c.name;
  });
  ExpectEveryKernelLaunched({byoblas_rows_kernels, byoblas_rows_kernels_size});
}

TEST_F(Variants, EverySmallBatchKernelAndKindOfTiling) {
  const runtime::Provider provider = kernels::SmallBatchProvider();
  if (card_.architecture < provider.abilities.least_architecture) {
    GTEST_SKIP() << provider.abilities.why_not_older;
  }
  Kinds reached;
  for (const MatmulCase& matmul : CasesFor(card_)) {
    std::vector<std::string> names;
    for (const Tiling& tiling : PlausibleTilings(ProblemOf(matmul), card_)) {
      names.push_back(Describe(tiling));
      reached.merge(KindsOf(matmul, tiling));
    }
    EXPECT_EQ(RunCandidates(provider, CaseOf(matmul)), names) << matmul.Describe();
  }
  ExpectEveryKindOfTiling(reached, card_);
  std::cout << reached.size() << " kinds of tiling\n";
  ExpectEveryKernelLaunched({byoblas_small_batch_kernels, byoblas_small_batch_kernels_size});
}

TEST_F(Variants, EveryHopperKernelWithLikelyAndUnlikelyTilings) {
  if (card_.architecture != 90) GTEST_SKIP() << "they need sm_90";
  RunOnHopper(HopperCases());
  ExpectEveryKernelLaunched({byoblas_hopper_kernels, byoblas_hopper_kernels_size});
}

TEST_F(Variants, EveryDecodingKernelWithLikelyAndUnlikelyTilings) {
  if (card_.architecture != 90) GTEST_SKIP() << "they need sm_90";
  RunOnHopper(HopperQuantizedCases());
  ExpectEveryKernelLaunched(
      {byoblas_hopper_decoding_kernels, byoblas_hopper_decoding_kernels_size});
}

TEST_F(Variants, EveryQuantizedKernel) {
  const runtime::Provider provider = kernels::QuantizedProvider();
  if (card_.architecture < provider.abilities.least_architecture) {
    GTEST_SKIP() << provider.abilities.why_not_older;
  }
  for (const MatmulCase& matmul : FewRowsQuantizedCases()) {
    EXPECT_THAT(RunCandidates(provider, CaseOf(matmul)), testing::Not(IsEmpty()))
        << matmul.Describe();
  }
  ExpectEveryKernelLaunched({byoblas_quantized_kernels, byoblas_quantized_kernels_size});
}

#ifndef ON_CARD

TEST(SmallBatchCases, ReachEveryKernelAndKindOfTilingOnOtherCards) {
  const auto in_image = KernelsIn({byoblas_small_batch_kernels, byoblas_small_batch_kernels_size});
  DeviceInfo h100_pcie = runtime::FindNamedCard("h100").info();
  h100_pcie.multiprocessors = 114;
  for (const DeviceInfo& card : {h100_pcie, runtime::FindNamedCard("a100").info()}) {
    const std::vector<MatmulCase> cases = CasesFor(card);
    ExpectEveryKindOfTiling(KindsIn(cases, card, KindsOf), card);
    const auto kernel_of = [](const MatmulCase& matmul, const Tiling& tiling) {
      return Kinds{KernelName(ProblemOf(matmul), tiling)};
    };
    EXPECT_EQ(KindsIn(cases, card, kernel_of), in_image) << card.model;
  }
}

Bytes RunOnCpu(const Case& c) {
  runtime::Device& cpu = runtime::OpenDevice({kDLCPU, 0});
  const runtime::RelaxedCaptureScope scope(cpu);
  runtime::ThreadDeviceState state(cpu);
  const runtime::Options options;
  runtime::Slots slots = c.slots();
  const std::vector<Task> tasks =
      runtime::Resolver(runtime::BackendOf({kDLCPU, 0}), state, options, slots).Resolve(c.task);
  StepRunner runner(state);
  runner.Upload(c.tensors, slots);
  return runner.Run(tasks, c.task.step, c.tensors).front();
}

TEST(StepReference, AgreesWithTheCpuBackEnd) {
  const auto check = [](const Case& c) {
    EXPECT_EQ(StepReference(c.task.step, c.tensors).FaultsOf(RunOnCpu(c)), "") << c.name;
  };
  ForEachRowsCase(check);
  ForEachGeneralCase(check);
  for (const MatmulCase& matmul : CasesFor(runtime::FindNamedCard("h100").info())) {
    if (matmul.n * matmul.k <= 1 << 20) check(CaseOf(matmul));
  }
  for (const auto& cases : {FewRowsQuantizedCases(), HopperQuantizedCases()}) {
    for (const MatmulCase& matmul : cases) {
      if (matmul.n * matmul.k <= 1 << 18) check(CaseOf(matmul));
    }
  }
}

TEST(StepReference, NoticesADroppedVectorAMissingWriteAndAStrayOne) {
  const Case c = CaseOf({.m = 2, .n = 16, .k = 8192, .bf16 = true});
  const StepReference reference(c.task.step, c.tensors);
  const Bytes right = RunOnCpu(c);
  EXPECT_EQ(reference.FaultsOf(right), "");

  Case shorter = c;
  auto& step = std::get<runtime::MatmulStep>(shorter.task.step);
  step.a = step.a.Slice(2, 0, 8184);
  step.products[0].b.data = step.products[0].b.data.Slice(1, 0, 8184);
  EXPECT_THAT(reference.FaultsOf(RunOnCpu(shorter)), HasSubstr("are wrong"));

  Bytes missing = right;
  std::fill_n(missing.begin() + RowOffset(c.out(), 1), 2, kPoison);
  EXPECT_THAT(reference.FaultsOf(missing), HasSubstr("1 of 32 are wrong; row 1, column 0"));

  Bytes stray = right;
  stray[RowOffset(c.out(), 1) - 1] = std::byte{0};
  EXPECT_THAT(reference.FaultsOf(stray), HasSubstr("wrote outside the output"));
}

#endif

}  // namespace
}  // namespace byoblas::test
