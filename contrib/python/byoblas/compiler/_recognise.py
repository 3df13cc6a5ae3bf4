"""Recognises norms and activations that are spelt out in pieces.

The pieces are multiplied out, as a polynomial in the input, and compared with the function's own
formula. So their order and grouping do not matter, while every constant, exponent and axis does.
"""

import itertools
import math
from collections.abc import Callable, Iterator

from ._algebra import (
    INPUT,
    NotPolynomial,
    Polynomial,
    apply,
    atom,
    constant,
    mean,
    power,
    reciprocal,
    variance,
)
from ._aliases import Readers
from ._ir import FLOATS, NORMS, Node, Operator, holds, unwidened

_MAX_PIECES = 32
_TANH_SLOPE = math.sqrt(2 / math.pi)

# How far a coefficient may be off if its constants were stored in that type. It is the product of
# two at most, and sources give them to six digits or more.
_TOLERANCES = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 4e-6, "float64": 1e-14}


def _cubic(x: Polynomial) -> Polynomial:
    return (x + x * x * x * 0.044715) * _TANH_SLOPE


# The first formula of each is also what a whole operator of that name is expanded to.
_ACTIVATIONS: dict[str, list[Callable[[Polynomial], Polynomial]]] = {
    "gelu": [lambda x: x * 0.5 * (apply("erf", x * math.sqrt(0.5)) + 1)],
    "gelu_tanh": [
        lambda x: x * 0.5 * (apply("tanh", _cubic(x)) + 1),
        lambda x: x * apply("sigmoid", _cubic(x) * 2),
    ],
    "silu": [lambda x: x * apply("sigmoid", x)],
    "sigmoid": [lambda x: apply("sigmoid", x)],
}


def _norm(name: str, epsilon: float, x: Polynomial, *parameters: Polynomial) -> Polynomial:
    if name == "layer_norm":
        x -= mean(x)
    y = x * apply("rsqrt", mean(x * x) + epsilon)
    if parameters:
        y *= parameters[0]
    return y + parameters[1] if len(parameters) > 1 else y


_ARITHMETIC: dict[str, Callable[..., Polynomial]] = {
    "cast": lambda x: x,
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a * reciprocal(b),
    "negative": lambda x: x * -1,
    "square": lambda x: x * x,
    "reciprocal": reciprocal,
    "power": power,
    "mean": mean,
    "variance": variance,
    "erfc": lambda x: apply("erf", x * -1) + 1,
}
_FUNCTIONS = ("sqrt", "rsqrt", "exp", "erf", "tanh")
_PIECES = {*_ARITHMETIC, *_FUNCTIONS, *_ACTIVATIONS, *NORMS, "sum"}


def recognise(root: Node, readers: Readers) -> Operator | None:
    """The norm, the activation or the gate that `root` is the last piece of, if any."""
    if root.op not in ("cast", "add", "subtract", "multiply", "divide", "reciprocal", "power"):
        return None
    found = []
    for x in _possible_inputs(root):
        try:
            expansion = _Expansion(root, x)
            if expansion.is_faithful(readers):
                found += [*_as_activation(expansion), *_as_norm(expansion)]
        except NotPolynomial:
            continue
    # A layer norm is also the RMS norm of a value inside it.
    return max(found, key=lambda operator: operator.name == "layer_norm", default=None)


def _possible_inputs(root: Node) -> list[Node]:
    """The values of its shape that it is made from by a few pieces, nearest first."""
    reached = [root]
    for node in reached:
        if node.op in _PIECES and len(reached) < 2 * _MAX_PIECES:
            reached += [x for x in dict.fromkeys(node.operands) if x not in reached]
    if all(
        node.op in _ARITHMETIC.keys() - {"power", "erfc"} for node in reached if node.op in _PIECES
    ):
        return []  # No function is among them.
    alike = (unwidened(x) for x in reached[1:] if x.tensor.shape == root.tensor.shape)
    return [x for x in dict.fromkeys(alike) if x.number is None and x.tensor.dtype in FLOATS]


class _Expansion:
    """`root` as a polynomial in `x`. Whatever is not made from `x` is an atom."""

    def __init__(self, root: Node, x: Node) -> None:
        self.root, self.x = root, x
        self._pieces: list[Node] = []
        self._known: dict[Node, Polynomial | None] = {}
        self._is_exact = root.tensor.dtype == x.tensor.dtype == "float64"
        self._tolerance = _TOLERANCES["float64" if self._is_exact else "float32"]
        polynomial = self._expand(root)
        if polynomial is None or polynomial.function() is None:
            raise NotPolynomial
        self.polynomial = polynomial
        self.others = [other for other in polynomial.atoms() if isinstance(other, Node)]

    def equals(self, formula: Polynomial) -> bool:
        return self.polynomial.is_close(formula, self._tolerance)

    def is_faithful(self, readers: Readers) -> bool:
        """Whether one operator can replace the pieces: none is needed elsewhere, none rounds more
        coarsely than both ends, and none asks for more precision than the operator would have."""
        ends = self.x.tensor.dtype, self.root.tensor.dtype
        inner = [piece for piece in self._pieces if piece is not self.root]
        return (
            all(reader in self._pieces for piece in inner for reader in readers[piece])
            and all(any(holds(p.tensor.dtype, end) for end in ends) for p in self._pieces)
            and (self._is_exact or all(p.tensor.dtype != "float64" for p in self._pieces))
        )

    def _expand(self, node: Node) -> Polynomial | None:
        """None if it does not depend on `x` through pieces."""
        if unwidened(node) is self.x:
            return atom(INPUT)
        if node.op not in _PIECES:
            return None
        if node not in self._known:
            if len(self._known) > 2 * _MAX_PIECES:
                return None  # It becomes an atom, which is right whatever it is made from.
            self._known[node] = None
            operands = [self._expand(operand) for operand in node.operands]
            if any(operands):
                self._pieces.append(node)
                pairs = zip(operands, node.operands, strict=True)
                self._known[node] = _combine(node, [p or self._leaf(x, node) for p, x in pairs])
        return self._known[node]

    def _leaf(self, node: Node, reader: Node) -> Polynomial:
        node = unwidened(node)
        if node.number is None:
            return atom(node)
        # Only a factor that was rounded excuses an error: not 0.5 or a count, nor an epsilon.
        if reader.op in ("multiply", "divide") and not (node.number * 16).is_integer():
            self._tolerance = max(self._tolerance, _TOLERANCES.get(node.tensor.dtype, 0))
        return constant(node.number)


def _combine(node: Node, operands: list[Polynomial]) -> Polynomial:
    if node.op in _ARITHMETIC:
        return _ARITHMETIC[node.op](*operands)
    if node.op in _FUNCTIONS:
        return apply(node.op, *operands)
    if node.op in _ACTIVATIONS:
        return _ACTIVATIONS[node.op][0](*operands)
    if node.op in NORMS:
        return _norm(node.op, node.attrs["epsilon"], *operands)
    count = node.operands[0].tensor.shape[-1]
    if not isinstance(count, int):
        raise NotPolynomial
    return mean(*operands) * count


def _as_activation(expansion: _Expansion) -> Iterator[Operator]:
    """Alone, or times one other tensor, which an exporter may have put among its factors."""
    x, result, others = expansion.x, expansion.root.tensor, expansion.others
    if len(others) > 1 or any(other.tensor.dtype not in FLOATS for other in others):
        return
    factor = atom(others[0]) if others else constant(1)
    for name, formulas in _ACTIVATIONS.items():
        if any(expansion.equals(formula(atom(INPUT)) * factor) for formula in formulas):
            activation = Operator(name, result, (x,))
            yield Operator("multiply", result, (activation, *others)) if others else activation


def _as_norm(expansion: _Expansion) -> Iterator[Operator]:
    x, function = expansion.x, expansion.polynomial.function()
    if function is None or function.name != "rsqrt" or len(expansion.others) > 2:
        return
    epsilon = function.argument.constant_term()
    is_row = (p.tensor.shape == x.tensor.shape[-1:] for p in expansion.others)
    if (
        epsilon < 0
        or not all(is_row)
        or any(p.tensor.dtype not in FLOATS for p in expansion.others)
    ):
        return
    for name in NORMS if len(expansion.others) < 2 else ["layer_norm"]:
        for given in itertools.permutations(expansion.others):
            if expansion.equals(_norm(name, epsilon, atom(INPUT), *map(atom, given))):
                inputs = (x, *map(norm_weight, given[:1]), *given[1:])
                yield Operator(name, expansion.root.tensor, inputs, {"epsilon": epsilon})


def norm_weight(weight: Node) -> Node | Operator:
    """Takes in the sum of Gemma's 1 + w, which costs a norm nothing."""
    if weight.op == "add":
        for w, one in itertools.permutations(weight.operands):
            if one.number == 1 and w.tensor.dtype in FLOATS:
                return Operator("add_scalar", weight.tensor, (unwidened(w),), {"addend": 1.0})
    return weight
