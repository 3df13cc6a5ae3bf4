"""Loads the native binding at first use, because importing tvm-ffi imports PyTorch too."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from byoblas import _errors, _files

_LIBRARY = str(_files.native("lib/libbyoblas_python.so"))

DECLINED = -1  # In place of the bytes needed: nothing was done, and Python must look at the call.

# Who would want to know of a call. A watcher is below DECLINED, so one result can be either.
NOBODY, AUTOGRAD, ANYBODY = 0, -2, -3

# The `__dlpack_c_exchange_api__` of each array type met so far that may be called directly.
EXCHANGE_APIS: dict[type, object] = {}


@contextlib.contextmanager
def _switched_on(variable: str) -> Iterator[None]:
    before = os.environ.get(variable)
    os.environ[variable] = "1"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(variable, None)
        elif before != "1":
            os.environ[variable] = before


def _pytorch_needs_patches() -> bool:
    """Whether PyTorch is so old that importing tvm-ffi adds to it."""
    try:
        import torch
    except ImportError:
        return False
    return not (
        hasattr(torch.Tensor, "__dlpack_c_exchange_api__")
        and hasattr(torch.cuda.Stream, "__cuda_stream__")
    )


@functools.cache
def ffi() -> Any:
    """The `tvm_ffi` module, imported without starting the CUDA driver.

    Before it patches PyTorch, it asks `torch.cuda.is_available()`, after which no forked child can
    use CUDA. So it is told to skip the patches or, where they matter, PyTorch is told to ask NVML.
    """
    patches = _pytorch_needs_patches()
    with _switched_on(
        "PYTORCH_NVML_BASED_CUDA_CHECK" if patches else "TVM_FFI_DISABLE_TORCH_C_DLPACK"
    ):
        import tvm_ffi

    return tvm_ffi


class _Functions:
    def __init__(self) -> None:
        for name, error in vars(_errors).items():
            if name.endswith("Error"):
                ffi().register_error(f"byoblas.{name}", error)
        self._module = ffi().load_module(_LIBRARY)

    def __getattr__(self, name: str) -> Any:
        function = self._module.get_function(name)
        function.release_gil = False  # The binding does, in a way that is safe in a daemon thread.
        setattr(self, name, function)
        return function


@functools.cache
def native() -> Any:
    """The functions of binding.cc."""
    return _Functions()


def exported(name: str, result: Any, *parameters: Any) -> Any:
    """A C function of the binding, which is called with the GIL."""
    ffi()  # Loads the library that ours is linked to.
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.PyDLL(_LIBRARY)))


_Arrays = tuple[Any, ...]


class DirectCalls(NamedTuple):
    """The functions of direct_call.cc, for plain arrays of one framework in `EXCHANGE_APIS`.

    Those that run take a graph's address, inputs and outputs. They return 0 when it has run, the
    bytes of scratch that it needs first, or DECLINED.
    """

    # Takes a call's arrays and the lent constants. ANYBODY is also the answer for other arrays.
    find_watcher: Callable[[_Arrays, _Arrays], int]
    # Stands for the type of the first input, and for the devices and shapes of all. It is empty for
    # other arrays.
    signature: Callable[[_Arrays], bytes]
    # Takes the lent constants last. If the call is watched, returns what `find_watcher` would.
    run_if_unwatched: Callable[[int, _Arrays, _Arrays, _Arrays], int]
    # Takes the address and size of scratch last.
    run: Callable[[int, _Arrays, _Arrays, int, int], int]


@functools.cache
def direct_calls() -> DirectCalls:
    make = exported(
        "byoblas_python_direct_call", ctypes.py_object, ctypes.c_size_t, ctypes.py_object
    )
    bound = EXCHANGE_APIS, native().raise_status
    return DirectCalls(*(make(i, bound) for i in range(len(DirectCalls._fields))))
