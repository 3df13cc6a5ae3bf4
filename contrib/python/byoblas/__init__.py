"""Runs matmul graphs on the arrays of any DLPack framework, on the CPU or a GPU.

`linear` is one fused layer. `load` and `Builder` give a `Graph`, which is called like a function.
Importing this package imports no framework and touches no device.
"""

import importlib
from types import ModuleType

from byoblas import formats, pool, tvm
from byoblas._about import devices, version
from byoblas._builder import Builder, Value
from byoblas._errors import (
    DeviceError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidGraphError,
    OutOfMemoryError,
    UnavailableError,
    UnsupportedError,
)
from byoblas._graph import Graph, load
from byoblas._info import TensorInfo
from byoblas._linear import linear

__all__ = [
    "Builder",
    "DeviceError",
    "Error",
    "FileError",
    "Graph",
    "InvalidArgumentError",
    "InvalidGraphError",
    "OutOfMemoryError",
    "TensorInfo",
    "UnavailableError",
    "UnsupportedError",
    "Value",
    "devices",
    "formats",
    "linear",
    "load",
    "pool",
    "tvm",
    "version",
]


def __getattr__(name: str) -> ModuleType:
    """`byoblas.torch` imports PyTorch, and so waits until it is asked for."""
    if name != "torch":
        raise AttributeError(f"module 'byoblas' has no attribute {name!r}")
    return importlib.import_module("byoblas.torch")
