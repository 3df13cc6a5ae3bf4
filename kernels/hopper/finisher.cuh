// Puts a block's sums through the epilogue. They pass through shared memory, where the ring was,
// since a thread has sums that are neighbours along m, and must store neighbours along n.
#pragma once

#include "kernels/common/quad_epilogue.cuh"
#include "kernels/common/registers.cuh"
#include "kernels/common/shared_memory.cuh"
#include "kernels/hopper/exchange.cuh"
#include "kernels/hopper/place.cuh"

namespace byoblas::kernels::hopper {

// A thread keeps to one quad of columns, and takes a few rows at a time.
template <typename T, int kGroups>
class Finisher {
 public:
  // After MeetAtStart.
  __device__ Finisher(const Arguments& args, const Place& place, Shared memory)
      : Finisher(args, place, memory, Peers(args, place, memory)) {}

  // Only after griddepcontrol.wait.
  __device__ void Load() { epilogue_.Load(); }

  __device__ __forceinline__ void Run(const float4 (&sums)[kGroups]) {
    MeetWarpgroups(args_.blocking);
    Store(sums);
    MeetWarpgroups(args_.blocking);
    if (args_.blocking.split > 1) exchange_.SendAndReceive();
#pragma unroll 1
    do {
      float4 values[kRows];
      Read(quad_, values);
      epilogue_.Finish(
          values, [&](auto& up) { Read(quad_ + args_.blocking.block_n * int{sizeof(float)}, up); });
      quad_ += kRows * quads_apart_;
    } while (epilogue_.Has(0));
  }

 private:
  static constexpr int kRows = kGroups == 1 ? 1 : kGroups == 2 ? 2 : 4;
  using Peers = Exchange<kRows, kGroups == kRows>;

  __device__ Finisher(const Arguments& args, const Place& place, Shared memory,
                      const Peers& exchange)
      : Finisher(args, place, memory + kRingOffset, exchange,
                 QuadsOfThread(args, place, exchange)) {}

  __device__ Finisher(const Arguments& args, const Place& place, Shared sums, const Peers& exchange,
                      Quads quads)
      : args_(args),
        exchange_(exchange),
        quad_(KeepInRegister(sums + (quads.first_row - place.first_m) * args.sum_pitch +
                             (quads.column - place.first_n) * int{sizeof(float)})),
        quads_apart_(quads.rows_apart * args.sum_pitch),
        epilogue_(args.epilogues[place.product], args.blocking.gated, quads) {
    const int lane = threadIdx.x % kWarpSize;
    const int warpgroup = threadIdx.x / kWarpgroupThreads;
    const int n = threadIdx.x % kWarpgroupThreads / kWarpSize * 16 + lane / 4;
    columns_left_ = KeepInRegister(args.blocking.warpgroup_n - n);
    own_ = KeepInRegister(sums + lane % 4 * 2 * args.sum_pitch +
                          (warpgroup * args.blocking.warpgroup_n + n) * int{sizeof(float)});
    if (args.blocking.split > 1) exchange.Open();
  }

  __device__ static Quads QuadsOfThread(const Arguments& args, const Place& place,
                                        const Peers& exchange) {
    const int row = args.quads.Quotient(threadIdx.x);
    const int column = place.first_n + args.quads.Remainder(threadIdx.x) * kQuad;
    const int first = place.first_m + exchange.first_row();
    const bool works = row < args.rows_at_once && column < args.epilogues[place.product].n;
    return {.batch = place.layer,
            .column = column,
            .first_row = first + row,
            .rows_apart = args.rows_at_once,
            .rows_left = works ? exchange.rows() - row : 0};
  }

  __device__ void Store(const float4 (&sums)[kGroups]) const {
    Shared to = own_;
#pragma unroll
    for (int i = 0; i < kGroups; ++i, to += kGroupRows * args_.sum_pitch) {
      float* even = &At<float>(to);
      float* odd = &At<float>(to + args_.sum_pitch);
      if (columns_left_ > 0) even[0] = sums[i].x, odd[0] = sums[i].y;
      if (columns_left_ > 8) even[8] = sums[i].z, odd[8] = sums[i].w;
    }
  }

  __device__ void Read(Shared quad, float4 (&values)[kRows]) const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      values[i] =
          __builtin_bit_cast(float4, LoadSharedIf(epilogue_.Has(i), quad + i * quads_apart_));
    }
    if (args_.blocking.split == 1) return;
    exchange_.AddReceived(quad, quads_apart_, [&](int i) { return epilogue_.Has(i); }, values);
  }

  const Arguments& args_;
  Peers exchange_;
  Shared quad_;  // In the thread's next row.
  int quads_apart_;
  QuadEpilogue<T, kRows> epilogue_;
  int columns_left_;  // In the warpgroup, from the first of which the thread has sums.
  Shared own_;
};

}  // namespace byoblas::kernels::hopper
