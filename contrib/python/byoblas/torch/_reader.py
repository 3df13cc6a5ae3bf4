"""Reads a run of pure nodes of Inductor's ATen graph as the compiler's nodes."""

import itertools
import operator
import re
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from byoblas._frameworks import dtype_name
from byoblas.compiler import Node, Size, Tensor, Unsupported

from . import _operators

aten = torch.ops.aten

# The operators whose arguments are their operands.
_PLAIN = {
    **dict.fromkeys((aten.mm.default, aten.bmm.default), "matmul"),
    **dict.fromkeys((aten.add.Tensor, aten.add.Scalar), "add"),
    **dict.fromkeys((aten.sub.Tensor, aten.sub.Scalar), "subtract"),
    **dict.fromkeys((aten.mul.Tensor, aten.mul.Scalar), "multiply"),
    **dict.fromkeys((aten.div.Tensor, aten.div.Scalar), "divide"),
    aten.pow.Tensor_Scalar: "power",
    aten.neg.default: "negative",
    **{
        getattr(aten, name).default: name
        for name in ("sqrt", "rsqrt", "reciprocal", "exp", "erf", "erfc", "tanh", "sigmoid", "relu")
    },
}
# Those whose result's type says what they do to their first argument.
_UNARY = {
    torch.ops.prims.convert_element_type: "cast",
    **dict.fromkeys((aten.clone, aten.alias), "copy"),
    **dict.fromkeys((aten.reshape, aten._unsafe_view, aten.squeeze, aten.unsqueeze), "reshape"),
    aten.view.default: "reshape",
    aten.expand: "broadcast",
}
_REDUCTIONS = {aten.mean.dim: "mean", aten.sum.dim_IntList: "sum", aten.var.correction: "variance"}
_BIASED = (aten.addmm.default, aten.baddbmm.default)
_MATMULS = (aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten._int_mm, aten._scaled_mm)

_NOT_MODULES = ("_modules", "_orig_mod", "__self__")

_Meaning = tuple[str, Sequence[Any], dict[str, Any]]  # The op, its operands and attributes.


class Reader:
    """The `source` of each node is the FX node."""

    def __init__(self, weights: Container[fx.Node], keeps_strides: bool) -> None:
        """`keeps_strides` leaves out the results that are not row-major, as all of ours are."""
        self._weights = weights
        self._keeps_strides = keeps_strides
        self._nodes: dict[fx.Node, Node] = {}

    def read(self, source: fx.Node) -> Node:
        node = self._node(source)
        node.reads = [self._node(x) for x in source.all_input_nodes]
        packet = getattr(source.target, "overloadpacket", None)
        is_quantized = source.target is _operators.quantized_linear
        if packet is not None and (source.target.namespace != "byoblas" or is_quantized):
            node.label = str(packet)
        try:
            node.op, operands, node.attrs = _meaning(source)
            node.operands = [self._operand(x, node) for x in operands]
            if is_quantized:
                node.operands = _with_decoded_weight(node, *source.args[3:])
        except Unsupported as reason:
            node.op = "matmul" if packet in _MATMULS or is_quantized else ""
            node.reason = node.reason or str(reason)
        if node.type and not node.reason:
            value = source.meta["val"]
            if node.op == "matmul" and _may_use_tf32(value):
                node.reason = "PyTorch may use TF32 for it, which is faster than our f32"
            elif self._keeps_strides and node.op != "slice" and not is_contiguous(value):
                node.reason = "its result is not contiguous, and the graph looks at strides"
        return node

    def _node(self, source: fx.Node) -> Node:
        if source not in self._nodes:
            node = Node(source, _type_of(source.meta.get("val")), _names_of(source))
            node.is_weight = source in self._weights or source.op == "get_attr"
            node.number = _number_of(source)
            if node.type is None:
                node.reason = "it is not a dense tensor on the CPU or on an NVIDIA card"
            self._nodes[source] = node
        return self._nodes[source]

    def _operand(self, argument: Any, reader: Node) -> Node:
        if isinstance(argument, fx.Node):
            return self._node(argument)
        if not isinstance(argument, int | float) or reader.type is None:
            raise Unsupported("byoblas has no such operator")
        return Node(None, Tensor("float64", (), reader.type.device), number=float(argument))


def _type_of(value: Any) -> Tensor | None:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return None
    if not (value.is_cpu or (value.is_cuda and torch.version.hip is None)):
        return None
    return Tensor(dtype_name(value.dtype), tuple(map(_size, value.shape)), str(value.device))


def _size(size: int | torch.SymInt) -> Size:
    expression = size.node.expr if isinstance(size, torch.SymInt) else size
    is_number = isinstance(expression, int) or expression.is_Integer
    return int(expression) if is_number else expression


def _number_of(source: fx.Node) -> float | None:
    if source.target is not aten.full.default or source.args[0]:
        return None
    number, dtype = source.args[1], source.meta["val"].dtype
    if not isinstance(number, int | float) or not dtype.is_floating_point:
        return None
    with torch.utils._python_dispatch._disable_current_modes():
        return float(torch.tensor(number, dtype=dtype, device="cpu"))


def _names_of(source: fx.Node) -> tuple[str, ...]:
    """The path of its module, as `named_modules` has it. Dynamo gives it as Python."""
    path, _ = next(reversed(source.meta.get("nn_module_stack", {}).values()), ("", None))
    # Behind a decorator, the model is the first of `args`.
    inside = re.sub(r"^(L\['args'\]\[0\]|\w\['\w+'\])", "", path)
    steps = re.findall(r"[^.\[\]']+", inside)
    return (".".join(step for step in steps if step not in _NOT_MODULES) or source.name,)


def _may_use_tf32(product: torch.Tensor) -> bool:
    is_allowed = torch.backends.cuda.matmul.fp32_precision == "tf32"
    return bool(is_allowed and product.is_cuda and product.dtype == torch.float32)


def is_contiguous(value: torch.Tensor) -> bool:
    """Unlike the tensor's own method, this adds no guard."""
    step = 1
    for size, stride in zip(reversed(value.shape), reversed(value.stride()), strict=True):
        if not (statically_known_true(size == 1) or statically_known_true(stride == step)):
            return False
        step = step * size
    return True


def _arguments(source: fx.Node) -> dict[str, Any]:
    """By the names in the operator's schema, with its defaults."""
    schema = source.target._schema.arguments
    given = dict(zip((x.name for x in schema), source.args, strict=False)) | source.kwargs
    return {x.name: given.get(x.name, x.default_value) for x in schema}


def _meaning(source: fx.Node) -> _Meaning:
    target = source.target
    if target is operator.getitem:
        return _item(*source.args)
    if not isinstance(target, torch._ops.OpOverload):
        raise Unsupported("byoblas has no such operator")
    named = _arguments(source)
    if named.get("alpha", 1) != 1 or named.get("beta", 1) != 1:
        raise Unsupported("it has an alpha or a beta")
    if target in _PLAIN:
        return _PLAIN[target], source.args[:2], {}
    if op := _UNARY.get(target) or _UNARY.get(target.overloadpacket):
        return op, source.args[:1], {}
    if target in _REDUCTIONS:
        return _reduction(_REDUCTIONS[target], named)
    if target in _BIASED:
        return "matmul", [*source.args[1:3], source.args[0]], {}
    if target is _operators.quantized_linear:
        if named["factor"] != 1:
            raise Unsupported("its weight has a global scale, so it is a call of its own")
        return "matmul", [x for x in source.args[:5] if x is not None], {}
    if target is aten.permute.default:
        axes = named["dims"]
        return "permute", source.args[:1], {"axes": [axis % len(axes) for axis in axes]}
    if target is aten.slice.Tensor and named["step"] == 1:
        return _slice(named["self"], named["dim"], named["start"] or 0, named["end"])
    raise Unsupported("byoblas has no such operator")


def _reduction(op: str, named: dict[str, Any]) -> _Meaning:
    last = named["self"].meta["val"].ndim - 1
    if list(named["dim"] or ()) not in ([-1], [last]) or not named["keepdim"] or last < 0:
        raise Unsupported("it is not over the last axis alone")
    if named.get("correction", 0) != 0:
        raise Unsupported("it has Bessel's correction")
    return op, [named["self"]], {}


def _slice(x: fx.Node, axis: int, begin: Any, end: Any) -> _Meaning:
    if not isinstance(begin, int) or not isinstance(end, int | None):
        raise Unsupported("a bound is symbolic")
    return "slice", [x], {"axis": axis % x.meta["val"].ndim, "begin": begin, "end": end}


def _item(whole: fx.Node, index: int) -> _Meaning:
    if whole.target is aten.var_mean.correction:
        return _reduction(("variance", "mean")[index], _arguments(whole))
    if whole.target not in (aten.split.Tensor, aten.split_with_sizes.default):
        raise Unsupported("byoblas has no such operator")
    named = _arguments(whole)
    sizes = [_size(part.shape[named["dim"]]) for part in whole.meta["val"]]
    cuts = list(itertools.accumulate(sizes, initial=0))  # type: ignore[arg-type, unused-ignore]
    return _slice(named["self"], named["dim"], cuts[index], cuts[index + 1])


def _with_decoded_weight(node: Node, zero: Any, bias: Any, *form: Any) -> list[Node]:
    """The operands of the matmul that a `quantized_linear` is."""
    x, *stored = node.operands
    biases = [stored.pop()] if bias is not None else []
    if any(operand.type is None for operand in node.operands):
        raise Unsupported(node.reason)
    attrs = dict(zip(("format", "block", "zero_point", "size"), form, strict=False))
    n, k = stored[0].tensor.shape[0], attrs["size"]
    values = Node(None, x.tensor.shaped(n, k), op="dequantize", operands=stored, attrs=attrs)
    swap = {"axes": [1, 0]}
    return [
        x,
        Node(None, x.tensor.shaped(k, n), op="permute", operands=[values], attrs=swap),
        *biases,
    ]
