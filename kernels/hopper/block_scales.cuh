// The scales and zeros for a thread's two rows of quantised weights, straight from global memory.
#pragma once

#include <array>

#include "kernels/common/elements.cuh"
#include "kernels/common/global_memory.cuh"
#include "kernels/hopper/place.cuh"

namespace byoblas::kernels::hopper {

// The four lanes of a quad have the same rows. Each fetches for one of four runs in a row, a turn
// before they are needed, and shows the others with a shuffle.
inline constexpr int kTurnRuns = 4;

// Which two rows a thread decodes, counted within its warpgroup. Where the warpgroup has fewer, it
// takes others, whose sums nobody reads.
__device__ inline int RowOfThread(const Blocking& blocking, int which) {
  const int in_eight = threadIdx.x % kWarpSize / 4;
  const int row = threadIdx.x % kWarpgroupThreads / kWarpSize * 16 + which * 8 + in_eight;
  return row < blocking.warpgroup_n ? row : in_eight;
}

class BlockScales {
 public:
  // For one row, as stored. A load into the same register as another would wait for it, so each
  // size of scale has its own.
  struct Bits {
    uint32_t byte;
    uint32_t half;
    uint32_t word;
    uint32_t zero;

    __device__ float Scale(DType type) const {
      const float of_byte = static_cast<float>(runtime::Float8E8M0{static_cast<uint8_t>(byte)});
      const float of_others = __uint_as_float(half << 16 | word);
      return type == DType::kF16    ? Unpack<__half>(half).x
             : type == DType::kE8M0 ? of_byte
                                    : of_others;
    }
  };
  using Turn = std::array<Bits, 2>;

  __device__ BlockScales(const DecodingArguments& args, const Place& place, int warpgroup)
      : coding_(args.decoding.coding),
        run_(place.first_chunk * (kCodeChunkK / kRunK) + threadIdx.x % kTurnRuns) {
    const WarpgroupWeights own(args.common.blocking, place, warpgroup);
    tables_ = args.decoding.tables[own.index];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = min(own.first_n + RowOfThread(args.common.blocking, i),
                          args.common.weights[own.index].rows - 1);
      rows_[i] = (row >> coding_.row_shift) * coding_.pitch +
                 (args.common.blocking.spread ? 0 : place.layer * coding_.batch_stride);
    }
  }

  // Asks L2 for all that the block will need, which is safe while they may still be written.
  __device__ void Prefetch(int chunks) const {
    constexpr int kApart = 16;  // Scales that surely lie within one piece that memory delivers.
    const int last = Group(run_ + chunks * (kCodeChunkK / kRunK));
#pragma unroll 1
    for (int group = Group(run_) + threadIdx.x % kTurnRuns * kApart; group <= last;
         group += kTurnRuns * kApart) {
#pragma unroll
      for (const int row : rows_) {
        PrefetchToL2(tables_.scales + (row + group) * coding_.scale_bytes);
        if (coding_.has_zeros) PrefetchToL2(tables_.zeros + row + group);
      }
    }
  }

  // Starts to load the next turn's. Only after griddepcontrol.wait. Past the end of k the input is
  // 0, and the last scale serves.
  template <bool kSixteenBits, bool kMayHaveZeros>
  __device__ Turn Request() {
    const int bytes = kSixteenBits ? kElementBytes : coding_.scale_bytes;
    Turn bits;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint32_t index = rows_[i] + Group(run_);
      const std::byte* scale = tables_.scales + index * bytes;
      bits[i] = {.byte = kSixteenBits ? 0 : LoadByte(scale, bytes == 1),
                 .half = LoadElement(scale, bytes == 2),
                 .word = kSixteenBits ? 0 : LoadWords<1>(scale, bytes == 4).of[0],
                 .zero = kMayHaveZeros ? LoadByte(tables_.zeros + index, coding_.has_zeros) : 0};
    }
    run_ += kTurnRuns;
    return bits;
  }

 private:
  __device__ int Group(int run) const { return min(run, coding_.last_run) >> coding_.run_shift; }

  const Coding& coding_;
  Tables tables_;
  int rows_[2];  // The index of each one's first scale.
  int run_;
};

}  // namespace byoblas::kernels::hopper
