"""Runs MLC-LLM's command line, with byoblas in its compiler and its runtime.

usage: python -m byoblas.tvm.mlc compile|chat|serve ...
"""

import functools
import runpy
import sys
from collections.abc import Callable, Collection
from typing import Any

from byoblas.tvm import _rewriter, install

_PIPELINE = "mlc_llm"


def offload_in_compiler(*, leave_out: Collection[str] = ()) -> None:
    """Has MLC-LLM's compiler call `offload` before its own passes, from now on.

    It has no interface for that, but looks its pipeline up by name at each compilation.
    """
    import mlc_llm.compiler_pass  # noqa: F401
    import tvm
    from tvm.relax.pipeline import PIPELINE_MAP

    def offload_and_say(mod: tvm.IRModule, _context: object) -> tvm.IRModule:
        rewriter = _rewriter(False, leave_out)
        install()
        offloaded = rewriter.offload(mod)
        print(rewriter.report(), file=sys.stderr)
        return offloaded

    current = PIPELINE_MAP[_PIPELINE]
    theirs: Callable[..., Any] = getattr(current, "__wrapped__", current)

    @functools.wraps(theirs)
    def pipeline(*arguments: Any, **keywords: Any) -> Any:
        first = tvm.transform.module_pass(offload_and_say, opt_level=0, name="OffloadToByoblas")
        return tvm.transform.Sequential([first, theirs(*arguments, **keywords)])

    PIPELINE_MAP[_PIPELINE] = pipeline


def main() -> None:
    import tvm  # noqa: F401  # Installing after TVM's libraries is the order that always works.

    install()
    if sys.argv[1:2] == ["compile"]:
        offload_in_compiler()
    runpy.run_module("mlc_llm", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
