// What a warpgroup does with quantised weights: it decodes a run while the tensor cores multiply
// the one before.
#pragma once

#include "kernels/common/wgmma.cuh"
#include "kernels/hopper/decoder.cuh"
#include "kernels/hopper/ring.cuh"

namespace byoblas::kernels::hopper {

template <typename T, Form kForm, int kGroups>
__device__ __forceinline__ void DecodeAndMultiply(const DecodingArguments& all, Shared memory,
                                                  int warpgroup, int chunks, BlockScales& scales,
                                                  float4 (&sums)[kGroups]) {
  using Turn = Decoder<T, kForm>;
  constexpr int kSlabRuns = kSlabK / kRunK;
  constexpr int kTurnBytes = kTurnRuns * Turn::kRunBytes;
  constexpr int kStepBytes = kRunK / 2 * kElementBytes;
  static_assert(kCodeChunkK == 2 * kTurnRuns * kRunK);
  const Arguments& args = all.common;
  const auto line_of = [&](int which) {
    const int row = RowOfThread(args.blocking, which);
    return args.weight_layout.offsets[warpgroup] + row * kLineBytes + row % kSwizzleLines * 16;
  };
  const int lines[] = {line_of(0), line_of(1)};
  Reader codes(memory, args.weight_feed);
  Reader input(memory, args.input_feed);
  Shared held = Reader::kNothing;

  BlockScales::Turn next = Turn::Request(scales);
#pragma unroll 1
  for (int turn = 0; turn < 2 * chunks; ++turn) {
    const Turn decoder(all.decoding.coding, next);
    next = Turn::Request(scales);
    // A chunk's second turn has the rest of the line, or a line of its own.
    const bool is_second = turn % 2 != 0;
    if (!is_second) codes.AwaitFull();
    const Shared box = codes.stage().data() +
                       (is_second && kTurnBytes == kLineBytes ? args.weight_layout.slab_bytes : 0);
    const int first_byte = is_second ? kTurnBytes % kLineBytes : 0;
#pragma unroll
    for (int run = 0; run < kTurnRuns; ++run) {
      const int byte = first_byte + run * Turn::kRunBytes;
      const uint4 words[] = {Turn::Read(box + (lines[0] ^ byte)),
                             Turn::Read(box + (lines[1] ^ byte))};
      // That frees the registers of the run before last, and every other time a stage.
      AwaitWgmmas<1>();
      if (run % kSlabRuns == 1) Reader::Release(held);
      const uint4 low = decoder.Decode(0, run, words[0]);
      const uint4 high = decoder.Decode(1, run, words[1]);
      if (run % kSlabRuns == 0) input.AwaitFull();
      const uint32_t x =
          DescriptorOf(input.stage().data()) + run % kSlabRuns * 2 * kStepBytes / kDescriptorUnit;
      BeginWgmmas();
      Wgmma<T>(sums, {low.x, high.x, low.y, high.y}, x);
      Wgmma<T>(sums, {low.z, high.z, low.w, high.w}, x + kStepBytes / kDescriptorUnit);
      CommitWgmmas();
      if (run % kSlabRuns == 1) held = input.Advance();
    }
    if (is_second) {
      __syncwarp();
      Reader::Release(codes.Advance());
    }
  }
  AwaitWgmmas<0>();
  PinSums(sums);
  constexpr float kGrowth = Turn::kGrowth;
#pragma unroll
  for (float4& sum : sums) sum = sum * float4{kGrowth, kGrowth, kGrowth, kGrowth};
}

template <typename T, int kGroups>
__device__ __forceinline__ void MultiplyCodes(const DecodingArguments& args, Shared memory,
                                              int warpgroup, int chunks, BlockScales& scales,
                                              float4 (&sums)[kGroups]) {
#pragma unroll
  for (float4& sum : sums) sum = {0, 0, 0, 0};
  PinSums(sums);
  using enum Codes;
  static_assert(CountEnumerators<Loop>() == 9, "a new Loop needs a case here");
  // A lambda might not be inlined, and ptxas would then wait for each wgmma.
#define BYOBLAS_CASE(loop, ...) \
  case Loop::loop:              \
    return DecodeAndMultiply<T, Form{__VA_ARGS__}>(args, memory, warpgroup, chunks, scales, sums)
  switch (args.decoding.loop) {
    BYOBLAS_CASE(kCoarsePairs4, kInteger4, /*in_pairs=*/true, /*coarse=*/true);
    BYOBLAS_CASE(kCoarsePairs8, kInteger8, /*in_pairs=*/true, /*coarse=*/true);
    BYOBLAS_CASE(kCoarseE4M3, kE4M3, /*in_pairs=*/false, /*coarse=*/true);
    BYOBLAS_CASE(kPairs4, kInteger4, /*in_pairs=*/true);
    BYOBLAS_CASE(kInteger4, kInteger4);
    BYOBLAS_CASE(kInteger8, kInteger8);
    BYOBLAS_CASE(kE2M1, kE2M1);
    BYOBLAS_CASE(kE4M3, kE4M3);
    BYOBLAS_CASE(kE5M2, kE5M2);
  }
#undef BYOBLAS_CASE
}

}  // namespace byoblas::kernels::hopper
