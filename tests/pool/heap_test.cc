// A warm call allocates nothing. This file replaces malloc, so it cannot run under a sanitizer.
#include <cstddef>

#include "tests/double/double.h"
#include "tests/pool/fixture.h"

namespace {

thread_local size_t allocations = 0;

void Count() { allocations += byoblas::fake::IsInside() ? 0 : 1; }

}  // namespace

// Every form of `new` ends in one of these two.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  Count();
  return __libc_malloc(bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  Count();
  return __libc_memalign(alignment, bytes);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

namespace byoblas::test {
namespace {

using Heap = PoolTest;

size_t AllocationsOfRuns(const Problem& problem, const Graph& graph, const Stream& stream,
                         size_t runs, size_t slots) {
  const size_t before = allocations;
  for (size_t i = 0; i < runs; ++i) problem.Run(graph, stream, i % slots);
  return allocations - before;
}

TEST_F(Heap, IsUntouchedByWarmCallsWhetherPointersRepeatOrNot) {
  constexpr size_t kSlots = 50;
  const Stream stream;
  for (const Layers& layers : {kDense, kChain, DeepK()}) {
    const Problem problem(layers, {.outputs = kSlots});
    for (const char* kernels : {"0", "1"}) {
      for (const char* capture : {"0", "1"}) {
        SCOPED_TRACE(testing::Message() << layers.layers << " layers, k " << layers.k
                                        << ", kernels " << kernels << ", capture " << capture);
        const Graph graph = problem.Load({{"kernels", kernels}, {"capture", capture}});
        EXPECT_GT(AllocationsOfRuns(problem, graph, stream, kWarmCalls, 1), 0);
        EXPECT_EQ(AllocationsOfRuns(problem, graph, stream, 20, 1), 0);
        EXPECT_EQ(AllocationsOfRuns(problem, graph, stream, kSlots, kSlots), 0);
      }
    }
  }
}

}  // namespace
}  // namespace byoblas::test
