"""Finds the nodes that only repeat another's value, as exporters leave them."""

from collections import defaultdict
from collections.abc import Container, Hashable, Sequence

from ._ir import Node

# These change nothing if they keep their operand's type.
_IDLE = ("copy", "cast", "reshape", "broadcast", "slice")

# For each node, what reads its value. None stands for whatever comes after the run.
Readers = dict[Node, list[Node | None]]


def see_through(nodes: Sequence[Node], escaping: Container[Node]) -> Readers:
    """Points every operand at the first node with its value, and says who then reads each.

    Only what the nodes mean changes. The framework still reads what it read before.
    """
    firsts: dict[Node, Node] = {}
    known: dict[Hashable, Node] = {}
    readers: Readers = defaultdict(list)
    for node in nodes:
        if node.type is None or any(x.type is None for x in node.operands):
            _forget_meaning(node)
        node.operands = [firsts.get(x, x) for x in node.operands]
        if (first := _first_with_its_value(node, known)) is not node:
            firsts[node] = first
            node.op, node.operands = "", []
            node.leave("it only repeats another value")
        else:
            for x in node.operands or node.reads:
                readers[firsts.get(x, x)].append(node)
        if node in escaping:
            readers[first].append(None)
    return readers


def _forget_meaning(node: Node) -> None:
    if node.op and not node.reason:
        node.reason = next(x.reason for x in (node, *node.operands) if x.type is None)
    node.operands = []
    if node.op != "matmul":  # A report still counts it.
        node.op = ""


def _first_with_its_value(node: Node, known: dict[Hashable, Node]) -> Node:
    if node.op not in _IDLE:
        return node
    (x,) = node.operands
    while node.op == x.op == "reshape":
        x = x.operands[0]
    if node.type == x.type:
        return x
    return known.setdefault((node.op, x, node.type, *node.attrs.values()), node)
