"""What torch.compile and torch.export trace in place of `linear` and of a call of a Graph."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from byoblas import _constants
from byoblas._errors import InvalidArgumentError
from byoblas._graph import LIVE_GRAPHS, Graph

from . import _operators
from ._shapes import input_nodes


def are_tensors(*arrays: Any) -> bool:
    """Whether an operator can take them. Any other call breaks the graph."""
    return all(x is None or isinstance(x, Tensor) for x in arrays)


def linear(x: Tensor, w: Tensor, *rest: Any, out: Tensor | None) -> Any:
    return _deliver([_operators.linear(x, w, *rest)], () if out is None else [out])


def call(graph: Graph, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Any:
    """`outputs` are those that the application gave."""
    if not _is_exporting():
        lent = list(graph._caller.lent)
        return _deliver(_operators.graph(list(inputs), lent, graph._key), outputs)
    # An exported program outlives the Graph, and so holds all of it.
    device, count = inputs[0].device, len(graph.constants)
    constants = [_constant(graph._key, index, device) for index in range(count)]
    return _deliver(_operators.graph([*inputs, *constants], [], _whole(graph._key)), outputs)


def _deliver(results: Sequence[Tensor], outputs: Sequence[Tensor]) -> Any:
    if outputs:
        # `copy_` would convert and broadcast, where a call refuses.
        if [(x.dtype, x.shape) for x in results] != [(x.dtype, x.shape) for x in outputs]:
            raise InvalidArgumentError("expected `out` to have the types and shapes of the results")
        results = [output.copy_(results[i]) for i, output in enumerate(outputs)]
    return results[0] if len(results) == 1 else tuple(results)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator, unused-ignore]
def _is_exporting() -> bool:
    """This runs for real. Where Dynamo traces the question, PyTorch 2.11 always answers yes."""
    return bool(torch.compiler.is_exporting())


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator, unused-ignore]
def _whole(key: str) -> str:
    """The graph as JSON, with its marks and options. Its constants are now its last inputs."""
    graph = LIVE_GRAPHS[key]
    content = json.loads(graph._json())
    inputs, constants = input_nodes(content), input_nodes(content, "const")
    for position in graph._stable:
        content["nodes"][inputs[position]]["attrs"]["stable"] = True
    for index in constants:
        content["nodes"][index]["op"] = "input"
    extras = {"symbol": graph.name, _operators.OPTIONS_KEY: graph._options}
    return json.dumps(content | extras | {"arg_nodes": inputs + constants})


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator, unused-ignore]
def _constant(key: str, index: int, device: torch.device) -> Tensor:
    graph = LIVE_GRAPHS[key]
    info, stored = graph.constants[index], _constants.read_one(graph._handle, index)
    dtype = getattr(torch, info.dtype)
    # The exporter's modes would make the tensor a fake one, and lose its values.
    with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
        flat = torch.frombuffer(stored, dtype=dtype) if stored else torch.empty(0, dtype=dtype)
        return flat.reshape(info.shape).to(device, copy=True)
