"""Which matmuls byoblas takes, and what of their operands it reads through."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from ._ir import FLOATS, FP8, Framework, Node, Operator, Unsupported, is_static
from ._quantized import as_dequantized

_FEW_ROWS = 16

# For each type of operand, the results that mean the same here as in a framework that converts the
# operands to the result's type before it multiplies them, as Relax does.
PRODUCTS = {
    **dict.fromkeys((*FLOATS[:3], *FP8), FLOATS[:3]),
    "float64": FLOATS,
    "int8": ("int8", "int32", "float32"),
}


def patterns_of(leave_out: str | Collection[str]) -> tuple[str, ...]:
    """A user's names of the matmuls to leave out. One string is one name, and not its letters."""
    patterns = (leave_out,) if isinstance(leave_out, str) else tuple(leave_out)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError(f"leave_out: expected names, but got {leave_out!r}")
    return patterns


def is_left_out(names: Collection[str], patterns: Collection[str]) -> bool:
    """A pattern also matches whatever lies inside the module that it names."""
    wider = [*patterns, *(f"{pattern}.*" for pattern in patterns)]
    return any(fnmatchcase(name, pattern) for name in names for pattern in wider)


def matmul(node: Node, framework: Framework, leave_out: Collection[str]) -> Operator:
    """Raises Unsupported."""
    a, b, *bias = node.operands
    result, factors = node.tensor.dtype, (a.tensor.dtype, b.tensor.dtype)
    if factors[0] != factors[1] or result not in PRODUCTS.get(factors[0], ()):
        raise Unsupported(f"it makes {result} from {factors[0]} and {factors[1]}")
    if a.tensor.shape[-1] == 1:
        raise Unsupported("it has nothing to sum, and so fuses better with what follows it")
    rows = a.tensor.shape[-2] if len(a.tensor.shape) > 1 else 1
    has_few_rows = isinstance(rows, int) and rows <= _FEW_ROWS
    grows = not is_static(*b.tensor.shape[-2:])

    b = _unbroadcast(b, beside=a)
    a = _unbroadcast(a, beside=b)
    (a, transpose_a), (b, transpose_b) = _untransposed(a), _untransposed(b)
    weight = as_dequantized(b)
    weights = weight.nodes() if weight else [b]
    names = [*node.names, *(x.names[0] for x in weights if x.is_weight and x.names)]
    if is_left_out(names, leave_out):
        raise Unsupported("it was left out on request")
    if a.is_decoded or (b.is_decoded and weight is None):
        raise Unsupported("its weight is decoded from integers in a way that byoblas does not know")
    if weight and b.is_decoded and has_few_rows and not (transpose_b and "16" in factors[0]):
        raise Unsupported("our kernels would have to write its quantised weight out for a few rows")
    # Each new length needs a plan, which pays only where it replaces a generated kernel.
    if framework.calls_vendor and grows and has_few_rows and not weights[0].is_weight:
        raise Unsupported("a few rows against a growing cache would need a new plan at every step")

    flags = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    attrs = {name: True for name, is_set in flags.items() if is_set}
    product = Operator("matmul", node.tensor, (a, weight or b), attrs)
    return Operator("add", node.tensor, (product, *bias)) if bias else product


def _unbroadcast(x: Node, beside: Node) -> Node:
    """A matmul repeats an operand by itself, along the batch axes that the other one has."""
    if x.op != "broadcast":
        return x
    shape, source = x.tensor.shape, x.operands[0]
    is_implied = source.tensor.shape[-2:] == shape[-2:] and beside.tensor.shape[:-2] == shape[:-2]
    return source if is_implied and len(shape) > 2 else x


def _untransposed(x: Node) -> tuple[Node, bool]:
    rank = len(x.tensor.shape)
    if x.op == "permute" and x.attrs["axes"] == [*range(rank - 2), rank - 1, rank - 2]:
        return x.operands[0], True
    return x, False
