"""Decides which of a run of pure nodes go to byoblas, and groups them into calls.

Every matmul that has an operator is taken. Any other node is taken only where it saves a kernel or
joins two matmuls, since the framework would otherwise fuse it into kernels of its own.

A node's *stage* counts how often values pass from byoblas back to the framework on the way to it.
Taken nodes of one stage can share a call without making a cycle, and neighbours do.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from ._epilogue import Pending, extend
from ._ir import Framework, Node, Operator, Role

_ALONE = "it is not next to a matmul that byoblas runs"


@dataclass(eq=False)
class Group:
    """The nodes of one call, in order."""

    members: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)


def partition(
    nodes: Sequence[Node], escaping: Container[Node], framework: Framework
) -> list[Node | Group]:
    """The calls and the framework's own nodes, in an order that they can run in."""
    while True:
        attempt = _Attempt(nodes, escaping)
        if not attempt.trim(framework):
            return attempt.schedule()


def _first_input(operator: Operator) -> Node | Operator:
    """The rows that a matmul multiplies, or what a view shows."""
    steps = list(operator.steps())
    return next((step for step in steps if step.name == "matmul"), steps[0]).inputs[0]


class _Attempt:
    """One grouping. Leaving a node to the framework changes stages, and so takes another."""

    def __init__(self, nodes: Sequence[Node], escaping: Container[Node]) -> None:
        self._escaping = escaping
        self._stages: dict[Node, int] = {}
        self._taken: dict[Node, Operator] = {}
        self._sources: dict[Node, list[Node]] = {}
        self._readers: dict[Node, list[Node]] = defaultdict(list)
        self._groups: dict[Node, Group] = {}
        self._select(nodes)
        self._live = self._find_live(nodes)
        self._connect()

    def trim(self, framework: Framework) -> bool:
        """Gives back what would cost byoblas a kernel of its own. Returns whether any did."""
        before = len(self._taken)
        epilogues = self._find_epilogues(framework)
        for group in dict.fromkeys(self._groups.values()):
            has_matmul = any(self._taken[node].role is Role.MATMUL for node in group.members)
            for node in reversed(group.members):
                if reason := self._objection(node, node in epilogues) if has_matmul else _ALONE:
                    node.leave(reason)
                    del self._taken[node], self._groups[node]
        return len(self._taken) < before

    def schedule(self) -> list[Node | Group]:
        """Keeps the original order as far as it can, so that values live no longer than before."""
        for node in self._live:
            if node not in self._taken:
                node.leave(node.reason or _ALONE)
            elif self._is_output(node):
                self._groups[node].outputs.append(node)

        done: dict[Node | Group, None] = {}
        for node in self._live:
            # A call is made when its first result is needed, or else in its last member's place.
            unit = self._unit(node)
            if unit in done or (isinstance(unit, Group) and node is not unit.members[-1]):
                continue
            path = [(unit, self._needs(unit))]
            while path:
                need = next((need for need in path[-1][1] if need not in done), None)
                if need is None:
                    done[path.pop()[0]] = None
                else:
                    path.append((need, self._needs(need)))
        return list(done)

    def _select(self, nodes: Sequence[Node]) -> None:
        prologues: set[Node | Operator] = set()
        for node in reversed(nodes):
            role = node.operator and node.operator.role
            if node.operator and (role is Role.MATMUL or (role is Role.VIEW and node in prologues)):
                prologues.add(_first_input(node.operator))

        for node in nodes:
            if (operator := node.operator) is not None:
                sources = [x for x in operator.nodes() if x in self._stages]
                stage = max((self._stages[source] for source in sources), default=0)
                if (
                    operator.role is Role.MATMUL
                    or (operator.role is Role.NORM and node in prologues)
                    or any(x in self._taken and self._stages[x] == stage for x in sources)
                ):
                    self._taken[node] = operator
                    self._sources[node], self._stages[node] = sources, stage
                    continue
            sources = self._sources[node] = [x for x in node.reads if x in self._stages]
            self._stages[node] = max(
                (self._stages[source] + (source in self._taken) for source in sources), default=0
            )

    def _find_live(self, nodes: Sequence[Node]) -> list[Node]:
        """Drops the nodes that are now only read through, and notes who reads the others."""
        had_readers = {source for node in nodes for source in node.reads}
        live = []
        for node in reversed(nodes):
            if node in had_readers and not self._is_used(node):
                self._taken.pop(node, None)
                continue
            live.append(node)
            for source in self._sources[node]:
                self._readers[source].append(node)
        return live[::-1]

    def _connect(self) -> None:
        """Groups the nodes of a stage that read each other, and matmuls of one input."""
        neighbours: dict[Node, list[Node]] = defaultdict(list)
        first_readers: dict[tuple[Node, int], Node] = {}
        for node, operator in self._taken.items():
            stage = self._stages[node]
            near = [source for source in self._sources[node] if source in self._taken]
            rows = _first_input(operator)
            if operator.role is Role.MATMUL and isinstance(rows, Node) and not rows.is_weight:
                near.append(first_readers.setdefault((rows, stage), node))
            for other in near:
                if self._stages[other] == stage:
                    neighbours[node].append(other)
                    neighbours[other].append(node)

        for node in self._taken:
            group = self._groups.get(node) or Group()
            group.members.append(node)
            reached = [node]
            while reached:
                if (other := reached.pop()) not in self._groups:
                    self._groups[other] = group
                    reached += neighbours[other]

    def _find_epilogues(self, framework: Framework) -> set[Node]:
        """The nodes that are written as a matmul ends, with no kernel of their own."""
        matmuls: dict[Node, Pending | None] = {}
        for node, operator in self._taken.items():
            inputs = {x: matmuls[x] for x in self._sources[node] if self._can_extend(node, x)}
            matmuls[node] = extend(operator, inputs.get, framework)
        return {node for node, matmul in matmuls.items() if matmul and matmul.can_end}

    def _can_extend(self, node: Node, source: Node) -> bool:
        """Whether `source` need not be written for the sake of anything but `node`."""
        group = self._groups[node]
        if self._groups.get(source) is not group or self._is_output(source):
            return False
        readers = [self._taken[reader] for reader in self._readers[source]]
        # A reshape's second input lends only its shape, and the parts of a split read it once.
        reads = sum(r.name != "reshape" or r.inputs[0] is source for r in readers)
        return reads == 1 or all(reader.has("split") for reader in readers)

    def _objection(self, node: Node, is_epilogue: bool) -> str:
        if not self._is_used(node):
            return "its result is not used"
        role, group = self._taken[node].role, self._groups[node]
        if is_epilogue or role in (Role.MATMUL, Role.NORM):
            return ""
        if role is Role.VIEW and self._is_output(node):
            return "byoblas would have to copy its result"
        is_interior = any(self._groups.get(reader) is group for reader in self._readers[node])
        return "" if is_interior else "it would take byoblas a kernel of its own"

    def _is_used(self, node: Node) -> bool:
        return node in self._escaping or bool(self._readers[node])

    def _is_output(self, node: Node) -> bool:
        group = self._groups[node]
        return node in self._escaping or any(
            self._groups.get(reader) is not group for reader in self._readers[node]
        )

    def _unit(self, node: Node) -> Node | Group:
        return self._groups.get(node, node)

    def _needs(self, unit: Node | Group) -> Iterator[Node | Group]:
        members = unit.members if isinstance(unit, Group) else [unit]
        needs = (self._unit(source) for member in members for source in self._sources[member])
        return (need for need in needs if need is not unit)
