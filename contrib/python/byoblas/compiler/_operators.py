"""Gives each node the byoblas operator that means the same, or says why there is none."""

import functools
import itertools
import math
from collections.abc import Collection, Sequence

from byoblas._binding import native
from byoblas._errors import InvalidGraphError

from . import _views
from ._aliases import Readers
from ._ir import ACTIVATIONS, FLOATS, NORMS, Framework, Node, Operator, Unsupported
from ._matmul import matmul
from ._partition import Group
from ._recognise import norm_weight, recognise
from ._writer import write_call


def choose_operators(
    nodes: Sequence[Node], readers: Readers, framework: Framework, leave_out: Collection[str]
) -> None:
    """Sets the `operator` or the `reason` of each node."""
    for node in nodes:
        if node.reason:
            continue
        try:
            if node.op == "matmul":
                operator = matmul(node, framework, leave_out)
            else:
                operator = recognise(node, readers) or _single(node, readers)
            node.operator = operator
            _check(node, operator)
        except Unsupported as reason:
            node.leave(str(reason))


def _check(node: Node, operator: Operator) -> None:
    if any(x.source is None or x.tensor.device != node.tensor.device for x in operator.nodes()):
        raise Unsupported("an operand is a number or a tensor that is not on its device")
    if refusal := _refusal_of(write_call(Group([node], [node])).graph):
        raise Unsupported(refusal)


@functools.lru_cache(maxsize=4096)
def _refusal_of(graph: str) -> str:
    """The library knows its own types and limits, so it is asked and they are not copied here."""
    try:
        native().validate(graph.encode(), b"byoblas refuses it")  # A message opens with the name.
    except InvalidGraphError as error:
        return str(error)
    return ""


def _single(node: Node, readers: Readers) -> Operator:
    """The operator for one node by itself."""
    match node.op:
        case "reshape":
            return _views.reshape(node)
        case "slice":
            return _views.slice_or_part(node, readers)
        case "permute":
            raise Unsupported("byoblas takes only a swap of the last two axes, by its own matmul")
        case "cast":
            return _cast(node)
        case "dequantize_axis":
            return _dequantize_result(node)
        case "add" | "subtract" | "multiply" | "divide" | "negative" | "square" | "power":
            _require_floats(node, *(x for x in node.operands if x.number is None))
            return _arithmetic(node)
        case name if name in ACTIVATIONS:
            _require_floats(node, *node.operands)
            return Operator(name, node.tensor, tuple(node.operands))
        case name if name in NORMS:
            _require_floats(node, *node.operands)
            if not 0 <= node.attrs["epsilon"] < math.inf:
                raise Unsupported(f"its epsilon is {node.attrs['epsilon']}")
            x, *parameters = node.operands
            inputs = (x, *map(norm_weight, parameters[:1]), *parameters[1:])
            return Operator(name, node.tensor, inputs, node.attrs)
    raise Unsupported("byoblas has no such operator")


def _require_floats(*nodes: Node) -> None:
    for node in nodes:
        if node.tensor.dtype not in FLOATS:
            raise Unsupported(f"it works on {node.tensor.dtype}")


def _factor(node: Node) -> float | None:
    """Its number, if a product with that or with its inverse keeps its precision."""
    return node.number if node.number and 2**-100 < abs(node.number) < 2**100 else None


def _scale(node: Node, x: Node, factor: float) -> Operator:
    return Operator("scale", node.tensor, (x,), {"factor": factor})


def _arithmetic(node: Node) -> Operator:
    a, b = node.operands[0], node.operands[-1]
    if node.op == "negative":
        return _scale(node, a, -1.0)
    if node.op == "square" or (node.op == "power" and b.number == 2):
        return Operator("multiply", node.tensor, (a, a))
    if node.op == "power":
        raise Unsupported("byoblas has no such operator")
    commutes = node.op in ("add", "multiply")
    for x, other in itertools.permutations((a, b)) if commutes else [(a, b)]:
        if (number := _factor(other)) is None:
            continue
        if node.op == "multiply":
            return _scale(node, x, number)
        if node.op != "divide":
            addend = number if node.op == "add" else -number
            return Operator("add_scalar", node.tensor, (x,), {"addend": addend})
        # A scale is free after a matmul, but only a power of two has an exact inverse.
        if abs(math.frexp(number)[0]) == 0.5:
            return _scale(node, x, 1 / number)
    return Operator(node.op, node.tensor, (a, b))


def _cast(node: Node) -> Operator:
    (x,) = node.operands
    # Where a value is out of range, each framework and target has its own integer or fp8 for it.
    if node.tensor.dtype not in FLOATS or x.tensor.dtype not in (*FLOATS, "int8", "int32"):
        raise Unsupported(f"it converts {x.tensor.dtype} to {node.tensor.dtype}")
    return Operator("cast", node.tensor, (x,))


def _dequantize_result(node: Node) -> Operator:
    """Of an integer product, as opposed to a weight."""
    x, scale, zero = node.operands
    if zero.number != 0:
        raise Unsupported("its zero point is not a constant 0")
    if node.tensor.dtype != "float32":
        raise Unsupported("the framework clips this result to the range of its type")
    if (factor := _factor(scale)) is not None:
        return _scale(node, x, factor)
    if node.attrs["axis"] != len(x.tensor.shape) - 1:
        raise Unsupported("its scales are not along the last axis")
    _require_floats(scale)
    return Operator("multiply", node.tensor, (x, scale))
