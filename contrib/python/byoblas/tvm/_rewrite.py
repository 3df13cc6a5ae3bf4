"""Replaces groups of Relax bindings with calls to byoblas modules.

It does not go through `FuseOpsByPattern` and `MergeCompositeFunctions`, which need a function named
`main`, pass shapes as arguments, and cannot weigh an operator by its neighbours.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import tvm
from tvm import ir, relax

from byoblas import compiler
from byoblas.compiler import Call, Group, Node

from ._effects import CLAIMED, bindings_of, find_weights, is_movable
from ._memory_plan import is_planned_by_luck
from ._reader import Reader
from ._relax import operator_of

_TVM = compiler.Framework("TVM", copies_slices=True, fuses_softmax=False, calls_vendor=False)

_LUCK = "TVM could misplan the memory of this function's branches or writes in place if it changed"
_LEGALIZED = "It is too late: the matmuls are TIR already. Call byoblas before LegalizeOps."
_OFFLOADED = "It is too late: the matmuls have been given to byoblas or to another back end."


class _Statement(NamedTuple):
    binding: relax.Binding
    free: Sequence[ir.Var]  # The variables that it reads.


class Rewriter:
    """Rewrites the functions of one module, and keeps the graphs that they now call."""

    def __init__(self, stable_parameters: bool, leave_out: Sequence[str]) -> None:
        self._stable_parameters = stable_parameters
        self._leave_out = leave_out
        self._units: list[tuple[str, Call | Node]] = []  # With the names of their functions.
        self._builder = relax.BlockBuilder()
        self._mod = tvm.IRModule()
        self._function_name = ""
        self._weights: set[ir.Expr] = set()
        self._written: set[ir.Expr] = set()

    def rewrite(self, mod: tvm.IRModule) -> tvm.IRModule:
        """A new module, whose calls to byoblas have yet to be linked."""
        self._mod = mod = relax.transform.Normalize()(mod).clone()
        for name, function in sorted(mod.functions.items(), key=lambda item: item[0].name_hint):
            if isinstance(function, relax.Function):
                self._function_name = name.name_hint
                self._weights, self._written = find_weights(function)
                mod[name] = self._expression(function)
        return mod

    def offload(self, mod: tvm.IRModule) -> tvm.IRModule:
        """Rewrites it, and attaches a runtime module for each graph, as `RunCodegen` would. The
        plug-in must be installed."""
        mod = self.rewrite(mod)
        create = tvm.get_global_func("runtime.ByoblasJSONRuntimeCreate")
        modules = _external_modules(mod)
        graphs = {unit.symbol: unit.graph for _, unit in self._units if isinstance(unit, Call)}
        added = [
            create(symbol, graph, [])
            for symbol, graph in graphs.items()
            if not any(module.implements_function(symbol) for module in modules)
        ]
        return mod.with_attr("external_mods", modules + added) if added else mod

    def report(self) -> compiler.Report:
        """What has been rewritten so far."""
        reporter = compiler.Reporter(_TVM.name)
        for function, unit in self._units:
            reporter.add(function, unit)
        if not reporter.report().matmuls:
            if any("matmul" in name.name_hint.lower() for name in _tir_functions(self._mod)):
                reporter.notes.append(_LEGALIZED)
            elif _external_modules(self._mod):
                reporter.notes.append(_OFFLOADED)
        return reporter.report()

    def _expression(self, value: ir.Expr) -> ir.Expr:
        if isinstance(value, relax.Function) and not any(key in value.attrs for key in CLAIMED):
            return self._function(value)
        if isinstance(value, relax.If):
            branches = self._sequence(value.true_branch), self._sequence(value.false_branch)
            return _typed(relax.If(value.cond, *branches), value.ty)
        return value

    def _function(self, function: relax.Function) -> relax.Function:
        first = len(self._units)
        body = self._sequence(function.body)
        rewritten = relax.Function(
            function.params, body, function.ret_ty, function.is_pure, function.attrs
        )
        has_changed = any(isinstance(unit, Call) for _, unit in self._units[first:])
        if not has_changed or not is_planned_by_luck(rewritten):
            return rewritten
        del self._units[first:]
        for binding in bindings_of(function):
            label = operator_of(binding.value) or ""
            op = "matmul" if label == "relax.matmul" else ""
            self._note(Node(binding, None, (binding.var.name,), label, op=op, reason=_LUCK))
        return function

    def _sequence(self, sequence: relax.SeqExpr) -> relax.SeqExpr:
        blocks = [[self._statement(b) for b in block.bindings] for block in sequence.blocks]
        reads = Counter(relax.analysis.free_vars(sequence.body))
        reads.update(var for block in blocks for statement in block for var in statement.free)
        rewritten = [
            type(block)(list(self._block(statements, reads)))
            for block, statements in zip(sequence.blocks, blocks, strict=True)
        ]
        return _typed(relax.SeqExpr(rewritten, sequence.body), sequence.ty)

    def _statement(self, binding: relax.Binding) -> _Statement:
        if isinstance(binding, relax.VarBinding) and isinstance(
            binding.value, relax.Function | relax.If
        ):
            binding = relax.VarBinding(binding.var, self._expression(binding.value))
        free = relax.analysis.free_vars(binding.value)
        # A local function that calls itself reads its own variable.
        return _Statement(binding, [var for var in free if not var.same_as(binding.var)])

    def _block(self, block: list[_Statement], reads: Counter[ir.Var]) -> Iterator[relax.Binding]:
        for movable, run in itertools.groupby(block, lambda s: is_movable(s.binding)):
            statements = list(run)
            reader = Reader(self._mod, self._function_name, self._weights)
            nodes = [reader.read(*statement) for statement in statements]
            units: Sequence[Node | Group] = nodes
            if movable:
                inner = Counter(var for statement in statements for var in statement.free)
                escaping = {n for n in nodes if reads[n.source.var] > inner[n.source.var]}
                units = compiler.plan(nodes, escaping, _TVM, self._leave_out)
            for unit in units:
                if isinstance(unit, Group):
                    yield from self._call(unit)
                else:
                    self._note(unit)
                    yield unit.source

    def _note(self, unit: Call | Node) -> None:
        self._units.append((self._function_name, unit))

    def _call(self, group: Group) -> Iterator[relax.Binding]:
        # Constants are passed like any weight: TVM keeps one copy for all functions, on the device.
        written = compiler.write_call(group, self._is_stable)
        self._note(written)
        outputs = [node.source.var for node in group.outputs]
        arguments = [_expression_of(node) for node in written.arguments]
        call = relax.call_dps_packed(written.symbol, arguments, [var.ty for var in outputs])
        call = self._builder.normalize(call)
        if len(outputs) == 1:
            yield relax.VarBinding(outputs[0], call)
            return
        # A DataflowVar is the usual choice, but only a dataflow block may hold one.
        in_dataflow = any(isinstance(n.source.var, relax.DataflowVar) for n in group.members)
        whole = (relax.DataflowVar if in_dataflow else ir.Var)("offloaded", call.ty)
        yield relax.VarBinding(whole, call)
        for index, var in enumerate(outputs):
            yield relax.VarBinding(var, self._builder.normalize(relax.TupleGetItem(whole, index)))

    def _is_stable(self, node: Node) -> bool:
        is_constant_weight = node.is_weight and _expression_of(node) not in self._written
        return self._stable_parameters and is_constant_weight


def _expression_of(node: Node) -> ir.Expr:
    return node.source.var if isinstance(node.source, relax.Binding) else node.source


def _external_modules(mod: tvm.IRModule) -> list[tvm.runtime.Module]:
    return list(mod.attrs.get("external_mods", [])) if mod.attrs else []


def _tir_functions(mod: tvm.IRModule) -> list[ir.GlobalVar]:
    return [name for name, f in mod.functions.items() if not isinstance(f, relax.Function)]


def _typed(expression: ir.Expr, ty: ir.Type) -> ir.Expr:
    relax.expr._update_type(expression, ty)
    return expression
