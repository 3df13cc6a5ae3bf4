// A warp's own ring of units in shared memory, which it fills with cp.async. No other warp reads
// it, so the loop over k has no barrier.
#pragma once

#include "kernels/common/cp_async.cuh"
#include "kernels/common/global_memory.cuh"
#include "kernels/common/mma.cuh"
#include "kernels/common/registers.cuh"
#include "kernels/quantized/place.cuh"

namespace byoblas::kernels::quantized {

inline constexpr int kChunkVectors = kChunkBytes / kVectorBytes;

// Units come tile after tile, and then chunk after chunk. The vectors of a row are swizzled, so
// that ldmatrix finds those of eight rows in different banks.
class Ring {
 public:
  __device__ Ring(const Arguments& args, const Place& place)
      : tile_rows_(place.tiles * kHalfRows),
        pitch_(args.pitch),
        chunks_apart_(args.warps * kChunkBytes),
        ring_bytes_(args.ring_bytes) {
    const int row = place.lane / kChunkVectors;
    const int vector = place.lane % kChunkVectors;
    const int byte = place.warp * kChunkBytes + vector * kVectorBytes;
    bytes_left_ = args.row_bytes - byte;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int first = place.first_rows[half] + row;
      from_[half] =
          KeepInRegister(place.Half(args, half).codes + int64_t{first} * args.pitch + byte);
      rows_[half] = KeepInRegister(place.n - first);
    }
    const Shared first = place.memory + kRingOffset + place.warp * args.ring_bytes;
    write_ = KeepInRegister(first + Swizzled(row, vector));
    read_ = KeepInRegister(first +
                           Swizzled(place.lane % (2 * kHalfRows), place.lane / (2 * kHalfRows)));
  }

  // Requests a unit for every stage, in kStages groups of copies.
  __device__ void Fill() {
#pragma unroll 1
    for (int i = 0, stage = stage_; i < kStages; ++i, stage += kUnitBytes) {
      if (i * kUnitBytes < ring_bytes_) Request(stage);
      CommitCopies();
    }
  }

  // Asks L2 for the warp's first two units, which is safe while the weights may still be written.
  __device__ static void Prefetch(const Arguments& args, const Place& place) {
    const int half = place.lane / kHalfRows % 2;
    const int unit = place.lane / (2 * kHalfRows);
    const int tile = min(unit, place.tiles - 1);
    const int row = (half == 0 ? place.first_rows[0] : place.first_rows[1]) + tile * kHalfRows +
                    place.lane % kHalfRows;
    const int byte = ((unit - tile) * args.warps + place.warp) * kChunkBytes;
    if (row < place.n && byte < args.row_bytes)
      PrefetchToL2(place.Half(args, half).codes + int64_t{row} * args.pitch + byte);
  }

  __device__ void AwaitUnit() const {
    AwaitCopies<kStages - 1>();
    __syncwarp();
  }

  // A lane gets word lane % 4 of two neighbouring vectors, from row lane / 4 of each half: those of
  // the first vector in x and y, and of the second in z and w.
  __device__ uint4 Read(int first_vector) const {
    return LoadFragments<false>((read_ + stage_) ^ first_vector * kVectorBytes);
  }

  // Gives the stage that has been read to the next unit that is not yet requested.
  __device__ void Advance() {
    __syncwarp();
    Request(stage_);
    CommitCopies();
    stage_ = stage_ + kUnitBytes != ring_bytes_ ? stage_ + kUnitBytes : 0;
  }

 private:
  __device__ static int Swizzled(int row, int vector) {
    return row * kChunkBytes + (vector ^ row % kHalfRows) * kVectorBytes;
  }

  // Past the last unit it copies zeros. A branch would cost more, since these instructions could
  // then not mingle with those that decode.
  __device__ void Request(int stage) {
    constexpr int kRowsAtOnce = kWarpSize / kChunkVectors;
    const Shared to = write_ + stage;
#pragma unroll
    for (int rows = 0; rows < kHalfRows; rows += kRowsAtOnce) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        CopyAsync<Reuse::kOnce>(
            (to ^ rows * kVectorBytes) + (half * kHalfRows + rows) * kChunkBytes,
            from_[half] + (offset_ + rows * pitch_),
            tile_row_ + rows < rows_[half] && bytes_left_ > 0);
      }
    }
    tile_row_ += kHalfRows;
    offset_ += kHalfRows * pitch_;
    if (tile_row_ == tile_rows_) {
      tile_row_ = 0;
      offset_ += chunks_apart_ - tile_rows_ * pitch_;
      bytes_left_ -= chunks_apart_;
    }
  }

  int tile_rows_;
  uint32_t pitch_;
  int chunks_apart_;
  int ring_bytes_;
  Shared write_;  // The lane's places in the first stage.
  Shared read_;
  // The offset of the next to be read, at first 0. ptxas miscompiles a copy with a hint if a
  // uniform register is part of its address.
  int stage_ = KeepInRegister(threadIdx.y);
  // The lane's first vector in each half, and the rows of weights from there on.
  const std::byte* from_[2];
  int rows_[2];
  // Of the next unit to be requested.
  int tile_row_ = 0;
  uint32_t offset_ = 0;
  int bytes_left_;
};

}  // namespace byoblas::kernels::quantized
