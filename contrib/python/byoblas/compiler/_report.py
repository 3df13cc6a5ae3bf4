"""What the partitioner has done to a model."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ._ir import Node
from ._writer import Call

_MAX_LINES = 8


@dataclass(frozen=True)
class Subgraph:
    """One call to byoblas."""

    function: str
    """The Relax function, or the graph of torch.compile, that makes the call."""
    operators: tuple[str, ...]
    """The byoblas operators that it runs, in order, such as `matmul` and `rms_norm`."""


@dataclass(frozen=True)
class Left:
    """One operator that stays with the framework."""

    function: str
    variable: str
    """The name of its result in Relax, and of its module in PyTorch."""
    operator: str
    """Such as `relax.nn.softmax`."""
    reason: str
    """For people to read; the wording may change."""
    is_matmul: bool = False


@dataclass(frozen=True)
class Report:
    """The calls of a model, in the order of its functions. `print` gives a summary."""

    subgraphs: tuple[Subgraph, ...]
    left: tuple[Left, ...]
    framework: str = "TVM"
    notes: tuple[str, ...] = ()
    """What kept byoblas out of a whole function or model."""

    @property
    def matmuls_taken(self) -> int:
        return sum(subgraph.operators.count("matmul") for subgraph in self.subgraphs)

    @property
    def matmuls(self) -> int:
        """All that the model has, outside the framework's own fused operators."""
        return self.matmuls_taken + sum(left.is_matmul for left in self.left)

    def __str__(self) -> str:
        keeps = f"{self.framework} keeps"
        total = (
            f"byoblas runs {self.matmuls_taken} of {_count(self.matmuls, 'matmul')}, in"
            f" {_count(len(self.subgraphs), 'call')}. {keeps} {_count(len(self.left), 'operator')}."
        )
        calls = (", ".join(op for op in s.operators if op != "reshape") for s in self.subgraphs)
        matmuls = (f"{keeps} a matmul: {op.reason}" for op in self.left if op.is_matmul)
        lines = [total, *self.notes, *_counted(calls), *_counted(matmuls)]
        if others := Counter(op.operator for op in self.left if not op.is_matmul):
            names = [f"{name} ({count})" for name, count in others.most_common(_MAX_LINES)]
            lines.append(f"{keeps} {', '.join(names + ['...'] * (len(others) > _MAX_LINES))}")
        return "\n".join(lines)


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _counted(texts: Iterable[str]) -> list[str]:
    counts = Counter(texts).most_common()
    lines = [f"{count:5} x {text}" for text, count in counts[:_MAX_LINES]]
    rest = sum(count for _, count in counts[_MAX_LINES:])
    return lines + [f"{rest:5} x others"] * (rest > 0)


@dataclass
class Reporter:
    """Collects a report as a front end writes its graph back."""

    framework: str
    subgraphs: list[Subgraph] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, function: str, unit: Call | Node) -> None:
        if isinstance(unit, Call):
            self.subgraphs.append(Subgraph(function, unit.operators))
        elif unit.label:
            is_matmul = unit.op == "matmul"
            self.left.append(Left(function, unit.names[0], unit.label, unit.reason, is_matmul))

    def report(self) -> Report:
        notes = tuple(dict.fromkeys(self.notes))
        return Report(tuple(self.subgraphs), tuple(self.left), self.framework, notes)
