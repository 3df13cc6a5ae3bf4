"""A linear layer in the layout of MLC-LLM's q4f16_1, whose decoder is a TIR function."""

# mypy: allow-subclassing-any
from typing import Any

from tvm import te, tirx
from tvm.relax.frontend import nn
from tvm.relax.frontend.nn import op

GROUP, ZERO_POINT = 32, 7
_BITS, _PER_WORD = 4, 8


def decode(codes: te.Tensor, scales: te.Tensor) -> te.Tensor:
    shape = codes.shape[0], codes.shape[1] * _PER_WORD

    def code(n: Any, k: Any) -> Any:
        shifted = codes[n, k // _PER_WORD] >> (k % _PER_WORD * _BITS).astype("uint32")
        return (shifted & tirx.const(2**_BITS - 1, "uint32")).astype(scales.dtype)

    floats, zero = te.compute(shape, code, "codes"), tirx.const(ZERO_POINT, scales.dtype)
    return te.compute(shape, lambda n, k: (floats[n, k] - zero) * scales[n, k // GROUP], "values")


def _multiply(x: te.Tensor, codes: te.Tensor, scales: te.Tensor) -> te.Tensor:
    weight, k = decode(codes, scales), te.reduce_axis((0, x.shape[1]), "k")
    shape = x.shape[0], codes.shape[0]
    return te.compute(shape, lambda m, n: te.sum(x[m, k] * weight[n, k], k), "product")


class QuantizedLinear(nn.Module):
    """With `is_fused`, the decoder and the product are one function, as MLC-LLM's own passes leave
    them. TVM's default passes alone would write the weight out at every call."""

    def __init__(self, k: int, n: int, dtype: str, is_fused: bool) -> None:
        self.codes = nn.Parameter((n, k // _PER_WORD), "uint32")
        self.scales = nn.Parameter((n, k // GROUP), dtype)
        self.is_fused = is_fused

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        if self.is_fused:
            return op.tensor_expr_op(_multiply, "quantized_product", [x, self.codes, self.scales])
        weight = op.tensor_expr_op(decode, "dequantize", [self.codes, self.scales])
        return op.matmul(x, op.permute_dims(weight))

    def to(self, dtype: str | None = None) -> None:
        self.scales.to(dtype)
