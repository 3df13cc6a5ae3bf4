"""Runs the matmuls of Apache TVM's models on byoblas. docs/tvm.md is the manual."""

# Only the user imports TVM. That takes seconds, and aborts a process that has its own TVM runtime.
from __future__ import annotations

import sys
from collections.abc import Collection
from typing import TYPE_CHECKING

from byoblas.compiler import Left, Report, Subgraph, patterns_of

if TYPE_CHECKING:
    from tvm import IRModule

    from ._rewrite import Rewriter

__all__ = ["Left", "Report", "Subgraph", "install", "offload", "report"]


def install() -> None:
    """Makes byoblas the runtime of the cuBLAS modules that TVM loads or creates from now on.

    A library built with `offload` needs this call before it is loaded. Deploying takes only
    `apache-tvm-ffi`: this imports and loads nothing of TVM, which may come before or after it.
    With the compiler of TVM 0.27, `partition_for_cublas` also stops taking what it would get wrong,
    and `RunCodegen` gets a cuBLAS codegen if it has none.
    """
    from . import _imports, _plugin

    _plugin.install()
    _imports.when_imported("tvm", _install_in_compiler)


def offload(
    mod: IRModule, *, stable_parameters: bool = False, leave_out: Collection[str] = ()
) -> IRModule:
    """Returns `mod` with its matmuls, and the operators around them, given to byoblas.

    The result is ready for `tvm.compile`, for the CPU or a GPU. Call this before `LegalizeOps`.
    It calls `install`.

    Args:
        mod: A Relax module, which is not changed.
        stable_parameters: Promises that constants, and a function's parameters after the first
            `num_input`, are fully written before each call, with no work in flight that changes
            them. The first kernel of a call then fetches its weights early, as the others do.
        leave_out: Names, with the shell's wildcards. TVM keeps a matmul if one of them matches its
            function, the variable of its result, or that of its weight.
    """
    rewriter = _rewriter(stable_parameters, leave_out)
    install()
    return rewriter.offload(mod)


def report(mod: IRModule, *, leave_out: Collection[str] = ()) -> Report:
    """Says what `offload(mod)` gives to byoblas, and what it leaves to TVM and why."""
    rewriter = _rewriter(False, leave_out)
    rewriter.rewrite(mod)
    return rewriter.report()


def _has_compiler(name: str) -> bool:
    """Whether TVM is imported with Relax, and is of a release whose `ir` has that name."""
    tvm = sys.modules.get("tvm")
    return tvm is not None and "relax" in vars(tvm) and hasattr(tvm.ir, name)


def _install_in_compiler() -> None:
    if _has_compiler("GenericConst"):  # Since 0.27.
        from . import _cublas

        _cublas.install()


def _rewriter(stable_parameters: bool, leave_out: Collection[str]) -> Rewriter:
    if not _has_compiler("is_prim_expr"):
        raise ImportError("offloading needs the compiler of apache-tvm 0.26 or later")
    from ._rewrite import Rewriter

    return Rewriter(stable_parameters, patterns_of(leave_out))
