// With few rows, a product takes as long as reading its weights. So these read them once and as
// they are stored, where OpenBLAS would need them widened to f32, and would then pack them.
#include <algorithm>
#include <array>
#include <optional>

#include "contrib/cpu/decoder.h"
#include "contrib/cpu/openblas.h"
#include "contrib/cpu/providers.h"

namespace byoblas::cpu {
namespace {

using runtime::Call;
using runtime::DType;
using runtime::MatmulStep;
using runtime::Offer;
using runtime::Request;
using runtime::Weight;

// OpenBLAS multiplies faster, and makes up for a slow start sooner the less it has to convert.
// With [k, n] weights, our sums stay in memory and not in registers.
int64_t MostRows(const Weight& b) {
  if (b.quantization) return 64;
  return int64_t{IsHalf(b.type()) ? 16 : 8} * (b.data.strides[1] == 1 ? 2 : 1);
}

// The input and the sums wait in the workspace, as f32.
constexpr int64_t kMaxWorkspaceFloats = 1 << 24;

int64_t PitchOf(int64_t floats) { return runtime::RoundUp(floats, 16); }
int64_t WorkspaceFloats(const MatmulStep& step) {
  return step.m() * (PitchOf(step.k()) + PitchOf(step.products.front().n()));
}

// Calls `visit` with each part of the panel that has kWeightRows of n and `depth` of k, and with
// where its weights begin.
template <typename Visitor>
void ForEachTile(const Panel& panel, Position origin, int64_t depth, const Visitor& visit) {
  Panel tile = panel;
  for (int64_t row = 0; row < panel.n; row += kWeightRows) {
    tile.sums = panel.sums + row;
    tile.n = std::min<int64_t>(kWeightRows, panel.n - row);
    for (int64_t at = 0; at < panel.k; at += depth) {
      tile.x = panel.x + at;
      tile.k = std::min(depth, panel.k - at);
      visit(tile, {origin.batch, origin.row + row, at});
    }
  }
}

class FewRows final : public runtime::Implementation {
 public:
  explicit FewRows(const MatmulStep& step)
      : Implementation(
            {.name = "cpu few rows", .workspace_bytes = WorkspaceFloats(step) * sizeof(float)}),
        a_(step.a),
        b_(step.products.front().b),
        out_(step.products.front().out),
        k_major_(b_.quantization || b_.data.strides[1] == 1 || step.k() == 1) {
    if (b_.quantization) decoder_.emplace(b_.Transposed());
  }

  void Enqueue(const Call& call) const override {
    const int64_t m = a_.shape[1];
    const int64_t k = a_.shape[2];
    const int64_t n = out_.shape[2];
    auto* x = reinterpret_cast<float*>(call.workspace);
    const Panel whole = {.type = a_.type,
                         .weight_pitch = b_.data.strides[k_major_ ? 2 : 1],
                         .x = x,
                         .x_pitch = PitchOf(k),
                         .sums = x + m * PitchOf(k),
                         .sum_pitch = PitchOf(n),
                         .m = m,
                         .k = k};
    // Pieces of a row of [k, n] weights must be long for memory to deliver them at its full rate.
    const int64_t columns = k_major_ ? 64 : m > 4 ? 512 : 1024;
    for (int64_t batch = 0; batch < a_.shape[0]; ++batch) {
      for (int64_t i = 0; i < m; ++i)
        Load(RunAt(call, a_, {batch, i, 0}, k), x + i * whole.x_pitch);
      const BlasTurn turn(static_cast<double>(m * n) * static_cast<double>(k));
      turn.Share((n + columns - 1) / columns, [&](int64_t piece) {
        Panel panel = whole;
        panel.sums += piece * columns;
        panel.n = std::min(columns, n - piece * columns);
        Multiply(call, panel, batch, piece * columns);
      });
    }
  }

 private:
  // Writes the panel's columns of the output, which begin at `column`.
  void Multiply(const Call& call, Panel panel, int64_t batch, int64_t column) const {
    for (int64_t i = 0; i < panel.m; ++i) std::fill_n(panel.sums + i * panel.sum_pitch, panel.n, 0);
    if (decoder_ && decoder_->has_whole_steps()) {
      MultiplyCodes(call, *decoder_, panel, {batch, column, 0});
    } else if (decoder_) {
      DecodeAndMultiply(call, *decoder_, panel, {batch, column, 0});
    } else {
      panel.weights = RunAt(call, b_.data, {batch, 0, column}, 0).first;
      (k_major_ ? kernels_.multiply_nk : kernels_.multiply_kn)(panel);
    }
    for (int64_t i = 0; i < panel.m; ++i) {
      Store(panel.sums + i * panel.sum_pitch, RunAt(call, out_, {batch, i, column}, panel.n));
    }
  }

  // The values exist only in registers. `origin` is that of the panel's weights, as [n, k].
  void MultiplyCodes(const Call& call, const Decoder<float>& decoder, const Panel& panel,
                     Position origin) const {
    constexpr int64_t kMostBlocks = 128;
    std::array<std::array<Affine<float>, kMostBlocks>, kWeightRows> affines;
    ForEachTile(panel, origin, kMostBlocks * kCodeStep, [&](const Panel& tile, Position at) {
      CodeRuns runs = {};
      for (int64_t row = 0; row < kWeightRows; ++row, ++at.row) {
        runs[row] = row < tile.n ? decoder.CodesAt(call, at, tile.k, affines[row].data()) : runs[0];
      }
      kernels_.multiply_codes(tile, runs);
    });
  }

  // The values pass through a tile that stays in the first cache.
  void DecodeAndMultiply(const Call& call, const Decoder<float>& decoder, Panel panel,
                         Position origin) const {
    constexpr int64_t kDepth = Decoder<float>::kMostValues;
    alignas(64) std::array<std::array<float, kDepth>, kWeightRows> values;
    panel.type = DType::kF32;
    panel.weights = reinterpret_cast<const std::byte*>(values.data());
    panel.weight_pitch = kDepth;
    ForEachTile(panel, origin, kDepth, [&](const Panel& tile, Position at) {
      for (int64_t row = 0; row < tile.n; ++row, ++at.row) {
        decoder.Decode(call, at, std::span(values[row]).first(tile.k));
      }
      kernels_.multiply_nk(tile);
    });
  }

  runtime::View a_;
  Weight b_;
  runtime::View out_;
  bool k_major_;
  std::optional<Decoder<float>> decoder_;
  const VectorKernels& kernels_ = SupportedKernels().front();
};

bool Takes(const Request& request) {
  const auto& step = std::get<MatmulStep>(request.step);
  const Weight& b = step.products.front().b;
  const bool is_readable =
      b.quantization ? !b.quantization->wide() : b.data.strides[1] == 1 || b.data.strides[2] == 1;
  return request.options.kernels && is_readable && step.m() <= MostRows(b) &&
         WorkspaceFloats(step) <= kMaxWorkspaceFloats;
}

Offer OfferKernel(const Request& request) {
  if (!Takes(request)) return {};
  const auto& step = std::get<MatmulStep>(request.step);
  if (!FeaturesOf(step.products.front().epilogue).empty()) {
    return Offer::Decline(runtime::Remedy::kSplitEpilogue, "the CPU's kernels have no epilogues");
  }
  return {{std::make_shared<FewRows>(step)}};
}

// Any estimate puts its advice before that of OpenBLAS.
std::optional<runtime::Estimate> EstimateKernel(const Request& request) {
  return Takes(request) ? std::optional(runtime::Estimate()) : std::nullopt;
}

}  // namespace

runtime::Provider FewRowsProvider() {
  return {.abilities = {.steps = {runtime::StepKind::kMatmul},
                        .features = runtime::kGemmFeatures |
                                    runtime::Features{runtime::Feature::kQuantization},
                        .factor_types = {DType::kF16, DType::kBF16, DType::kF32}},
          .offer = OfferKernel,
          .estimate = EstimateKernel};
}

}  // namespace byoblas::cpu
