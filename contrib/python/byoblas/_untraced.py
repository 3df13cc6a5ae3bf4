"""Keeps torch.compile out of our Python, which it would take apart and put together otherwise."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def is_traced() -> bool:
    """Whether torch.compile or torch.export is at work, and wants to see an operator."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_compiling()


def untraced(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Makes a call of `function` a graph break. That is too slow for a warm call's path."""

    @functools.wraps(function)
    def wrapper(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        chosen = function
        if "torch._dynamo" in sys.modules:  # Or nothing is compiled, and importing it is slow.
            chosen = sys.modules["torch"].compiler.disable(function)
        return chosen(*arguments, **keywords)

    return wrapper
