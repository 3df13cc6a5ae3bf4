"""Replaces groups of nodes in Inductor's ATen graph with calls to byoblas."""

import itertools
import operator
from collections.abc import Collection, Sequence

import torch
from torch import fx

from byoblas import compiler
from byoblas.compiler import Call, Group, Node

from . import _operators
from ._reader import Reader

INDUCTOR = compiler.Framework(
    "Inductor", copies_slices=False, fuses_softmax=True, calls_vendor=True
)

# Any other library's operator may keep state or talk to other ranks, and so keeps its place.
_PURE_NAMESPACES = ("aten", "prims", "byoblas")
_INDICES = (torch.int32, torch.int64)
# In the names of the operators whose results depend on how their operand lies in memory.
_OF_STORAGE = ("as_strided", "resize", "aten.set", "view.dtype", "view_as_")


def rewrite(graph: fx.Graph, leave_out: Collection[str]) -> list[Call | Node]:
    """Changes the graph in place. Returns its calls to byoblas, and the nodes that it keeps."""
    weights = _weights(graph)
    keeps_strides = _looks_at_strides(graph)
    runs = [(key, list(run)) for key, run in itertools.groupby(list(graph.nodes), _is_movable)]
    units: list[Call | Node] = []
    for is_movable, run in runs:
        if is_movable:
            units += _rewrite_run(run, Reader(weights, keeps_strides), leave_out)
    graph.lint()
    return units


def _looks_at_strides(graph: fx.Graph) -> bool:
    """Inductor restores those of a whole graph's outputs, and of other libraries' operands."""
    is_subgraph = "user_visible_output_idxs" not in graph.output_node().meta
    return is_subgraph or any(
        isinstance(node.target, torch._ops.HigherOrderOperator)
        or any(word in str(node.target) for word in _OF_STORAGE)
        for node in graph.nodes
    )


def _weights(graph: fx.Graph) -> set[fx.Node]:
    """Parameters and buffers. Token indices that were marked static are not."""
    context = torch._guards.TracingContext.try_get()
    metadata = context and context.fw_metadata
    static = set(metadata.static_input_indices if metadata else ())
    return {
        node
        for i, node in enumerate(graph.find_nodes(op="placeholder"))
        if i in static and getattr(node.meta.get("val"), "dtype", None) not in _INDICES
    }


def _is_movable(node: fx.Node) -> bool:
    """Whether only the flow of data ties it to its place."""
    if node.op not in ("call_function", "get_attr") or node.meta.get("unbacked_bindings"):
        return False
    # Attention counts as random. Inductor keeps the order of random draws only with this option.
    is_impure = node.is_impure(impure_random=torch._inductor.config.fallback_random)
    if is_impure or isinstance(node.target, torch._ops.HigherOrderOperator):
        return False
    return getattr(node.target, "namespace", "aten") in _PURE_NAMESPACES


def _rewrite_run(
    run: Sequence[fx.Node], reader: Reader, leave_out: Collection[str]
) -> list[Call | Node]:
    inside, end = set(run), run[-1].next
    nodes = [reader.read(source) for source in run]
    escaping = {node for node in nodes if not inside.issuperset(node.source.users)}
    units: list[Call | Node] = []
    results: dict[fx.Node, fx.Node] = {}
    for unit in compiler.plan(nodes, escaping, INDUCTOR, leave_out):
        if isinstance(unit, Group):
            units.append(call := compiler.write_call(unit))
            results |= _insert_call(call, unit, before=end)
        else:
            units.append(unit)
            end.prepend(unit.source)
            inside.remove(unit.source)
    for replaced, result in results.items():
        replaced.replace_all_uses_with(result)
    for source in reversed(run):
        if source in inside:
            source.graph.erase_node(source)
    return units


def _insert_call(call: Call, group: Group, before: fx.Node) -> dict[fx.Node, fx.Node]:
    """Returns the node that takes the place of each of the group's outputs."""
    graph = before.graph
    replaced = [node.source for node in group.outputs]
    with graph.inserting_before(before):
        arguments = [node.source for node in call.arguments]
        fused = graph.call_function(_operators.fused, (arguments, call.graph))
        results = [graph.call_function(operator.getitem, (fused, i)) for i in range(len(replaced))]
    fused.meta = {"val": [source.meta["val"] for source in replaced]}
    for result, source in zip(results, replaced, strict=True):
        result.meta = dict(source.meta)
    return dict(zip(replaced, results, strict=True))
