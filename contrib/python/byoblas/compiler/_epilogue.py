"""Which operators cost nothing after a matmul, because its kernel does them as it writes.

The order is that of the runtime's `Epilogue`: scales, bias, activation, gate, residual, cast.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass, replace

from ._ir import ACTIVATIONS, Framework, Node, Operator, Size, Tensor

# One launch can write so many parts of a product, if their sizes are multiples of this.
_MAX_PARTS, _PART_COLUMNS = 3, 16


class _Done(enum.IntEnum):
    NOTHING = enum.auto()
    SCALE = enum.auto()
    BIAS = enum.auto()
    ACTIVATION = enum.auto()
    GATE = enum.auto()
    RESIDUAL = enum.auto()
    ALL = enum.auto()


@dataclass(frozen=True)
class Pending:
    """A matmul whose result is not written yet, and how far its epilogue has come."""

    matmul: Operator
    columns: Size
    done: _Done = _Done.NOTHING
    is_part: bool = False
    can_end: bool = True
    """Whether it could be written as it is. A part may need a gate to join it to the other one."""

    def then(self, step: _Done, after: _Done) -> "Pending | None":
        """With one more step, which may follow `after` at the latest."""
        if self.done > after:
            return None
        return replace(self, done=step, can_end=not self.is_part)


def extend(
    operator: Operator, pending: Callable[[Node], Pending | None], framework: Framework
) -> Pending | None:
    """The matmul that can go on to this operator. `pending` tells that of its inputs."""
    if operator.name == "matmul":
        return Pending(operator, (1, *operator.tensor.shape)[-1])
    inputs = operator.inputs[:1] if operator.name == "reshape" else operator.inputs
    matmuls = [pending(x) if isinstance(x, Node) else extend(x, pending, framework) for x in inputs]
    if len(inputs) == 1:
        return matmuls[0] and _unary(operator, matmuls[0], framework)
    sides = [
        (matmul, inputs[1 - side].tensor, matmuls[1 - side])
        for side, matmul in enumerate(matmuls[:2])
        if matmul and _squeezed(inputs[side].tensor) == _squeezed(operator.tensor)
    ]
    if operator.name == "add":
        results = [_add(operator.tensor, matmul, other, framework) for matmul, other, _ in sides]
    elif operator.name == "multiply":
        # A gate goes first, since its other factor could pass for a scale.
        results = [_gate(matmul, up) for matmul, _, up in sides]
        results += [_scale(operator.tensor, matmul, other) for matmul, other, _ in sides]
    else:
        results = []
    return next(filter(None, results), None)


def _squeezed(tensor: Tensor) -> list[Size]:
    return [size for size in tensor.shape if size != 1]


def _is_row(result: Tensor, matmul: Pending, other: Tensor) -> bool:
    return result.shape[-1:] == (matmul.columns,) and all(size == 1 for size in other.shape[:-1])


def _unary(operator: Operator, matmul: Pending, framework: Framework) -> Pending | None:
    match operator.name:
        case "reshape" | "part":
            return matmul
        case "split":
            return _split(operator, matmul, framework)
        case "scale":
            return matmul.then(_Done.SCALE, after=_Done.NOTHING)
        case "cast":
            is_exact = operator.tensor.dtype == "float32"
            return matmul.then(matmul.done if is_exact else _Done.ALL, after=_Done.RESIDUAL)
        case name if name in ACTIVATIONS:
            return matmul.then(_Done.ACTIVATION, after=_Done.BIAS)
    return None


def _split(split: Operator, matmul: Pending, framework: Framework) -> Pending | None:
    sizes, last = split.attrs["sizes"], len(split.tensor.shape) - 1
    is_of_columns = split.attrs["axis"] == last and sum(sizes) == matmul.columns
    if not is_of_columns or matmul.done not in (_Done.NOTHING, _Done.BIAS):
        return None
    fits = len(sizes) <= _MAX_PARTS and all(size % _PART_COLUMNS == 0 for size in sizes)
    return replace(matmul, columns=sizes[0], is_part=True, can_end=fits and framework.copies_slices)


def _add(result: Tensor, matmul: Pending, other: Tensor, framework: Framework) -> Pending | None:
    is_row = _is_row(result, matmul, other)
    if is_row and matmul.done <= _Done.SCALE:
        return matmul.then(_Done.BIAS, after=_Done.SCALE)
    # What is added to a batch of products is attention's mask.
    is_batch = len(matmul.matmul.inputs[1].tensor.shape) > 2
    if is_batch and framework.fuses_softmax:
        return None
    matrix = matmul.matmul.tensor.shape[-2:]
    is_matrix = result.shape[-2:] == other.shape[-2:] == matrix and set(other.shape[:-2]) <= {1}
    if is_row or is_matrix or _squeezed(other) == _squeezed(result):
        return matmul.then(_Done.RESIDUAL, after=_Done.GATE)
    return None


def _gate(matmul: Pending, up: Pending | None) -> Pending | None:
    if not up or up.matmul.inputs[0] is not matmul.matmul.inputs[0]:
        return None
    if matmul.done != _Done.ACTIVATION or up.done > _Done.BIAS:
        return None
    return replace(matmul, done=_Done.GATE, is_part=False, can_end=True)


def _scale(result: Tensor, matmul: Pending, other: Tensor) -> Pending | None:
    is_column = result.shape[-1:] == (matmul.columns,) and other.shape == (*result.shape[:-1], 1)
    if is_column or _is_row(result, matmul, other):
        return matmul.then(_Done.SCALE, after=_Done.SCALE)
    return None
