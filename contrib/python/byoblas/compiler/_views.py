"""The operators for reshapes and slices."""

import itertools
import math
from typing import cast

from ._aliases import Readers
from ._ir import Node, Operator, Size, Unsupported, is_static

# From a product's reshape back to the reshape of its input, in a gated block.
_MAX_ANCESTORS = 24
_MAX_BOUND = 2**53


def reshape(node: Node) -> Operator:
    """Raises Unsupported."""
    (x,) = node.operands
    shape = node.tensor.shape
    if 0 in shape:
        raise Unsupported("its result is empty")
    if (sizes := _spelt(shape, x)).count(-1) <= 1:
        return Operator("reshape", node.tensor, (x,), {"new_shape": sizes})
    # As from [b * n, d] back to [b, n, d]: the sizes are those of a value from before the merge.
    ancestors = [x]
    for ancestor in ancestors:
        if ancestor.source is not None and -1 not in (sizes := _spelt(shape, ancestor)):
            return Operator("reshape", node.tensor, (x, ancestor), {"new_shape": sizes})
        if len(ancestors) < _MAX_ANCESTORS:
            ancestors += ancestor.operands[:1] if ancestor.op == "matmul" else ancestor.operands
    raise Unsupported("its input does not determine its symbolic sizes")


def _spelt(shape: tuple[Size, ...], like: Node) -> list[Size]:
    """A 0 copies a size of `like`, and a -1 is one that it does not have."""
    pairs = itertools.zip_longest(shape, like.tensor.shape[: len(shape)])
    return [size if is_static(size) else 0 if size == other else -1 for size, other in pairs]


def slice_or_part(node: Node, readers: Readers) -> Operator:
    """Slices that divide an axis among them become a split, whose parts a product can write."""
    (x,) = node.operands
    axis = node.attrs["axis"]
    if not is_static(node.tensor.shape[axis]):
        raise Unsupported("its size is symbolic")
    if isinstance(size := x.tensor.shape[axis], int):
        siblings = (r for r in readers[x] if r and r.op == "slice" and r.attrs["axis"] == axis)
        spans = sorted({_span(sibling, size) for sibling in siblings})
        cuts = [0, *(end for _, end in spans)]
        if spans == list(itertools.pairwise(cuts)) and cuts[-1] == size:
            sizes = [end - begin for begin, end in spans]
            index = spans.index(_span(node, size))
            return _part_of_heads(node, sizes, index) or _part(x, axis, sizes, index)
    # Frameworks spell an open end as the largest integer.
    bounds = {
        name: max(-_MAX_BOUND, min(n, _MAX_BOUND))
        for name, n in node.attrs.items()
        if n is not None
    }
    return Operator("slice", node.tensor, (x,), bounds)


def _part(x: Node, axis: int, sizes: list[int], index: int) -> Operator:
    shape = x.tensor.shape
    split = Operator("split", x.tensor, (x,), {"axis": axis, "sizes": sizes})
    tensor = x.tensor.shaped(*shape[:axis], sizes[index], *shape[axis + 1 :])
    return Operator("part", tensor, (split,), {"index": index})


def _part_of_heads(node: Node, sizes: list[int], index: int) -> Operator | None:
    """A product can write only parts of its columns, but models often reshape those into heads
    before they split off Q, K and V. Splitting the columns first gives the same values."""
    (whole,) = node.operands
    head = node.tensor.shape[node.attrs["axis"] + 1 :]
    if not head or not is_static(*head) or 0 in node.tensor.shape:
        return None
    columns = [size * math.prod(cast(tuple[int, ...], head)) for size in sizes]
    while _keeps_order(whole):
        whole = whole.operands[0]
        shape = _spelt(node.tensor.shape, whole)
        if whole.tensor.shape[-1:] == (sum(columns),) and shape.count(-1) <= 1:
            part = _part(whole, len(whole.tensor.shape) - 1, columns, index)
            return Operator("reshape", node.tensor, (part,), {"new_shape": shape})
    return None


def _keeps_order(node: Node) -> bool:
    """Whether it has its operand's elements in their order, as a transpose of one token has."""
    if node.op != "permute":
        return node.op == "reshape"
    shape = node.operands[0].tensor.shape
    axes = [axis for axis in node.attrs["axes"] if shape[axis] != 1]
    return axes == sorted(axes)


def _span(node: Node, size: int) -> tuple[int, int]:
    begin, end, _ = slice(node.attrs["begin"], node.attrs["end"]).indices(size)
    return begin, max(begin, end)
