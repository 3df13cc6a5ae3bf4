"""Decides what byoblas runs of a framework's graph. It imports no framework.

A front end reads each run of pure operations into `Node`s, calls `plan`, and writes back one call
for each `Group`. Nothing is rewritten on the way: recognising a node only gives it a second
definition, so the framework's own can always be kept. docs/architecture.md has the steps.
"""

from collections.abc import Collection, Container, Sequence

from ._aliases import see_through
from ._ir import FLOATS, Framework, Node, Size, Tensor, Unsupported
from ._matmul import PRODUCTS, is_left_out, patterns_of
from ._operators import choose_operators
from ._partition import Group, partition
from ._quantized import mark_decoded
from ._report import Left, Report, Reporter, Subgraph
from ._writer import Call, write_call

__all__ = [
    "FLOATS",
    "PRODUCTS",
    "Call",
    "Framework",
    "Group",
    "Left",
    "Node",
    "Report",
    "Reporter",
    "Size",
    "Subgraph",
    "Tensor",
    "Unsupported",
    "is_left_out",
    "patterns_of",
    "plan",
    "write_call",
]


def plan(
    nodes: Sequence[Node],
    escaping: Container[Node],
    framework: Framework,
    leave_out: Collection[str],
) -> list[Node | Group]:
    """The calls to byoblas and the nodes that the framework keeps, in an order that can run.

    Args:
        nodes: Pure operations, in the order of their dependencies.
        escaping: Those that are read after them.
        framework: Whose graph it is.
        leave_out: Shell patterns. A matmul stays with the framework if one matches a name of it.
    """
    mark_decoded(nodes)
    choose_operators(nodes, see_through(nodes, escaping), framework, leave_out)
    return partition(nodes, escaping, framework)
