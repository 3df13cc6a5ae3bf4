"""Reads a run of Relax bindings, with no write in place among them, as the compiler's nodes."""

import itertools
from collections.abc import Container, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import ir, relax, tirx

from byoblas.compiler import Node, Size, Tensor, Unsupported

from ._relax import axes_of, is_constant, objection_to, operator_of, values_of
from ._tir_decoder import decoding_of

# The operators whose arguments are their operands, and that have no attributes to look at.
_PLAIN = {
    **{
        f"relax.{name}": name
        for name in (
            *("matmul", "add", "subtract", "multiply", "divide", "power", "negative", "square"),
            *("sqrt", "rsqrt", "exp", "erf", "tanh", "sigmoid"),
        )
    },
    **{f"relax.nn.{name}": name for name in ("relu", "gelu", "gelu_tanh", "silu")},
    "relax.astype": "cast",
}
# Those whose result's type says what they do to their first argument.
_SHAPING = {
    **{f"relax.{name}": "reshape" for name in ("reshape", "flatten", "squeeze", "expand_dims")},
    "relax.broadcast_to": "broadcast",
}
_REDUCTIONS = {f"relax.{name}": name for name in ("mean", "sum", "variance")}
_NORMS = {f"relax.nn.{name}": name for name in ("rms_norm", "layer_norm")}

_Meaning = tuple[str, Sequence[ir.Expr], dict[str, Any]]  # The op, its operands and attributes.


class Reader:
    """The `source` of a binding's node is the binding, and that of any other is its expression."""

    def __init__(self, mod: tvm.IRModule, function: str, weights: Container[ir.Var]) -> None:
        self._mod = mod
        self._function = function
        self._weights = weights
        self._nodes: dict[ir.Expr, Node] = {}
        self._values: dict[ir.Var, ir.Expr] = {}
        self._foldable: set[ir.Var] = set()
        self._symbols: list[ir.Expr] = []

    def read(self, binding: relax.Binding, free: Sequence[ir.Var]) -> Node:
        """`free` holds the variables that the binding reads."""
        var, value = binding.var, binding.value
        node = self._nodes[var] = self._new(binding, var)
        node.label = operator_of(value) or ""
        reads = [x for x in free if not ir.is_prim_expr(x)] + _constants_in(value)
        node.reads = [self._node(x) for x in reads]
        self._values[var] = value
        try:
            if isinstance(binding, relax.MatchCast):
                raise Unsupported("it is the value of a match_cast")
            node.op, operands, node.attrs = self._meaning(value)
            node.operands = [self._node(x) for x in operands]
        except Unsupported as reason:
            node.reason = str(reason)
        if all(x in self._foldable for x in free):
            self._foldable.add(var)
            node.reason = "it reads only constants, so TVM can fold it"
        if node.op == "dequantize_axis" and is_constant(zero := operands[2]):
            values = set(values_of(zero).flat)
            if len(values) == 1:
                node.operands[2] = Node(None, node.operands[2].type, number=float(values.pop()))
        return node

    def _new(self, source: Any, value: ir.Expr) -> Node:
        node = Node(source, None, reason=objection_to(value.ty))
        if not node.reason:
            shape = tuple(map(self._size, value.ty.shape))
            node.type = Tensor(str(value.ty.dtype), shape)
        node.names = (value.name if isinstance(value, ir.Var) else "", self._function)
        node.is_weight = value in self._weights or is_constant(value)
        return node

    def _node(self, value: ir.Expr) -> Node:
        if value not in self._nodes:
            node = self._nodes[value] = self._new(value, value)
            if is_constant(value) and value.ty.ndim == 0:
                node.number = float(values_of(value))
        return self._nodes[value]

    def _size(self, size: ir.Expr) -> Size:
        if isinstance(size, tirx.IntImm):
            return int(size)
        # Two variables may have one name, so only their structure tells sizes apart.
        for index, symbol in enumerate(self._symbols):
            if tvm_ffi.structural_equal(size, symbol):
                return f"s{index}"
        self._symbols.append(size)
        return f"s{len(self._symbols) - 1}"

    def _meaning(self, value: ir.Expr) -> _Meaning:
        if isinstance(value, ir.Var):
            return "copy", [value], {}
        if isinstance(value, relax.TupleGetItem):
            return _part(self._values.get(value.tuple_value), value.index)
        name = operator_of(value) or ""
        if name in _PLAIN:
            return _PLAIN[name], value.args, {}
        if name in _SHAPING:
            return _SHAPING[name], [value.args[0]], {}
        if name in _REDUCTIONS:
            _require_last_axis(value.args[0], value.attrs.axis if value.attrs.keepdims else None)
            return _REDUCTIONS[name], value.args, {}
        if name in _NORMS:
            return _norm(_NORMS[name], value)
        match name:
            case "relax.permute_dims" if value.args[0].ty.ndim >= 0:
                return "permute", value.args, {"axes": axes_of(value)}
            case "relax.dequantize" if value.args[0].ty.ndim > 0:
                axis = int(value.attrs.axis) % value.args[0].ty.ndim
                return "dequantize_axis", value.args, {"axis": axis}
            case "relax.strided_slice":
                return _slice(value)
            case "relax.call_tir":
                return self._tir(value)
            case "relax.split":
                raise Unsupported("byoblas would have to copy its result")
        raise Unsupported("byoblas has no such operator")

    def _tir(self, call: ir.Call) -> _Meaning:
        callee, operands = call.args[:2]
        is_known = isinstance(callee, ir.GlobalVar) and isinstance(operands, relax.Tuple)
        if is_known and (found := decoding_of(self._mod[callee], operands.fields, call.ty)):
            order, attrs = found
            return "dequantize", [operands.fields[i] for i in order], attrs
        raise Unsupported("it is TIR, and byoblas takes operators only before LegalizeOps")


def _constants_in(value: ir.Expr) -> list[ir.Expr]:
    if isinstance(value, ir.Call | relax.Tuple):
        parts = value.args if isinstance(value, ir.Call) else value.fields
        return [constant for part in parts for constant in _constants_in(part)]
    return [value] if is_constant(value) else []


def _require_last_axis(x: ir.Expr, axes: Sequence[Any] | None) -> None:
    if [int(axis) for axis in axes or ()] not in ([-1], [x.ty.ndim - 1]):
        raise Unsupported("it is not over the last axis alone")


def _norm(name: str, call: ir.Call) -> _Meaning:
    _require_last_axis(call.args[0], call.attrs.axes)
    if name == "layer_norm" and not (call.attrs.center and call.attrs.scale):
        raise Unsupported("it has `center` or `scale` off")
    return name, call.args, {"epsilon": call.attrs.epsilon}


def _part(split: ir.Expr | None, index: int) -> _Meaning:
    if split is None or operator_of(split) != "relax.split":
        raise Unsupported("byoblas has no such operator")
    x = split.args[0]
    parts = split.ty.fields if isinstance(split.ty, ir.TupleType) else []
    if not parts or any(map(objection_to, (x.ty, *parts))):
        raise Unsupported("a shape is unknown")
    axis = int(split.attrs.axis) % x.ty.ndim
    whole, *sizes = (_integer(tensor.shape[axis]) for tensor in (x.ty, *parts))
    if sum(sizes) != whole:
        raise Unsupported("its parts do not add up to the whole")
    cuts = list(itertools.accumulate(sizes, initial=0))
    return "slice", [x], {"axis": axis, "begin": cuts[index], "end": cuts[index + 1]}


def _slice(call: ir.Call) -> _Meaning:
    x, *lists = call.args
    if objection_to(x.ty) or any(not isinstance(t, relax.Tuple) or len(t) != 1 for t in lists):
        raise Unsupported("it is not along one known axis")
    axis, begin, end, *step = (_integer(each.fields[0]) for each in lists)
    if step not in ([], [1]):
        raise Unsupported("its step is not 1")
    return "slice", [x], {"axis": axis % x.ty.ndim, "begin": begin, "end": end}


def _integer(value: ir.Expr) -> int:
    if not isinstance(value, tirx.IntImm):
        raise Unsupported("a size or a bound is symbolic")
    return int(value)
