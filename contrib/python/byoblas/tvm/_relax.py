"""Small questions about Relax's expressions and types."""

from typing import Any

from tvm import ir, relax, tirx

_TARGETS = ("llvm", "c", "cuda", "rocm")
_MAX_RANK = 32

# TVM 0.27 moved this class out of Relax, and renamed its member.
_CONSTANT, _VALUES = (ir.Constant, "value") if hasattr(ir, "Constant") else (relax.Constant, "data")


def operator_of(value: ir.Expr | None) -> str | None:
    """The name of the operator that `value` calls, if it calls one."""
    if isinstance(value, ir.Call) and isinstance(value.op, ir.Op):
        return str(value.op.name)
    return None


def is_constant(value: ir.Expr) -> bool:
    """Whether it is a tensor whose values are part of the module."""
    return isinstance(value, _CONSTANT) and isinstance(value.ty, relax.TensorType)


def values_of(constant: ir.Expr) -> Any:
    """As a NumPy array."""
    return getattr(constant, _VALUES).numpy()


def axes_of(permute: ir.Call) -> list[int]:
    """Of a `permute_dims`, counted from the front."""
    rank = permute.args[0].ty.ndim
    axes = reversed(range(rank)) if permute.attrs.axes is None else permute.attrs.axes
    return [int(axis) % rank for axis in axes]


def swaps_last_axes(permute: ir.Call) -> bool:
    """Whether a `permute_dims` is a matrix transpose, and moves no other axis."""
    rank = permute.args[0].ty.ndim
    return axes_of(permute) == [*range(rank - 2), rank - 1, rank - 2]


def objection_to(tensor: ir.Type) -> str:
    """Why a graph cannot describe a value of this type; empty if it can."""
    if not isinstance(tensor, relax.TensorType) or not isinstance(tensor.shape, relax.ShapeExpr):
        return "a shape is unknown"
    if tensor.ndim > _MAX_RANK:
        return f"the rank is past the limit of {_MAX_RANK}"
    if tensor.vdevice is not None and tensor.vdevice.target.kind.name not in _TARGETS:
        return f"byoblas does not run on {tensor.vdevice.target.kind.name}"
    return ""


def declaration_of(tensor: relax.TensorType) -> tuple[str, list[int]]:
    """The tensor's element type and shape, as `Builder` takes them."""
    return str(tensor.dtype), [int(n) if isinstance(n, tirx.IntImm) else -1 for n in tensor.shape]
