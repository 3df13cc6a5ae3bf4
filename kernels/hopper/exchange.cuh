// How the blocks of a cluster that split k bring their sums together, through distributed shared
// memory.
#pragma once

#include "kernels/common/cluster.cuh"
#include "kernels/common/elements.cuh"
#include "kernels/common/mbarrier.cuh"
#include "kernels/common/registers.cuh"
#include "kernels/hopper/place.cuh"

namespace byoblas::kernels::hopper {

// Each block owns a run of the rows, and the others send it their sums of those. Its inbox is laid
// out as its own sums are, with one run of rows for each sender in the order of their ranks. A
// thread takes kRows rows at a time. With kOnePass that is all of its rows, and their addresses are
// kept ready.
template <int kRows, bool kOnePass>
class Exchange {
 public:
  __device__ Exchange(const Arguments& args, const Place& place, Shared memory)
      : args_(args),
        k_rank_(place.k_rank),
        all_rows_(min(args.blocking.block_m, args.m - place.first_m)),
        memory_(KeepInRegister(memory)) {
    if (kOnePass && args.blocking.split > 1) {
      first_pass_ = PassAt(RowOfThread());
      first_pass_.from = KeepInRegister(first_pass_.from);
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        first_pass_.to[i] = KeepInRegister(first_pass_.to[i]);
        first_pass_.barrier[i] = KeepInRegister(first_pass_.barrier[i]);
      }
    }
  }

  // The rows that this block owns, counted from its first. Without split-K, it owns them all.
  __device__ int first_row() const { return k_rank_ * args_.owned_rows.value; }
  __device__ int rows() const {
    return min(max(all_rows_ - first_row(), 0), args_.owned_rows.value);
  }

  // After MeetAtStart.
  __device__ void Open() const {
    const Blocking& blocking = args_.blocking;
    const int row_bytes = blocking.warpgroups * blocking.warpgroup_n * sizeof(float);
    if (threadIdx.x == 0) ArriveAndExpect(barrier(), (blocking.split - 1) * rows() * row_bytes);
    __syncwarp();
  }

  // Once the block's sums are in its shared memory.
  __device__ void SendAndReceive() const {
    AwaitCluster();
    if constexpr (kOnePass) {
      SendPass(first_pass_);
    } else {
#pragma unroll 1
      for (int row = RowOfThread(); row < all_rows_; row += kRows * args_.rows_at_once) {
        SendPass(PassAt(row));
      }
    }
    AwaitInbox(barrier());
  }

  // Adds what was sent for the quads of the block's own sums from `quad` on, `apart` bytes from
  // each other, for which `has(i)`.
  __device__ void AddReceived(Shared quad, int apart, auto has, float4 (&totals)[kRows]) const {
    constexpr int kAtOnce = 4 / kRows;
    Shared from = quad + args_.inbox_offset - kRingOffset - first_row() * args_.sum_pitch;
    int senders = args_.blocking.split - 1;
#pragma unroll 1
    do {
#pragma unroll
      for (int sender = 0; sender < kAtOnce; ++sender, from += SenderBytes()) {
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          if (has(i) && (sender == 0 || sender < senders)) {
            totals[i] = totals[i] + At<float4>(from + i * apart);
          }
        }
      }
      senders -= kAtOnce;
    } while (senders > 0);
  }

 private:
  static constexpr Shared kStays = 0;

  // The addresses for one quad of each of kRows rows.
  struct Pass {
    Shared from;  // Of the first.
    Shared to[kRows];
    Shared barrier[kRows];  // Or kStays, for a row that is not sent.
  };

  __device__ Shared barrier() const { return memory_ + kInboxBarrierOffset; }
  __device__ int SenderBytes() const { return args_.owned_rows.value * args_.sum_pitch; }

  // Threads that are left over after the last whole row have none.
  __device__ int RowOfThread() const {
    const int row = args_.quads.Quotient(threadIdx.x);
    return row < args_.rows_at_once ? row : all_rows_;
  }

  __device__ Pass PassAt(int first) const {
    const int column = args_.quads.Remainder(threadIdx.x) * sizeof(float4);
    Pass pass = {.from = memory_ + kRingOffset + first * args_.sum_pitch + column};
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int row = first + i * args_.rows_at_once;
      const int owner = row < all_rows_ ? args_.owned_rows.Quotient(row) : k_rank_;
      const int sender = k_rank_ - (k_rank_ > owner);
      const int inbox_row = row + (sender - owner) * args_.owned_rows.value;
      pass.to[i] =
          InBlock(owner, memory_ + args_.inbox_offset + inbox_row * args_.sum_pitch + column);
      pass.barrier[i] = owner != k_rank_ ? InBlock(owner, barrier()) : kStays;
    }
    return pass;
  }

  __device__ void SendPass(const Pass& pass) const {
    const auto send = [&](int offset) {
      uint4 quads[kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        quads[i] = LoadSharedIf(pass.barrier[i] != kStays,
                                pass.from + offset + i * args_.rows_at_once * args_.sum_pitch);
      }
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (pass.barrier[i] == kStays) continue;
        Send(pass.barrier[i], pass.to[i] + offset, __builtin_bit_cast(float4, quads[i]));
      }
    };
    send(0);
    if (args_.blocking.gated) send(args_.blocking.block_n * sizeof(float));
  }

  const Arguments& args_;
  int k_rank_;
  int all_rows_;
  Shared memory_;
  Pass first_pass_;
};

}  // namespace byoblas::kernels::hopper
