"""Writes a group as a byoblas graph."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from byoblas._builder import Builder, Value

from ._ir import Node, Operator, Tensor
from ._partition import Group

_SYMBOLIC = -1


@dataclass(frozen=True)
class Call:
    """A graph names none of the framework's values, so layers share one, and its plans."""

    symbol: str
    graph: str
    """As JSON, in the form that TVM's own codegen writes."""
    arguments: list[Node]
    operators: tuple[str, ...]


def write_call(group: Group, is_stable: Callable[[Node], bool] = lambda _: False) -> Call:
    """Every operand is an input. It is marked as a stable weight if `is_stable`."""
    writer = _Writer(is_stable)
    for node in group.members:
        assert node.operator is not None
        writer.values[node] = writer.write(node.operator)[0]
    text = writer.graph._to_tvm_json(*(writer.values[node] for node in group.outputs))
    # The plug-in ignores the marks of a graph whose symbol has 12 digits, as release 0.1's had.
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    symbol = "_".join(["byoblas", *writer.operators[:3], digest])
    return Call(symbol, text, writer.arguments, tuple(writer.operators))


def _declaration(tensor: Tensor) -> tuple[str, list[int]]:
    return tensor.dtype, [size if isinstance(size, int) else _SYMBOLIC for size in tensor.shape]


class _Writer:
    def __init__(self, is_stable: Callable[[Node], bool]) -> None:
        self.graph = Builder()
        self.values: dict[Node, Value] = {}
        self.arguments: list[Node] = []
        self.operators: list[str] = []
        self._is_stable = is_stable
        self._splits: dict[Hashable, list[Value]] = {}

    def write(self, operator: Operator) -> list[Value]:
        if operator.name == "part":
            (split,) = operator.inputs
            assert isinstance(split, Operator)
            key = split.inputs[0], split.attrs["axis"], *split.attrs["sizes"]
            if key not in self._splits:
                self._splits[key] = self.write(split)
            return [self._splits[key][operator.attrs["index"]]]
        inputs = [
            self._value(x) if isinstance(x, Node) else self.write(x)[0] for x in operator.inputs
        ]
        dtype, shape = _declaration(operator.tensor)
        shapes = [shape]
        if operator.name == "split":
            axis = operator.attrs["axis"]
            shapes = [[*shape[:axis], n, *shape[axis + 1 :]] for n in operator.attrs["sizes"]]
        self.operators.append(operator.name)
        results = [(dtype, shape) for shape in shapes]
        name = f"byoblas.{operator.name}"
        return self.graph._declared_kernel(name, inputs, results, operator.attrs)

    def _value(self, node: Node) -> Value:
        if node not in self.values:
            name = f"{'w' if node.is_weight else 'x'}{len(self.arguments)}"
            stable = self._is_stable(node)
            self.values[node] = self.graph.input(name, *_declaration(node.tensor), stable=stable)
            self.arguments.append(node)
        return self.values[node]
