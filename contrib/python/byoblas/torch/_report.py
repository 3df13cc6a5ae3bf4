"""Says what the back end would do with a model."""

import functools
import itertools
import types
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from typing import Any

import torch
from torch import fx

from byoblas import compiler

from ._backend import compile_graph, objection_to
from ._rewrite import INDUCTOR, rewrite

# A graph adds itself as it runs, and not as it is compiled, since Dynamo may have it cached.
_reporter: ContextVar[compiler.Reporter] = ContextVar("reporter")
_serial_numbers = itertools.count()


def report(
    model: Callable[..., Any], /, *inputs: Any, leave_out: Collection[str] = (), **keywords: Any
) -> compiler.Report:
    """Says what the back end gives to byoblas, and what it leaves to Inductor and why.

    It traces `model(*inputs, **keywords)` and runs it once, in the current grad mode. No kernel of
    Inductor's is compiled.
    """
    original = getattr(model, "_orig_mod", model)

    def run() -> Any:
        return original(*inputs, **keywords)

    # Dynamo compiles a function only so many times, and remembers its sizes by its name.
    code = run.__code__.replace(co_name=f"report_{next(_serial_numbers)}")
    fresh = types.FunctionType(code, run.__globals__, closure=run.__closure__)
    reporter = compiler.Reporter(INDUCTOR.name)
    token = _reporter.set(reporter)
    try:
        torch.compile(fresh, backend=_backend(compiler.patterns_of(leave_out)))()
    finally:
        _reporter.reset(token)
    return reporter.report()


# For each new back end, Dynamo would use up one of the compilations of the model's own functions.
@functools.cache
def _backend(leave_out: Sequence[str]) -> Callable[..., Any]:
    def compile_aten(module: fx.GraphModule, *_: Any, **__: Any) -> Any:
        name = f"graph {torch._guards.CompileContext.current_compile_id()}"
        # As Inductor does before its passes, since they may change a tensor's layout.
        torch._inductor.fx_passes.post_grad.view_to_reshape(module)
        units = rewrite(module.graph, leave_out)
        module.recompile()

        def run(*inputs: Any) -> Any:
            for unit in units:
                _reporter.get().add(name, unit)
            return module.forward(*inputs)

        return torch._functorch.aot_autograd.make_boxed_func(run)

    def compile_dynamo(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Any:
        def run(*inputs: Any) -> Any:
            _reporter.get().notes.append(objection)
            return module.forward(*inputs)

        if objection := objection_to(module, example_inputs):
            return run
        with torch._functorch.config.patch(enable_autograd_cache=False):
            return compile_graph(module, example_inputs, {}, inner_compile=compile_aten)

    return compile_dynamo
