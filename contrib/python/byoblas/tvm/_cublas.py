"""Makes `partition_for_cublas` take only what then compiles, and gives TVM's own values."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tvm
import tvm.relax.backend.cuda.cublas  # Registers the patterns.
from tvm import ir, relax
from tvm.relax.backend import pattern_registry
from tvm.relax.transform import FusionPattern, PatternCheckContext, _ffi_api

from byoblas.compiler import FLOATS, PRODUCTS

from ._cublas_codegen import codegen
from ._effects import CLAIMED, bindings_of, is_movable
from ._memory_plan import is_planned_by_luck
from ._relax import objection_to, operator_of, swaps_last_axes

_Check = Callable[[PatternCheckContext], bool]


@functools.cache
def install() -> None:
    """Corrects TVM's patterns and the pass that applies them, and adds a codegen if need be."""
    patterns = pattern_registry.get_patterns_with_prefix("cublas")
    tvm.get_global_func("relax.backend.RemovePatterns")([pattern.name for pattern in patterns])
    pattern_registry.register_patterns([_narrowed(p, _means_the_same) for p in reversed(patterns)])
    # A pattern's check sees neither the pass's options nor the rest of the function.
    _ffi_api.FuseOpsByPattern = functools.partial(_fuse, _ffi_api.FuseOpsByPattern)
    if tvm.get_global_func("relax.ext.cublas", allow_missing=True) is None:
        tvm.register_global_func("relax.ext.cublas", codegen)


def _narrowed(pattern: FusionPattern, first: _Check) -> tuple[Any, ...]:
    """The fields of a pattern that must also pass the check `first`."""
    check: _Check | None = pattern.check

    def checked(context: PatternCheckContext) -> bool:
        return first(context) and (check is None or check(context))

    return pattern.name, pattern.pattern, pattern.annotation_patterns, checked, pattern.attrs_getter


def _is_cublas(pattern: FusionPattern) -> bool:
    return str(pattern.name).startswith("cublas.")


def _means_the_same(context: PatternCheckContext) -> bool:
    """Whether a match means in Relax what the pattern's name says."""
    matched = context.matched_bindings
    operands = [operand for call in matched.values() for operand in call.args]
    if any(objection_to(value.ty) for value in (*operands, *matched)):
        return False
    # A kernel is a chain. Its transpose or product cannot also be another operand or the bias.
    is_chain = sum(operand in matched for operand in operands) == len(matched) - 1
    return is_chain and all(map(_is_faithful, matched.values()))


def _is_faithful(call: ir.Call) -> bool:
    source, result = str(call.args[0].ty.dtype), str(call.ty.dtype)
    match operator_of(call):
        case "relax.permute_dims":  # TVM takes any for a transpose, whatever its axes.
            return swaps_last_axes(call)
        case "relax.matmul":
            return result == source or result in PRODUCTS.get(source, ())
        case "relax.dequantize":  # Relax clips any other result to the range of its type.
            return result == "float32"
        case "relax.multiply" | "relax.astype":  # Integers and fp8 overflow in each target's way.
            return result in FLOATS
    return True


def _fuse(
    fuse_ops_by_pattern: Callable[..., tvm.transform.Pass],
    patterns: Sequence[FusionPattern],
    bind_constants: bool,
    annotate_codegen: bool,
    entry_functions: Sequence[str],
) -> tvm.transform.Pass:
    """`FuseOpsByPattern`, which with cuBLAS's patterns passes over what it would break."""
    if not any(map(_is_cublas, patterns)):
        return fuse_ops_by_pattern(patterns, bind_constants, annotate_codegen, entry_functions)
    if not bind_constants:  # That kernel's scale is an attribute, which a codegen could not read.
        patterns = [p for p in patterns if not (_is_cublas(p) and "dequantize" in p.name)]

    def apply(mod: tvm.IRModule, _context: object) -> tvm.IRModule:
        names = [
            name for name in entry_functions or _entries(mod) if not is_planned_by_luck(mod[name])
        ]
        if not names:
            return mod
        check = functools.partial(_lies_in_one_run, _number_runs([mod[name] for name in names]))
        narrowed = [FusionPattern(*_narrowed(p, check)) if _is_cublas(p) else p for p in patterns]
        return fuse_ops_by_pattern(narrowed, bind_constants, annotate_codegen, names)(mod)

    return tvm.transform.module_pass(apply, opt_level=0, name="FuseOpsByPattern")


def _entries(mod: tvm.IRModule) -> list[str]:
    """The functions that `RunCodegen` rewrites. A call from any other would lose its callee."""
    return [
        name.name_hint
        for name, function in mod.functions_items()
        if isinstance(function, relax.Function)
        and "global_symbol" in function.attrs
        and not any(key in function.attrs for key in CLAIMED)
    ]


def _number_runs(functions: Sequence[relax.Function]) -> dict[ir.Var, int]:
    """Gives the same number to bindings between which nothing may be written in place."""
    runs, run = {}, 0
    for binding in (binding for function in functions for binding in bindings_of(function)):
        run += not is_movable(binding)
        runs[binding.var] = run
    return runs


def _lies_in_one_run(runs: Mapping[ir.Var, int], context: PatternCheckContext) -> bool:
    return len({runs.get(var) for var in context.matched_bindings}) == 1
