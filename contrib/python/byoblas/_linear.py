"""One dense layer, without a graph to keep."""

import functools
from typing import Any, Literal

from byoblas._builder import Builder, DType
from byoblas._caller import Caller
from byoblas._errors import InvalidArgumentError, InvalidGraphError
from byoblas._frameworks import DESCRIBED, Array, dtype_name, framework_of
from byoblas._untraced import is_traced, untraced

Activation = Literal["relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"]

_ACTIVATIONS = {
    None: lambda _, x: x,
    "relu": Builder.relu,
    "gelu": Builder.gelu,
    "gelu_tanh": Builder.gelu_tanh,
    "silu": Builder.silu,
    "sigmoid": Builder.sigmoid,
    "tanh": Builder.tanh,
}


# Every size is symbolic and the weights are inputs, so these graphs are few and hold no arrays.
@functools.lru_cache(maxsize=256)
@untraced
def _layer(dtype: DType, rank: int, bias: bool, activation: str | None, residual: bool) -> Caller:
    if activation not in _ACTIVATIONS:
        raise InvalidArgumentError(
            f"linear: expected an activation of {list(_ACTIVATIONS)}, but got {activation!r}"
        )
    result = "int32" if dtype_name(dtype) == "int8" else dtype
    b = Builder("linear")
    y = b.matmul(b.input("x", dtype, [-1] * rank), b.input("w", dtype, [-1, -1]), transpose_b=True)
    if bias:
        y = b.add(y, b.input("bias", result, [-1]))
    y = _ACTIVATIONS[activation](b, y)
    if residual:
        y = b.add(y, b.input("residual", result, [-1] * rank))
    try:
        return b.build(y)._caller
    except InvalidGraphError as error:  # Only the type or rank of x can have caused it.
        raise InvalidArgumentError(*error.args) from None


def layer_and_inputs(
    x: Array, w: Array, bias: Array | None, activation: str | None, residual: Array | None
) -> tuple[Caller, tuple[Array, ...]]:
    like = x if type(x) in DESCRIBED else framework_of(x).described(x)
    layer = _layer(like.dtype, like.ndim, bias is not None, activation, residual is not None)
    inputs = (x, w) if bias is None else (x, w, bias)
    return layer, inputs if residual is None else (*inputs, residual)


def linear(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    activation: Activation | None = None,
    residual: Array | None = None,
    out: Array | None = None,
) -> Any:
    """Computes `activation(x @ w.T + bias) + residual`, fused, as a call of a `Graph` would.

    Args:
        x: Of shape [..., k]. The other arrays and the result have its type; with int8, all but `w`
            are int32.
        w: Of shape [n, k], as `torch.nn.Linear` keeps it. For a [k, n] matrix, pass its `.T`.
        bias: Of shape [n].
        activation: "gelu" is the erf form.
        residual: Of the result's shape, or with sizes of 1 in it. It may also be `out`.
        out: Where to write. By default, the framework of `x` allocates the result.

    Returns:
        The result, of shape [..., n].
    """
    if is_traced():
        from byoblas.torch import _tracing

        if _tracing.are_tensors(x, w, bias, residual, out):
            return _tracing.linear(x, w, bias, activation, residual, out=out)
    layer, inputs = layer_and_inputs(x, w, bias, activation, residual)
    return layer.call(inputs, out)
