// A block's scales or zeros, which it copies to shared memory all at once.
#pragma once

#include "kernels/common/cp_async.cuh"
#include "kernels/common/global_memory.cuh"
#include "kernels/common/registers.cuh"
#include "kernels/quantized/place.cuh"

namespace byoblas::kernels::quantized {

// A table's rows may have any alignment, so the bytes from a half's first row to its last are
// copied as they lie, in the aligned vectors that hold them.
template <bool kRowEach>  // Each row of the weights is known to have a row of the table.
class StagedTable {
 public:
  using Member = const std::byte* Tables::*;

  __device__ StagedTable(const Arguments& args, const Place& place, const TableLayout& staging,
                         Member table)
      : args_(args), place_(place), staging_(staging), table_(table) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int first = kRowEach ? place.lane / 4 : -FirstRow(half);
      origins_[half] = KeepInRegister(Target(half) + Phase(half) + first * staging.shared_pitch);
    }
  }

  // By the whole block.
  __device__ void Request() const {
    ForEachPiece(kVectorBytes, [&](Shared target, int byte, const std::byte* from, int left) {
      const int padding = __umulhi(byte, staging_.pitch_inverse) * kVectorBytes;
      CopyFirstBytesAsync(target + byte + padding, from, min(left, kVectorBytes));
    });
  }

  __device__ void Prefetch() const {
    ForEachPiece(kChunkBytes, [](Shared, int, const std::byte* from, int) { PrefetchToL2(from); });
  }

  // Where the table's row is for the lane's row of the weights in this half of a tile.
  __device__ Shared RowIn(int half, int tile) const {
    const int row = kRowEach
                        ? tile * kHalfRows
                        : (place_.first_rows[half] + tile * kHalfRows + place_.lane / 4) >> Shift();
    return origins_[half] + row * staging_.shared_pitch;
  }

 private:
  __device__ int Shift() const { return kRowEach ? 0 : args_.coding.row_shift; }
  __device__ int FirstRow(int half) const { return place_.first_rows[half] >> Shift(); }
  __device__ const std::byte* Source(int half) const {
    return place_.Half(args_, half).tables.*table_ +
           static_cast<uint32_t>(FirstRow(half) * staging_.pitch);
  }
  __device__ int Phase(int half) const {
    return reinterpret_cast<uintptr_t>(Source(half)) % kVectorBytes;
  }
  __device__ Shared Target(int half) const {
    return place_.memory + staging_.offset + half * staging_.half_bytes;
  }

  __device__ void ForEachPiece(int piece_bytes, auto visit) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int first = place_.first_rows[half];
      const int last = min(first + place_.tiles * kHalfRows, place_.n) - 1;
      if (last < first) return;
      const int bytes =
          Phase(half) + staging_.row_bytes + ((last >> Shift()) - FirstRow(half)) * staging_.pitch;
#pragma unroll 1
      for (int byte = threadIdx.x * piece_bytes; byte < bytes; byte += blockDim.x * piece_bytes) {
        visit(Target(half), byte, Source(half) - Phase(half) + byte, bytes - byte);
      }
    }
  }

  const Arguments& args_;
  const Place& place_;
  const TableLayout& staging_;
  Member table_;
  Shared origins_[2];
};

}  // namespace byoblas::kernels::quantized
