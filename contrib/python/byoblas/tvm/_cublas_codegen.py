"""The `relax.ext.cublas` that TVM's published wheel lacks.

The modules are TVM's own `cublas_json`, so a library built this way also loads without byoblas.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import tvm
from tvm import ir, relax

from byoblas._builder import Builder, Value

from ._relax import declaration_of, is_constant, operator_of, swaps_last_axes


def codegen(
    functions: Sequence[relax.Function], _options: object, names: Mapping[ir.Constant, str]
) -> list[tvm.runtime.Module]:
    """A runtime module for each function."""
    create = tvm.get_global_func("runtime.CublasJSONRuntimeCreate")
    return [create(*_Serializer(function, names).serialize()) for function in functions]


class _Serializer:
    """Writes one offloaded function, whose body calls composite functions."""

    def __init__(self, function: relax.Function, names: Mapping[ir.Constant, str]) -> None:
        self._function = function
        self._symbol = str(function.attrs["global_symbol"])
        self._names = names
        self._values = _values(function)
        self._graph = Builder()
        self._constants: list[str] = []
        self._edges: dict[ir.Expr, list[Value]] = {}

    def serialize(self) -> tuple[str, str, list[str]]:
        """The symbol, the JSON and the names of the constants."""
        for parameter in self._function.params:
            if isinstance(parameter.ty, relax.TensorType):
                self._edges[parameter] = [
                    self._graph.input(parameter.name, *declaration_of(parameter.ty))
                ]
            elif not isinstance(parameter.ty, relax.ShapeType):
                raise ValueError(
                    f"{self._symbol}: {parameter.name}: expected a tensor, but got {parameter.ty}"
                )
        for var, value in self._values.items():
            if not isinstance(value, relax.Function):
                self._edges[var] = self._visit(value)
        heads = self._visit(self._function.body.body)
        return self._symbol, self._graph._to_tvm_json(*heads), self._constants

    def _visit(self, value: ir.Expr) -> list[Value]:
        if isinstance(value, ir.Call):
            return self._kernel(value)
        if isinstance(value, ir.Tuple):
            return [edge for item in value.fields for edge in self._visit(item)]
        if is_constant(value) and value not in self._edges:
            self._constants.append(str(self._names[value]))
            self._edges[value] = [
                self._graph._argument("const", self._constants[-1], *declaration_of(value.ty))
            ]
        return self._edges[value]

    def _kernel(self, call: ir.Call) -> list[Value]:
        composite = self._values[call.op]
        name = str(composite.attrs["Composite"])
        values = _values(composite)
        calls = {operator_of(value): value for value in values.values()}
        matmul = calls["relax.matmul"]
        operands = list(matmul.args)
        attrs: dict[str, Any] = {"out_dtype": str(matmul.attrs.out_dtype or "")}

        if "transposed" in name:
            permute = values[operands[1]]
            if not swaps_last_axes(permute):
                raise ValueError(
                    f"{self._symbol}: {name} swaps the last two axes, but its permute_dims has "
                    f"axes {permute.attrs.axes}; call byoblas.tvm.install() before you partition"
                )
            operands[1] = permute.args[0]
        if "bias" in name:
            a, b = calls["relax.add"].args
            operands.append(a if b in values else b)
        elif "multiply" in name:
            multiplies = (v for v in values.values() if operator_of(v) == "relax.multiply")
            operands += next(multiplies).args
        elif "dequantize" in name:
            attrs["dq_scale"] = float(
                self._outer(calls["relax.dequantize"].args[1], call).value.numpy()
            )
        inputs = [self._visit(self._outer(operand, call))[0] for operand in operands]
        return self._graph._declared_kernel(name, inputs, [declaration_of(call.ty)], attrs)

    def _outer(self, value: ir.Expr, call: ir.Call) -> ir.Expr:
        """What a composite function's parameter stands for at this call."""
        arguments = dict(zip(self._values[call.op].params, call.args, strict=True))
        return arguments.get(value, value)


def _values(function: relax.Function) -> dict[ir.Var, ir.Expr]:
    return {b.var: b.value for block in function.body.blocks for b in block.bindings}
