// Rules for the shapes of results. They serve both loading, where sizes may be symbolic, and calls.
// Each throws if its inputs do not fit.
#pragma once

#include <span>
#include <vector>

#include "runtime/base/view.h"

namespace byoblas::runtime {

// A size that each call chooses.
inline constexpr int64_t kSymbolic = -1;

// Whether the two could be the same shape, once their symbolic sizes are known.
[[nodiscard]] bool MayBeEqual(const Dims& a, const Dims& b);

// An axis that may count from the back, counted from the front.
[[nodiscard]] size_t AxisOf(int64_t axis, size_t rank);

// All but the last two axes.
[[nodiscard]] Dims BatchOf(const Dims& shape);

// NumPy's rule.
[[nodiscard]] Dims Broadcast(const Dims& a, const Dims& b);
[[nodiscard]] Dims MatmulShape(Dims a, Dims b, bool transpose_a, bool transpose_b);
// `inputs` are the rows, and then any weight and bias.
[[nodiscard]] Dims NormShape(std::span<const Dims> inputs);
[[nodiscard]] Dims ReshapeShape(const Dims& input, const Dims& wanted);
// Each 0 of `wanted` copies a size of `like`, and not of the input.
[[nodiscard]] Dims ReshapeShapeLike(const Dims& input, const Dims& wanted, const Dims& like);
// Where a bound of a slice lies in an axis of that size.
[[nodiscard]] int64_t SliceBound(int64_t bound, int64_t size);
[[nodiscard]] Dims SlicedShape(Dims shape, int64_t axis, int64_t begin, int64_t end);
// With no `parts`, there are `count` equal ones.
[[nodiscard]] std::vector<Dims> SplitShapes(const Dims& input, int64_t axis, Dims parts,
                                            int64_t count);
[[nodiscard]] Dims GatheredShape(Dims shape, int64_t axis, int world_size);

}  // namespace byoblas::runtime
