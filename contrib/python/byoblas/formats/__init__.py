"""Turns the tensors of quantised checkpoints into the operands of `Builder.dequantize`.

Each function takes NumPy arrays or PyTorch tensors, and gives a `QuantizedWeight` of the same kind,
on the same device. It shares their memory wherever the layout is already the one that our kernels
read. What cannot be represented raises `UnsupportedError`.
"""

from byoblas.formats._checkpoints import from_checkpoint
from byoblas.formats._layouts import from_awq, from_gptq, from_matmul_nbits, from_mxfp4
from byoblas.formats._quantize import quantize
from byoblas.formats._weight import QuantizedWeight

__all__ = [
    "QuantizedWeight",
    "from_awq",
    "from_checkpoint",
    "from_gptq",
    "from_matmul_nbits",
    "from_mxfp4",
    "quantize",
]
