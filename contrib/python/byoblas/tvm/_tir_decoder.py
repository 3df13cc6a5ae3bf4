"""Proves that a TIR function is a `byoblas.dequantize`, as that of MLC-LLM's q4f16_1 is.

Its loops must each write every element of one buffer, in turn. What reaches the output is then one
formula in the output's indices, which is compared with ours. No name and no sample of values counts
as evidence, so the proof also holds for symbolic sizes.
"""

import math
from collections.abc import Sequence
from typing import Any

import tvm_ffi
from tvm import ir, relax, tirx

from ._relax import objection_to, operator_of

# A formula is a number, the name of an index, or a tuple of an operator and its operands.
_Formula = Any

_INDICES = ("row", "column")
_WORD_BITS = {"uint8": 8, "uint32": 32}
# TVM 0.26 spells these two as calls, and 0.27 as classes of these names.
_CALLS = {"tirx.bitwise_and": "BitwiseAnd", "tirx.shift_right": "RShift"}
_BINARY = ("Mul", "Sub", "FloorDiv", "FloorMod", *_CALLS.values())


class _NotProven(Exception):
    pass


def decoding_of(
    function: ir.Expr, operands: Sequence[ir.Expr], result: ir.Type
) -> tuple[tuple[int, int], dict[str, Any]] | None:
    """Which operands are the codes and the scales, and the attributes of the `dequantize`."""
    tensors = [*(operand.ty for operand in operands), result]
    if not isinstance(function, tirx.PrimFunc) or not len(tensors) == len(function.params) == 3:
        return None
    if any(objection_to(tensor) or tensor.ndim != 2 for tensor in tensors):
        return None
    try:
        return _match(_Evaluator(function).output(), tensors)
    except _NotProven:
        return None


def _require(condition: object) -> None:
    if not condition:
        raise _NotProven


def _match(
    formula: _Formula, tensors: Sequence[relax.TensorType]
) -> tuple[tuple[int, int], dict[str, Any]]:
    """The formula must be `(float(codes >> shift & mask) - zero_point) * scales`."""
    match formula:
        case ("Mul", ("Sub", values, float(zero_point)), ("load", int(scales), *scale_at)):
            pass
        case ("Mul", values, ("load", int(scales), *scale_at)):
            zero_point = 0.0
        case _:
            raise _NotProven
    match values:
        case (
            "Cast",
            dtype,
            ("BitwiseAnd", ("RShift", ("load", int(codes), *word_at), shift), 15 | 255 as mask),
        ):
            pass
        case _:
            raise _NotProven
    _require({codes, scales} == {0, 1} and dtype == str(tensors[2].dtype))
    _require(dtype in ("float16", "bfloat16", "float32") and dtype == str(tensors[scales].dtype))
    _require(zero_point.is_integer() and 0 <= zero_point <= mask)
    bits = mask.bit_length()
    per_word = _WORD_BITS.get(str(tensors[codes].dtype), 0) // bits
    axis = int(word_at[0] == _INDICES[0])
    index = _INDICES[axis]

    def at(divisor: int) -> list[_Formula]:
        return [("FloorDiv", index, divisor) if name == index else name for name in _INDICES]

    match scale_at[axis]:
        case ("FloorDiv", _, int(group)) if group > 0 and scale_at == at(group):
            pass
        case _:
            raise _NotProven
    _require(per_word > 1 and word_at == at(per_word))
    place = ("Mul", ("FloorMod", index, per_word), bits)
    _require(shift in (place, ("Cast", str(tensors[codes].dtype), place)))

    # The function may ignore part of an operand, which ours would refuse.
    size, words, groups = (tensors[i].shape[axis] for i in (2, codes, scales))
    _require(all(isinstance(count, tirx.IntImm) for count in (size, words, groups)))
    _require(int(words) * per_word >= int(size) and int(groups) == math.ceil(int(size) / group))
    others = [tensor.shape[1 - axis] for tensor in tensors]
    _require(all(tvm_ffi.structural_equal(other, others[0]) for other in others))
    block = [group if name == index else 1 for name in _INDICES]
    attrs = {"format": f"uint{bits}", "block": block, "axis": axis, "size": int(size)}
    return (codes, scales), attrs | {"zero_point": zero_point}


def _kind(node: object) -> str:
    """The classes of TIR have moved between modules, and kept their names."""
    return type(node).__name__


class _Evaluator:
    def __init__(self, function: tirx.PrimFunc) -> None:
        self._function = function
        *inputs, self._output = function.params
        _require(all(_kind(buffer.ty) == "BufferType" for buffer in function.params))
        # For each buffer that holds values: an input's index, or the block that has written it.
        self._buffers: dict[ir.Var, Any] = {buffer: i for i, buffer in enumerate(inputs)}

    def output(self) -> _Formula:
        root = self._block_of(self._function.body, loops=[])
        for nest in root.body.seq if _kind(root.body) == "SeqStmt" else [root.body]:
            self._note_writer(nest)
        return self._load(self._output, _INDICES)

    def _note_writer(self, nest: Any) -> None:
        loops = []
        while _kind(nest) == "For":
            _require(tvm_ffi.structural_equal(nest.min, tirx.const(0, nest.min.ty.dtype)))
            _require(nest.step is None)
            loops.append(nest)
            nest = nest.body
        block = self._block_of(nest, loops)
        store = block.body
        _require(_kind(store) == "BufferStore" and getattr(store, "predicate", None) is None)
        buffer = store.buffer
        _require(buffer not in self._buffers and len(loops) == len(buffer.shape) == 2)
        _require(not buffer.strides and _same(store.indices, [x.var for x in block.iter_vars]))
        _require(_same([loop.extent for loop in loops], buffer.shape))
        # It may read only what is written by now.
        self._evaluate(store.value, dict(zip(store.indices, _INDICES, strict=True)))
        self._buffers[buffer] = store

    @staticmethod
    def _block_of(realize: Any, loops: Sequence[Any]) -> Any:
        """A block that runs once for each turn of these loops, with their variables as its own."""
        _require(_kind(realize) == "SBlockRealize" and _kind(realize.predicate) == "IntImm")
        _require(
            realize.predicate.value and _same(realize.iter_values, [x.loop_var for x in loops])
        )
        _require(realize.block.init is None and not realize.block.match_buffers)
        return realize.block

    def _load(self, buffer: ir.Var, indices: Sequence[_Formula]) -> _Formula:
        _require(buffer in self._buffers and len(indices) == 2 and not buffer.strides)
        writer = self._buffers[buffer]
        if isinstance(writer, int):
            return ("load", writer, *indices)
        # So that no element is read that was not written.
        _require(tuple(indices) == _INDICES and _same(buffer.shape, self._output.shape))
        return self._evaluate(writer.value, dict(zip(writer.indices, indices, strict=True)))

    def _evaluate(self, value: Any, indices: dict[ir.Var, _Formula]) -> _Formula:
        kind = _CALLS.get(operator_of(value) or "", _kind(value))
        if kind in ("IntImm", "FloatImm"):
            return value.value
        if kind == "Var" and value in indices:
            return indices[value]
        if kind == "Cast":
            return (kind, str(value.ty.dtype), self._evaluate(value.value, indices))
        if kind in _BINARY:
            operands = value.args if isinstance(value, ir.Call) else (value.a, value.b)
            return (kind, *(self._evaluate(operand, indices) for operand in operands))
        _require(kind in ("BufferLoad", "TensorLoad") and getattr(value, "predicate", None) is None)
        buffer = value.buffer if kind == "BufferLoad" else value.source
        return self._load(buffer, [self._evaluate(index, indices) for index in value.indices])


def _same(first: Sequence[ir.Expr], second: Sequence[ir.Expr]) -> bool:
    return len(first) == len(second) and all(map(tvm_ffi.structural_equal, first, second))
