"""Runs the matmuls of PyTorch's models on byoblas. docs/pytorch.md is the manual.

`torch.compile(model, backend="byoblas")` finds this package by itself. Importing it registers the
operators that an exported program may hold.
"""

from byoblas.compiler import Left, Report, Subgraph

from ._backend import backend
from ._checkpoint import load_quantized
from ._quantized import QuantizedLinear, quantize
from ._report import report

__all__ = [
    "Left",
    "QuantizedLinear",
    "Report",
    "Subgraph",
    "backend",
    "load_quantized",
    "quantize",
    "report",
]
