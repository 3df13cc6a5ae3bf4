"""Spares a step of decoding the copy of its cache for each head of a group.

With a mask, transformers repeats every key and value head for the query heads that share it, since
PyTorch's kernels that take a mask may not take groups. Rows of attention are independent, so for
one token those query heads can be the rows of one head instead, which reads the cache in place.
"""

from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensor
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from ._reader import is_contiguous

_ATTENTION = torch.nn.functional.scaled_dot_product_attention
_PARAMETERS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")

# Query heads in a whole batch. cuDNN spreads a long cache over the card only for a single row, so
# with fewer heads than this, folding them can cost more than the copy. A CPU's threads share out
# heads too, and are fewer.
_MIN_HEADS = 128


def fold_grouped_heads(graph: fx.Graph) -> None:
    """Changes a graph of Dynamo's in place. Attention stays PyTorch's."""
    for node in graph.find_nodes(op="call_function", target=_ATTENTION):
        arguments: dict[str, Any] = dict(zip(_PARAMETERS, node.args, strict=False), **node.kwargs)
        query, key, value = (arguments.pop(name) for name in _PARAMETERS[:3])
        group = _repeats(key)
        if group == 1 or _repeats(value) != group or not _can_fold(query, key, value, **arguments):
            continue
        if not is_contiguous(_example(node)):  # Its readers may count on another layout.
            continue
        with graph.inserting_before(node):
            rows = fx.Proxy(query).squeeze(2).unflatten(1, (-1, group))
            operands = rows.node, _unrepeated(key), _unrepeated(value)
            mixed = fx.Proxy(graph.call_function(_ATTENTION, operands, arguments))
            result = mixed.flatten(1, 2).unsqueeze(2).contiguous().node
        node.replace_all_uses_with(result, propagate_meta=True)
        graph.erase_node(node)


def _example(node: Any) -> Any:
    return node.meta["example_value"]


def _equal(a: Any, b: Any) -> bool:
    """Without a guard, and so for every size that the graph will serve."""
    return bool(statically_known_true(sym_eq(a, b)))


def _repeats(node: fx.Node) -> int:
    """How often it copies each head, as `x[:, :, None].expand(...).reshape(...)` does; or 1."""
    # Any other reader would need the copy, and might write to it.
    readers = [user for user in node.users if user.target != "size"]
    if node.target != "reshape" or node.op != "call_method" or len(readers) > 1:
        return 1
    copy, expanded = _example(node), _example(node.args[0])
    # Anything but a fake tensor stands for a subclass, whose heads may lie on several cards.
    if not isinstance(copy, FakeTensor) or copy._is_view():
        return 1
    if expanded.ndim != 5 or not _equal(expanded.stride(2), 0):
        return 1
    batch, heads, group, length, width = expanded.shape
    merges_heads = _equal(tuple(copy.shape), (batch, heads * group, length, width))
    return group if merges_heads and isinstance(group, int) else 1


def _can_fold(query: fx.Node, key: fx.Node, value: fx.Node, **options: Any) -> bool:
    """Whether it is one token, with heads enough, and all of them are treated alike."""
    if options.get("dropout_p") or options.get("is_causal"):
        return False
    mask = options.get("attn_mask")
    if mask is not None and not all(_equal(size, 1) for size in _example(mask).shape[-3:-1]):
        return False
    shape = tuple(_example(query).shape)
    is_one_token = all(_equal(shape[:-1], (*_example(x).shape[:2], 1)) for x in (key, value))
    return is_one_token and statically_known_true(shape[0] * shape[1] >= _MIN_HEADS)


def _unrepeated(node: Any) -> fx.Node:
    """The clone keeps its values from later writes, as the copy did. Inductor drops an idle one."""
    with node.graph.inserting_before(node):
        clone: fx.Node = fx.Proxy(node.args[0]).select(2, 0).clone().node
    return clone
