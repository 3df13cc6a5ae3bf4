// The sections of the benchmark, which docs/benchmarks.md describes. Each stands alone.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "bench/results.h"

namespace byoblas::bench {

struct Job {
  Recorder& recorder;
  DLDataType dtype;
  bool exhaustive;  // Whether tuning searches cuBLASLt beyond its heuristic's list.
  uint32_t seed;    // Of the sweep's problems.
};

// What a call costs its caller: calls.cc.
void RepeatedPointers(const Job& job);
void FreshPointers(const Job& job);
void Chain(const Job& job);
void Square(const Job& job);
void RandomLengths(const Job& job);

// threads.cc.
void Threads(const Job& job);

// handles.cc.
void Handles(const Job& job);

// One matmul on the device: matmuls.cc.
void SmallBatch(const Job& job);
void FurtherShapes(const Job& job);
void KByNWeights(const Job& job);
void GeluForms(const Job& job);
void LargeBatch(const Job& job);
void UntunedRule(const Job& job);

// sweep.cc.
void Sweep(const Job& job);

// marks.cc.
void Marks(const Job& job);

// gated.cc.
void GatedStacks(const Job& job);

// planning.cc.
void NewLengths(const Job& job);

// stacks.cc.
void Stacks(const Job& job);

}  // namespace byoblas::bench
