"""Our operators in PyTorch's dispatcher, through which its compiler and exporter see a call.

Exported programs store their names and arguments, so those must stay as they are.
"""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from byoblas._builder import Builder
from byoblas._caller import Caller
from byoblas._errors import InvalidArgumentError, UnsupportedError
from byoblas._graph import LIVE_GRAPHS, Graph
from byoblas._linear import layer_and_inputs
from byoblas._scratch import with_room
from byoblas.formats import QuantizedWeight

from ._shapes import output_shapes

# Where the JSON of an exported graph keeps its options.
OPTIONS_KEY = "byoblas.options"

_library = torch.library.Library("byoblas", "DEF")


def _define(schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = schema.partition("(")[0]
    _library.define(schema)
    _library.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"byoblas::{name}", fake, lib=_library)
    return getattr(torch.ops.byoblas, name).default


def is_misaligned(x: Tensor) -> bool:
    """Weights that map an older safetensors file may be. PyTorch's CPU kernels do not mind."""
    return bool(x.data_ptr() % x.element_size())


def _run(caller: Caller, inputs: Sequence[Tensor]) -> list[Tensor]:
    arrays = tuple(inputs)
    try:
        return list(with_room(arrays, lambda: caller.run(arrays, None)))
    except InvalidArgumentError:
        if not any(map(is_misaligned, arrays)):
            raise
    return _run(caller, [x.clone() if is_misaligned(x) else x for x in arrays])


@functools.lru_cache(maxsize=1024)
def _graph_of(text: str) -> Graph:
    return Graph(text, options=json.loads(text).get(OPTIONS_KEY))


def _find(graph: str) -> Graph:
    """`graph` is JSON, or the key of a Graph that the application holds."""
    if graph.startswith("{"):
        return _graph_of(graph)
    if (live := LIVE_GRAPHS.get(graph)) is None:
        raise InvalidArgumentError("a compiled function calls a Graph that no longer exists")
    return live


def _call(inputs: Sequence[Tensor], lent: Sequence[Tensor], graph: str) -> list[Tensor]:
    return _run(_find(graph)._caller, inputs)


def _fake_call(inputs: Sequence[Tensor], lent: Sequence[Tensor], graph: str) -> list[Tensor]:
    found = _find(graph)
    shapes = output_shapes(found, [tuple(x.shape) for x in inputs])
    dtypes = [getattr(torch, info.dtype) for info in found.outputs]
    return [inputs[0].new_empty(s, dtype=dtype) for s, dtype in zip(shapes, dtypes, strict=True)]


def _linear(
    x: Tensor, w: Tensor, bias: Tensor | None, activation: str | None, residual: Tensor | None
) -> Tensor:
    return _run(*layer_and_inputs(x, w, bias, activation, residual))[0]


def _fake_linear(
    x: Tensor, w: Tensor, bias: Tensor | None, activation: str | None, residual: Tensor | None
) -> Tensor:
    shape = (*x.shape[:-1], w.shape[0])
    if residual is not None:
        shape = torch.broadcast_shapes(shape, residual.shape)
    return x.new_empty(shape, dtype=torch.int32 if x.dtype == torch.int8 else x.dtype)


class _Declared:
    """Stands for an array of a QuantizedWeight, of which a graph's input needs only this."""

    def __init__(self, dtype: torch.dtype, rank: int) -> None:
        self.dtype, self.shape = dtype, [-1] * rank


@functools.lru_cache(maxsize=256)
def _quantized_layer(types: tuple[tuple[torch.dtype, int] | None, ...], *form: Any) -> Caller:
    x, codes, scale, zero, bias = (each and _Declared(*each) for each in types)
    assert x is not None
    b = Builder("quantized_linear")
    weight = QuantizedWeight(codes, scale, zero, *form)
    y = weight.linear(b, b.input("x", x.dtype, x.shape), "weight", x.dtype, inputs=True)
    return b.build(b.add(y, b.input("bias", bias.dtype, bias.shape)) if bias else y)._caller


def _quantized_linear(*arguments: Any) -> Tensor:
    tensors, (code_format, block, *numbers) = arguments[:5], arguments[5:]
    types = tuple([None if x is None else (x.dtype, x.ndim) for x in tensors])
    layer = _quantized_layer(types, code_format, tuple(block), *numbers)
    return _run(layer, [x for x in tensors if x is not None])[0]


def _fake_quantized_linear(x: Tensor, codes: Tensor, *_: Any) -> Tensor:
    return x.new_empty((*x.shape[:-1], codes.shape[0]))


def _no_gradient(gradient: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    raise UnsupportedError(
        "a call of byoblas has no gradient; to train around it, make it under torch.no_grad() or"
        " detach its result"
    )


graph = _define("graph(Tensor[] inputs, Tensor[] lent, str graph) -> Tensor[]", _call, _fake_call)
linear = _define(
    "linear(Tensor x, Tensor w, Tensor? bias, str? activation, Tensor? residual) -> Tensor",
    _linear,
    _fake_linear,
)
quantized_linear = _define(
    "quantized_linear(Tensor x, Tensor codes, Tensor scale, Tensor? zero, Tensor? bias, str format,"
    " int[] block, float zero_point, int size, float factor) -> Tensor",
    _quantized_linear,
    _fake_quantized_linear,
)
# The back end writes this one where autograd is already done with, and so spares it that layer.
fused = _define(
    "fused(Tensor[] inputs, str graph) -> Tensor[]",
    lambda inputs, graph: _run(_graph_of(graph)._caller, inputs),
    lambda inputs, graph: _fake_call(inputs, (), graph),
)
_library.impl("fused", torch.library.fallthrough_kernel, "Autograd")

# A backward pass is traced along with its forward pass, but must raise only if it is run.
_refuse = _define(
    "no_gradient(Tensor gradient, SymInt[] shape, ScalarType dtype) -> Tensor",
    _no_gradient,
    lambda gradient, shape, dtype: gradient.new_empty(shape, dtype=dtype),
)


def _note_inputs(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    def describe(x: Any) -> Any:
        if isinstance(x, list) and all(isinstance(item, Tensor) for item in x):
            return [describe(item) for item in x]
        return (x.shape, x.dtype) if isinstance(x, Tensor) and x.requires_grad else None

    ctx.described = [describe(x) for x in inputs]


def _backward(ctx: Any, gradients: Any) -> tuple[Any, ...]:
    given = gradients if isinstance(gradients, list) else [gradients]
    gradient = next(each for each in given if each is not None)

    def refuse(x: Any) -> Any:
        return [refuse(item) for item in x] if isinstance(x, list) else x and _refuse(gradient, *x)

    return tuple(map(refuse, ctx.described))


for _operator in (graph, linear, quantized_linear):
    torch.library.register_autograd(_operator, _backward, setup_context=_note_inputs, lib=_library)
