"""Recognises a matmul's weight as the values of quantised codes."""

import itertools
from collections.abc import Sequence
from typing import Any

from ._ir import FLOATS, Node, Operator, Size, Tensor, holds, is_static, unwidened

_FORMATS = {"int8": "int8", "uint8": "uint8", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}
_ZEROS = ("int8", "uint8", "int32")


def mark_decoded(nodes: Sequence[Node]) -> None:
    """Finds the floats that are made from weights alone, with codes among them."""
    has_codes: dict[Node, bool] = {}  # Of the nodes that are made from weights alone.
    for node in nodes:
        if node.is_weight or node.op == "matmul":
            continue
        if all(x.is_weight or x in has_codes for x in node.reads):
            has_codes[node] = any(has_codes.get(x) or _holds_codes(x) for x in node.reads)
            node.is_decoded = has_codes[node] and bool(node.type and node.type.dtype in FLOATS)


def _holds_codes(node: Node) -> bool:
    return bool(node.is_weight and node.type and node.type.shape and "int" in node.type.dtype)


def as_dequantized(weight: Node) -> Operator | None:
    """The `dequantize` that gives this matrix, if there is one."""
    result = weight.tensor
    if len(result.shape) != 2 or result.dtype not in FLOATS:
        return None
    while weight.op in ("cast", "reshape") and holds(weight.operands[0].tensor.dtype, result.dtype):
        weight = weight.operands[0]
    if weight.op == "dequantize" and weight.tensor.shape == result.shape:
        return Operator("dequantize", result, tuple(weight.operands), weight.attrs)
    if weight.op == "dequantize_axis":
        codes, scale, zero = weight.operands
        along: list[Size] = [1] * len(codes.tensor.shape)
        if scale.tensor.shape:
            along[weight.attrs["axis"]] = scale.tensor.shape[0]
        return _affine(result, codes, scale, zero, tuple(along))
    if weight.op == "multiply":
        for values, scale in itertools.permutations(weight.operands):
            if found := _scaled(result, values, unwidened(scale)):
                return found
    return None


def _scaled(result: Tensor, values: Node, scale: Node) -> Operator | None:
    """`values` are the codes as floats, less their zero if they have one."""
    zero = None
    if values.op == "subtract":
        values, zero = values.operands
        is_widened = zero.op == "cast" and zero.tensor.dtype in FLOATS
        if is_widened and zero.operands[0].tensor.dtype in ("int8", "uint8"):
            zero = zero.operands[0]
        if zero.number is None and zero.tensor.shape != scale.tensor.shape:
            return None
    shape = values.tensor.shape
    if values.op == "reshape":
        values = values.operands[0]
    if values.op != "cast" or not holds(values.tensor.dtype, result.dtype):
        return None
    padding = (1,) * (len(shape) - len(scale.tensor.shape))
    return _affine(result, values.operands[0], scale, zero, padding + scale.tensor.shape, shape)


def _affine(
    result: Tensor,
    codes: Node,
    scale: Node,
    zero: Node | None,
    scale_shape: tuple[Size, ...],
    shape: tuple[Size, ...] | None = None,
) -> Operator | None:
    """(codes - zero) * scale, where the first has `shape`, and the others broadcast to that."""
    blocking = _blocking(result.shape, shape or codes.tensor.shape, scale_shape)
    while codes.op == "reshape":
        codes = codes.operands[0]
    is_scale = scale.source is not None and scale.tensor.dtype in FLOATS
    if blocking is None or codes.tensor.dtype not in _FORMATS or not is_scale:
        return None
    block, counts = blocking
    tables = [scale]
    attrs: dict[str, Any] = {"format": _FORMATS[codes.tensor.dtype], "block": block}
    if zero is not None and zero.number is not None:
        if not (zero.number.is_integer() and abs(zero.number) <= 256):
            return None
        attrs["zero_point"] = zero.number
    elif zero is not None:
        if zero.tensor.dtype not in _ZEROS or zero.tensor.shape != scale.tensor.shape:
            return None
        tables.append(zero)
    inputs = (_matrix(codes, list(result.shape)), *(_matrix(x, counts) for x in tables))
    return Operator("dequantize", result, inputs, attrs)


def _blocking(
    matrix: tuple[Size, ...], shape: tuple[Size, ...], scales: tuple[Size, ...]
) -> tuple[list[Size], list[Size]] | None:
    """The block that shares a scale, and the number of blocks along each axis."""
    if len(scales) != len(shape) or not is_static(*matrix, *shape, *scales):
        return None
    if shape == matrix and all(s in (1, size) for s, size in zip(scales, matrix, strict=True)):
        return [-1 if count == 1 else 1 for count in scales], list(scales)
    if len(shape) == 3 and shape[0] == matrix[0] and scales == (*shape[:2], 1):
        return [1, shape[2]], list(shape[:2])
    return None


def _matrix(node: Node, shape: list[Size]) -> Node | Operator:
    shaped = node.tensor.shaped(*shape)
    if shaped == node.tensor:
        return node
    return Operator("reshape", shaped, (node,), {"new_shape": shape})
