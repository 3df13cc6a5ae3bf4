// A warp's chunks of the input, on their way through shared memory to the right-hand side of mma.
#pragma once

#include "kernels/common/cp_async.cuh"
#include "kernels/common/global_memory.cuh"
#include "kernels/quantized/ring.cuh"

namespace byoblas::kernels::quantized {

// A lane takes the elements that go with its words of codes, from row lane / 4 of each group of
// eight. Nibbles are decoded in pairs that lie four apart, so the elements are paired likewise:
// the order within a sum is free.
template <int kBits, int kGroups>
class Input {
 public:
  static constexpr int kWords = 16 / kBits;  // That go with one word of codes.
  struct Chunk {
    Words<kWords> of[kGroups][kChunkVectors];
  };

  __device__ Input(const Arguments& args, const Place& place) : args_(args), place_(place) {
    const int row = place.lane / kRowLanes;
    const int byte = place.warp * kBytes + place.lane % kRowLanes * kVectorBytes;
    const Shared first = place.memory + args.input_ring.offset;
    from_ = KeepInRegister(args.input.data + row * args.input.pitch + byte);
    bytes_left_ = KeepInRegister(args.k * kElementBytes - byte);
    write_ = KeepInRegister(first + row * args.input_ring.pitch + byte);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      // The sums of rows beyond m are never stored, so any row will do for those.
      read_[group] = KeepInRegister(
          first + min(group * kHalfRows + place.lane / 4, args.m - 1) * args.input_ring.pitch +
          place.warp * kBytes + place.lane % 4 * int{sizeof(Words<kWords>)});
    }
  }

  // Requests a chunk for every stage. The copies join the next group.
  __device__ void Fill() { Request(0, args_.input_ring.bytes); }

  // Moves the next chunk to registers, and gives its stage to another.
  __device__ Chunk Take() {
    const InputRing& ring = args_.input_ring;
    // The chunk was requested with the first unit of an earlier one.
    if (has_wrapped_) AwaitCopiesUpTo<kStages - 1>(ring.stages * place_.tiles - 1);
    __syncwarp();
    Chunk chunk;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (int vector = 0; vector < kChunkVectors; ++vector) {
        chunk.of[group][vector] = Read(read_[group] + stage_ + vector * kVectorBytes * kWords);
      }
    }
    const int next = stage_ + ring.stage_bytes;
    if (ring.wraps) {
      __syncwarp();
      Request(stage_, next);
    }
    stage_ = next != ring.bytes ? next : 0;
    has_wrapped_ |= stage_ == 0;
    return chunk;
  }

 private:
  static constexpr int kBytes = InputChunkBytes(kBits);
  static constexpr int kRowLanes = kBytes / kVectorBytes;
  static constexpr int kRowsAtOnce = kWarpSize / kRowLanes;

  __device__ static Words<kWords> Read(Shared from) {
    if constexpr (kBits == 4) {
      const auto [x01, x23, x45, x67] = At<uint4>(from);
      return {__byte_perm(x01, x45, 0x5410), __byte_perm(x01, x45, 0x7632),
              __byte_perm(x23, x67, 0x5410), __byte_perm(x23, x67, 0x7632)};
    } else {
      return __builtin_bit_cast(Words<2>, At<uint2>(from));
    }
  }

  // The next chunks, for the stages in this range of a row's bytes. Past the end of k they are 0.
  __device__ void Request(int stage, int end) {
    const InputRing& ring = args_.input_ring;
#pragma unroll 1
    do {
      Shared to = write_ + stage;
      const std::byte* from = from_;
#pragma unroll 1
      for (int row = place_.lane / kRowLanes; row < args_.m; row += kRowsAtOnce) {
        CopyAsync<Reuse::kOften>(to, from, bytes_left_ > 0);
        to += kRowsAtOnce * ring.pitch;
        from += kRowsAtOnce * args_.input.pitch;
      }
      from_ += ring.stage_bytes;
      bytes_left_ -= ring.stage_bytes;
    } while ((stage += ring.stage_bytes) != end);
  }

  const Arguments& args_;
  const Place& place_;
  // The lane's first vector of the next chunk to request, and how far its row reaches from there.
  const std::byte* from_;
  int bytes_left_;
  Shared write_;  // In the first stage, as read_ is.
  Shared read_[kGroups];
  int stage_ = 0;  // Where the next to be read starts in a row.
  bool has_wrapped_ = false;
};

}  // namespace byoblas::kernels::quantized
