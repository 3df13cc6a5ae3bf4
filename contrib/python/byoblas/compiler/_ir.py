"""A framework's graph as the partitioner sees it, and the operators that stand for its nodes."""

import enum
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

FLOATS = ("float16", "bfloat16", "float32", "float64")
FP8 = ("float8_e4m3fn", "float8_e5m2")
ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh")
NORMS = ("rms_norm", "layer_norm")
VIEWS = ("reshape", "slice", "split", "part")

# An int, or a symbol of the front end's for a size that each call chooses. Equal symbols are equal
# sizes, and different ones may be too.
Size = Hashable


@dataclass(frozen=True)
class Tensor:
    """The type of a value."""

    dtype: str
    shape: tuple[Size, ...]
    device: str = ""

    def of(self, dtype: str) -> "Tensor":
        return replace(self, dtype=dtype)

    def shaped(self, *shape: Size) -> "Tensor":
        return replace(self, shape=shape)


@dataclass(eq=False)
class Node:
    """One value of the framework's graph.

    What it means is `op`, on `operands`. Each op is NumPy's or the graph format's of that name, and
    gives the node's type. Axes count from the front.

    - `matmul` (a, b, and a bias if any), `dequantize` (with the graph format's attributes), and
      `dequantize_axis` (codes, scale, zero; `axis`), which has a scale and a zero for each index
    - `add`, `subtract`, `multiply`, `divide`, `power`, `negative`, `cast`, `copy`
    - `square`, `sqrt`, `rsqrt`, `reciprocal`, `exp`, `erf`, `erfc`, and `ACTIVATIONS`
    - `mean`, `sum` and `variance`, over the last axis, which is kept; and `NORMS` (`epsilon`)
    - `reshape`, `broadcast`, `permute` (`axes`), and `slice` (`axis`, `begin`, `end` or None)
    """

    source: Any
    """The front end's own object for it. None for a number that is no tensor."""
    type: Tensor | None
    """None if it is not a tensor that a graph can describe."""
    names: tuple[str, ...] = ()
    """What a user may know it by: its own name, and then those of whatever it is part of."""
    label: str = ""
    """The framework's name for the operator, if it calls one."""
    reads: list["Node"] = field(default_factory=list)
    """What the framework reads to compute it."""

    op: str = ""
    operands: list["Node"] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    number: float | None = None
    """Its value, if it is a constant scalar."""
    is_weight: bool = False
    is_decoded: bool = False
    """It is floats that are made from weights alone, with integers among them."""

    operator: "Operator | None" = None
    """How byoblas would compute it."""
    reason: str = ""
    """Why the framework keeps it. A front end may set this too."""

    @property
    def tensor(self) -> Tensor:
        """Its type. Raises Unsupported."""
        if self.type is None:
            raise Unsupported(self.reason or "an operand is not a tensor of a known shape")
        return self.type

    def leave(self, reason: str) -> None:
        """Gives it to the framework."""
        self.operator, self.reason = None, reason


@dataclass(frozen=True)
class Framework:
    """What the policy must know of the compiler that keeps the rest of a model."""

    name: str
    copies_slices: bool
    """A slice may cost it a kernel, and is not just a view."""
    fuses_softmax: bool
    """Its softmax adds attention's mask as it reads the scores."""
    calls_vendor: bool
    """Its own matmuls are a vendor's library's, and not generated code."""


class Role(enum.Enum):
    """What decides whether an operator is worth taking."""

    MATMUL = enum.auto()
    NORM = enum.auto()
    ELEMENTWISE = enum.auto()
    VIEW = enum.auto()


@dataclass(frozen=True, eq=False)
class Operator:
    """A node of a byoblas graph. An input that the framework has no value for is an operator too.

    The name `part` picks the result `attrs["index"]` of a `split`, and takes no node.
    """

    name: str
    tensor: Tensor
    inputs: tuple["Node | Operator", ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)

    def steps(self) -> Iterator["Operator"]:
        """It and the operators within it, in the order in which they run."""
        for value in self.inputs:
            if isinstance(value, Operator):
                yield from value.steps()
        yield self

    def nodes(self) -> list[Node]:
        """The framework's values that it needs."""
        return [x for step in self.steps() for x in step.inputs if isinstance(x, Node)]

    def has(self, name: str) -> bool:
        """Whether it is that operator, or has one within it."""
        return any(step.name == name for step in self.steps())

    @property
    def role(self) -> Role:
        if self.has("matmul"):
            return Role.MATMUL
        if self.name in NORMS:
            return Role.NORM
        return Role.VIEW if self.name in VIEWS else Role.ELEMENTWISE


class Unsupported(Exception):
    """Its message says why a node stays with the framework."""


def is_static(*sizes: Size) -> bool:
    return all(isinstance(size, int) for size in sizes)


def holds(wide: str, narrow: str) -> bool:
    """Whether every value of one float type is a value of the other."""
    wider = ("float64",) if narrow == "float32" else ("float32", "float64")
    return narrow in FLOATS and (wide == narrow or (narrow != "float64" and wide in wider))


def unwidened(node: Node) -> Node:
    """The node before any casts that changed none of its values."""
    while node.op == "cast" and holds(node.tensor.dtype, node.operands[0].tensor.dtype):
        node = node.operands[0]
    return node
