#include "kernels/hopper/matmul.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/common/coding_of.h"
#include "kernels/common/epilogue_of.h"

extern "C" const unsigned char byoblas_hopper_kernels[], byoblas_hopper_decoding_kernels[];
extern "C" const size_t byoblas_hopper_kernels_size, byoblas_hopper_decoding_kernels_size;

namespace byoblas::kernels::hopper {
namespace {

using runtime::BoxedTensor;
using runtime::Call;
using runtime::DType;
using runtime::KernelLaunch;
using runtime::MatmulStep;
using runtime::View;

Factor FactorOf(const View& stored) {
  return {MatrixOf(stored), static_cast<int>(stored.shape[1]), static_cast<int>(stored.shape[2])};
}

KernelFamily DecodingKernels() {
  KernelFamily family = Kernels();
  family.image = {byoblas_hopper_decoding_kernels, byoblas_hopper_decoding_kernels_size};
  return family;
}

uint32_t Unsigned(int64_t value) { return static_cast<uint32_t>(value); }

// One factor, and where TMA finds it.
struct Source {
  View stored;
  Factor factor;                       // Its copy, if it has one.
  std::optional<int64_t> copy_offset;  // In the workspace.
  BoxedTensor boxes;
};

// Rows of a copy start on lines of the cache, as its boxes then do.
Source SourceOf(const View& stored, bool copied, int box_rows, int64_t& workspace_bytes) {
  Source source = {.stored = stored, .factor = FactorOf(stored)};
  Matrix& matrix = source.factor.matrix;
  const int64_t batch = stored.Unbroadcast().shape[0];
  if (copied) {
    matrix.pitch = runtime::RoundUp(stored.shape[2] * kElementBytes, kLineBytes);
    matrix.batch_stride = batch > 1 ? stored.shape[1] * matrix.pitch : 0;
    source.copy_offset = workspace_bytes;
    workspace_bytes += batch * stored.shape[1] * matrix.pitch;
  }
  // An axis that is never stepped along needs a stride all the same.
  const auto stride = [](int64_t bytes) -> uint64_t { return bytes == 0 ? kLineBytes : bytes; };
  source.boxes = {.sizes = {Unsigned(stored.shape[2]), Unsigned(stored.shape[1]), Unsigned(batch)},
                  .strides = {stride(matrix.pitch), stride(matrix.batch_stride)},
                  .box_rows = Unsigned(box_rows)};
  return source;
}

// The workspace holds the sums of a spread launch, and then the copies of the factors.
struct Layout {
  Layout(const MatmulStep& step, const Problem& problem, const Tiling& tiling) {
    const int64_t pitch = runtime::RoundUp(problem.n[0] * int64_t{sizeof(float)}, kLineBytes);
    parts = {.batch_stride = problem.m * pitch, .pitch = pitch};
    if (tiling.spread > 1) workspace_bytes = tiling.spread * parts.batch_stride;
    sources.push_back(SourceOf(step.a, problem.copies_input, tiling.block_m, workspace_bytes));
    const int box_rows =
        problem.k_major ? tiling.block_n / (problem.gated ? 2 : 1) : tiling.depth * kSlabK;
    for (const View& weights : StoredWeightsOf(step, problem.k_major)) {
      sources.push_back(SourceOf(weights, problem.copies_weights, box_rows, workspace_bytes));
    }
  }

  Matrix parts;
  std::vector<Source> sources;  // The input, and then the weights.
  int64_t workspace_bytes = 0;
};

class MatmulKernel final : public runtime::Implementation {
 public:
  MatmulKernel(const runtime::Request& request, const Problem& problem, const Tiling& tiling,
               Layout layout)
      : Implementation({.name = Describe(tiling),
                        .workspace_bytes = static_cast<size_t>(layout.workspace_bytes),
                        .reads_early = problem.reads_early,
                        .settles = request.ordering.must_settle}),
        step_(std::get<MatmulStep>(request.step)),
        sources_(std::move(layout.sources)),
        args_(ArgumentsOf(problem, tiling)) {
    args_.input_feed.batch_step = sources_[0].boxes.sizes[2] > 1 ? 1 : 0;
    args_.weight_feed.batch_step = sources_[1].boxes.sizes[2] > 1 ? 1 : 0;
    for (size_t i = 1; i < sources_.size(); ++i) args_.weights.at(i - 1) = sources_[i].factor;
    std::ranges::transform(step_.products, args_.epilogues.begin(), EpilogueOf);

    runtime::Device& device = request.handles.device();
    const Shape shape(problem, tiling);
    if (const std::optional<Coding> coding = CodingOf(step_)) {
      decoding_ = {*coding, problem.loop};
    }
    launch_ = {.function = (decoding_ ? DecodingKernels() : Kernels())
                               .Load(device, KernelName(problem, tiling, is_bf16())),
               .grid = {Unsigned(shape.grid[0]), Unsigned(shape.grid[1]), Unsigned(shape.grid[2])},
               .block = {Unsigned(shape.threads), 1, 1},
               .shared_bytes = Unsigned(shape.shared_bytes),
               .cluster = {1, 1, Unsigned(tiling.split)},
               .pdl = true};
    if (problem.copies_input || problem.copies_weights) PrepareAligning(device);
    if (tiling.spread > 1) PrepareSumming(device, layout.parts, tiling.spread);
  }

  void Enqueue(const Call& call) const override {
    if (aligning_) EnqueueAligning(call);
    Arguments args = args_;
    for (size_t i = 0; i < sources_.size(); ++i) {
      const Source& source = sources_[i];
      std::byte* data =
          source.copy_offset ? call.workspace + *source.copy_offset : call.Address(source.stored);
      call.handles.device().Encode(source.boxes, data,
                                   i == 0 ? args.input_map : args.weight_maps[i - 1]);
      if (i > 0) args.weights[i - 1].matrix.data = data;
    }
    if (!summing_) {
      for (size_t i = 0; i < step_.products.size(); ++i) {
        FillAddresses(call, step_.products[i], args.epilogues[i]);
      }
      return Multiply(call, args);
    }
    SummingArguments summing = summing_->args;
    args.epilogues[0].out.data = summing.sums.data = call.workspace;
    FillAddresses(call, step_.products[0], summing.epilogue);
    Multiply(call, args);
    call.Launch(summing_->launch, summing);
  }

 private:
  // A kernel that goes before or after the product's.
  template <typename Args>
  struct Extra {
    KernelLaunch launch;
    Args args;
  };

  [[nodiscard]] bool is_bf16() const { return step_.a.type == DType::kBF16; }

  void Multiply(const Call& call, const Arguments& args) const {
    if (!decoding_) return call.Launch(launch_, args);
    DecodingArguments all = {args, *decoding_};
    for (size_t i = 0; i < weights_.size(); ++i)
      all.decoding.tables[i] = TablesOf(call, *weights_[i]);
    call.Launch(launch_, all);
  }

  void PrepareAligning(runtime::Device& device) {
    auto& [launch, args] = aligning_.emplace();
    launch = {.function = Kernels().Load(device, "byoblas_hopper_align"),
              .grid = {1, 0, 1},
              .block = {kAligningThreads, 1, 1},
              .pdl = true};
    for (const Source& source : sources_) {
      if (!source.copy_offset) continue;
      const int segments = CeilDiv(source.factor.columns, kSegmentElements);
      const int all_segments =
          segments * source.factor.rows * static_cast<int>(source.boxes.sizes[2]);
      args.copies.at(launch.grid[1]++) = {FactorOf(source.stored), source.factor.matrix,
                                          Unsigned(segments), Unsigned(all_segments)};
      launch.grid[0] =
          std::max(launch.grid[0], Unsigned(CeilDiv(all_segments, kAligningThreads / kWarpSize)));
    }
  }

  void EnqueueAligning(const Call& call) const {
    AligningArguments args = aligning_->args;
    auto* copy = args.copies.begin();
    for (const Source& source : sources_) {
      if (!source.copy_offset) continue;
      copy->from.matrix.data = call.Address(source.stored);
      copy++->to.data = call.workspace + *source.copy_offset;
    }
    call.Launch(aligning_->launch, args);
  }

  // The product's kernel then writes bare sums, and leaves the epilogue to this one.
  void PrepareSumming(runtime::Device& device, Matrix sums, int parts) {
    Epilogue& epilogue = args_.epilogues[0];
    const int quads = CeilDiv(epilogue.n, kQuad);
    const char* kernel = is_bf16() ? "byoblas_hopper_bf16_sum" : "byoblas_hopper_f16_sum";
    summing_ = {
        {.function = Kernels().Load(device, kernel),
         .grid = {Unsigned(CeilDiv(args_.m * quads, kSummingThreads / kSummingLanes)), 1, 1},
         .block = {kSummingThreads, 1, 1},
         .pdl = true},
        {sums, parts, args_.m, quads, epilogue}};
    epilogue = {.n = quads * kQuad, .whole_quads = true, .f32_out = true, .out = sums};
  }

  MatmulStep step_;
  std::vector<const runtime::Weight*> weights_ = WeightsOf(step_);
  std::vector<Source> sources_;
  Arguments args_;
  std::optional<Decoding> decoding_;
  KernelLaunch launch_;
  std::optional<Extra<AligningArguments>> aligning_;
  std::optional<Extra<SummingArguments>> summing_;
};

}  // namespace

KernelFamily Kernels() {
  return {.name = "Hopper",
          .image = {byoblas_hopper_kernels, byoblas_hopper_kernels_size},
          .least_architecture = 90};
}

std::shared_ptr<const runtime::Implementation> Implement(const runtime::Request& request,
                                                         const Problem& problem,
                                                         const Tiling& tiling) {
  return std::make_shared<MatmulKernel>(
      request, problem, tiling, Layout(std::get<MatmulStep>(request.step), problem, tiling));
}

}  // namespace byoblas::kernels::hopper
