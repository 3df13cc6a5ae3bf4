"""The shapes of a graph's outputs where PyTorch's sizes are symbolic, and the library cannot tell.

The rules are those of runtime/graph/shape_rules.cc. They check nothing, since each call does.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

import torch

from byoblas._graph import Graph
from byoblas._info import inferred
from byoblas.formats._quantize import BITS

_Shape = list[Any]  # Of ints and SymInts.


def output_shapes(graph: Graph, inputs: Sequence[tuple[Any, ...]]) -> list[Sequence[Any]]:
    if all(isinstance(size, int) for shape in inputs for size in shape):
        return [info.shape for info in inferred(graph._handle, tuple(inputs))]
    content = json.loads(graph._json())
    nodes = content["nodes"]
    given = dict(zip(input_nodes(content), inputs, strict=True))
    values: list[list[tuple[_Shape, str]]] = []  # The shape and the type of each node's outputs.
    for index, node in enumerate(nodes):
        attrs = _Attributes(node.get("attrs", {}))
        operands = [values[int(edge[0])][int(edge[1])] for edge in node.get("inputs", [])]
        declared = attrs.each("shape", depth=2)
        if node["op"] == "kernel":
            shapes = _infer(node["name"].partition(".")[2], attrs, operands)
        else:
            shapes = [list(given.get(index, declared[0]))]
        for shape, sizes in zip(shapes, declared, strict=False):
            shape[:] = [own if int(n) < 0 else int(n) for own, n in zip(shape, sizes, strict=True)]
        dtype = (attrs.each("dtype") or [operands[0][1]])[0]
        values.append([(shape, dtype) for shape in shapes])
    return [values[int(head[0])][int(head[1])][0] for head in content["heads"]]


def input_nodes(content: dict[str, Any], op: str = "input") -> list[int]:
    """The indices of a graph's inputs, or of its constants, in their order."""
    nodes = content["nodes"]
    order = map(int, content.get("arg_nodes", range(len(nodes))))
    return [index for index in order if nodes[index]["op"] == op]


class _Attributes:
    """In the older dialect, each is nested once more and its numbers are strings."""

    def __init__(self, attrs: dict[str, Any]) -> None:
        self._attrs = attrs

    def each(self, name: str, depth: int = 1) -> list[Any]:
        value = inner = self._attrs.get(name, [])
        for _ in range(depth):
            inner = inner[0] if inner else None
        return list(value[0] if isinstance(inner, list) else value)

    def one(self, name: str, default: Any = None) -> Any:
        value = self._attrs.get(name, default)
        while isinstance(value, list):
            value = value[0]
        return value

    def integer(self, name: str, default: int = 0) -> int:
        return int(self.one(name, default))


def _infer(name: str, attrs: _Attributes, operands: list[tuple[_Shape, str]]) -> list[_Shape]:
    shapes = [list(shape) for shape, _ in operands]
    x, axis = shapes[0], attrs.integer("axis", -1)
    if name.startswith("matmul"):
        a, b, *others = shapes if len(shapes) > 1 else [x, list(x)]
        transposes_b = attrs.integer("transpose_b") or "transposed" in name
        product = _matmul(
            _transposed(a, attrs.integer("transpose_a")), _transposed(b, transposes_b)
        )
        return [_broadcast(product, *others)]
    match name:
        case "add" | "subtract" | "multiply" | "divide":
            return [_broadcast(*shapes)]
        case "launch":
            return [shapes[attrs.integer("like")]]
        case "reshape":
            return [_reshape(x, [int(size) for size in attrs.each("new_shape")], like=shapes[-1])]
        case "split":
            count = attrs.integer("num_outputs")
            sizes = [int(size) for size in attrs.each("sizes")] or [x[axis] // count] * count
            return [_resized(x, axis, size) for size in sizes]
        case "slice":
            begin = _bound(attrs.integer("begin"), x[axis])
            end = x[axis] if attrs.one("end") is None else _bound(attrs.integer("end"), x[axis])
            return [_resized(x, axis, torch.sym_max(end - begin, 0))]
        case "all_gather":
            return [_resized(x, axis, x[axis] * attrs.integer("world_size"))]
        case "dequantize":
            word = getattr(torch, operands[0][1]).itemsize
            held = x[axis] * (8 * word // BITS[attrs.one("format")])
            return [_resized(x, axis, held if attrs.one("size") is None else attrs.integer("size"))]
    return [x]


def _broadcast(*shapes: _Shape) -> _Shape:
    return list(torch.broadcast_shapes(*shapes))


def _resized(shape: _Shape, axis: int, size: Any) -> _Shape:
    resized = list(shape)
    resized[axis] = size
    return resized


def _transposed(shape: _Shape, transposes: int) -> _Shape:
    return shape[:-2] + shape[-2:][::-1] if transposes else shape


def _matmul(a: _Shape, b: _Shape) -> _Shape:
    return _broadcast(a[:-2], b[:-2]) + a[-2:-1] + (b[-1:] if len(b) > 1 else [])


def _reshape(x: _Shape, wanted: list[int], like: _Shape) -> _Shape:
    rest = math.prod(size for axis, size in enumerate(x) if wanted[axis : axis + 1] != [0])
    free = rest // math.prod(size for size in wanted if size > 0)
    return [
        like[axis] if size == 0 else free if size < 0 else size for axis, size in enumerate(wanted)
    ]


def _bound(bound: int, size: Any) -> Any:
    return torch.sym_max(size + bound, 0) if bound < 0 else torch.sym_min(bound, size)
