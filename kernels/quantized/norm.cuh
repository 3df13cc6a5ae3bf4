// Normalises the input where it lies in shared memory. Every block does so for itself, which for so
// few elements is sooner done than a kernel of its own is waited for.
#pragma once

#include "kernels/common/cp_async.cuh"
#include "kernels/common/elements.cuh"
#include "kernels/common/global_memory.cuh"
#include "kernels/common/norm_overflow.cuh"
#include "kernels/common/warp.cuh"
#include "kernels/quantized/place.cuh"

namespace byoblas::kernels::quantized {

// Visits the thread's share of the norm's weight and bias, with their places in shared memory.
__device__ inline void ForEachNormVector(const Arguments& args, const Place& place, auto visit) {
  const Norm& norm = args.norm;
  const int row_bytes = args.k * kElementBytes;
#pragma unroll 1
  for (int byte = threadIdx.x * kVectorBytes; byte < row_bytes; byte += blockDim.x * kVectorBytes) {
    const Shared to = place.memory + norm.offset + byte;
    if (norm.weight != nullptr) visit(to, norm.weight + byte);
    if (norm.bias != nullptr) visit(to + row_bytes, norm.bias + byte);
  }
}

// By the whole block, whose warps are shared out among the rows.
template <typename T>
class Normalizer {
 public:
  __device__ Normalizer(const Arguments& args, const Place& place)
      : args_(args),
        place_(place),
        row_(threadIdx.x >> args.norm.thread_shift),
        x_(place.memory + args.input_ring.offset + min(row_, args.m - 1) * args.input_ring.pitch),
        row_bytes_(row_ < args.m ? args.k * kElementBytes : 0) {}

  // Between two barriers.
  __device__ void Run() const {
    Moments moments = MomentsOf(1, args_.norm.epsilon);
    // Only a row of bf16 can overflow, and the whole block must then meet again.
    if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      if (!isfinite(AllPosted())) {
        __syncthreads();
        const Moments shrunk = MomentsOf(kShrink<float>, ShrinkEpsilon(args_.norm.epsilon));
        if (!isfinite(moments.power)) moments = shrunk;
      }
    }
    const float scale = rsqrtf(moments.power);
    const Shared parameters = place_.memory + args_.norm.offset;
    const float base = args_.norm.zero_centred || args_.norm.weight == nullptr ? 1 : 0;
    ForEachVector([&](int byte, Vector x) {
      Vector weight = {};
      Vector bias = {};
      if (args_.norm.weight != nullptr) weight = Read(parameters + byte);
      if (args_.norm.bias != nullptr) bias = Read(parameters + row_bytes_ + byte);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto [first, second] = Unpack<T>(x.of[i]);
        const float2 w = Unpack<T>(weight.of[i]);
        const float2 b = Unpack<T>(bias.of[i]);
        x.of[i] = Pack<T>({moments.Deviation(first) * scale * (base + w.x) + b.x,
                           moments.Deviation(second) * scale * (base + w.y) + b.y});
      }
      At<uint4>(x_ + byte) = __builtin_bit_cast(uint4, x);
    });
  }

 private:
  struct Moments {
    __device__ float Deviation(float x) const { return fmaf(x, shrink, -mean); }

    float shrink;
    float mean = 0;
    float power = 0;  // The mean square of the deviations, and epsilon.
  };

  __device__ static Vector Read(Shared from) { return __builtin_bit_cast(Vector, At<uint4>(from)); }

  __device__ void ForEachVector(auto visit) const {
    const int threads = 1 << args_.norm.thread_shift;
#pragma unroll 1
    for (int byte = (threadIdx.x & (threads - 1)) * kVectorBytes; byte < row_bytes_;
         byte += threads * kVectorBytes) {
      visit(byte, Read(x_ + byte));
    }
  }

  __device__ Moments MomentsOf(float shrink, float epsilon) const {
    Moments moments = {shrink};
    if (args_.norm.centres) {
      // Taken about one of the row's own elements, the mean of a constant row is exact.
      moments.mean = Unpack<T>(At<uint32_t>(x_)).x * shrink;
      moments.mean += MeanOf(kMeans, [&](float x) { return moments.Deviation(x); });
    }
    moments.power = epsilon + MeanOf(kSquares, [&](float x) {
                      return moments.Deviation(x) * moments.Deviation(x);
                    });
    return moments;
  }

  // Each pass has a place of its own for the sums that the warps post.
  enum Pass { kMeans, kSquares };
  static_assert(2 * MaxWarps(1) * sizeof(float) <= kRingOffset);
  __device__ float& Posted(Pass pass, int warp) const {
    return At<float>(place_.memory + (pass * MaxWarps(1) + warp) * int{sizeof(float)});
  }

  // More than any row's sum of squares, and the same in every thread.
  __device__ float AllPosted() const {
    float sum = 0;
#pragma unroll 1
    for (int first = 0; first < args_.warps; first += 8) {
      const float4* posted = reinterpret_cast<float4*>(&Posted(kSquares, first));
      const auto [x, y, z, w] = posted[0] + posted[1];
      sum += x + y + z + w;
    }
    return 2 * sum + args_.norm.epsilon;
  }

  // Over the row, in a fixed order.
  __device__ float MeanOf(Pass pass, auto term) const {
    float2 sums = {};
    ForEachVector([&](int /*byte*/, Vector x) {
#pragma unroll
      for (const uint32_t word : x.of) {
        sums = {sums.x + term(Unpack<T>(word).x), sums.y + term(Unpack<T>(word).y)};
      }
    });
    const float own = WarpSum(sums.x + sums.y);
    if (place_.lane == 0) Posted(pass, place_.warp) = own;
    __syncthreads();
    const int warps = (1 << args_.norm.thread_shift) / kWarpSize;
    float sum = 0;
#pragma unroll 4
    for (int i = 0; i < warps; ++i) sum += Posted(pass, row_ * warps + i);
    return __fdividef(sum, args_.k);
  }

  const Arguments& args_;
  const Place& place_;
  int row_;
  Shared x_;
  int row_bytes_;  // 0 for a thread that has no row.
};

}  // namespace byoblas::kernels::quantized
