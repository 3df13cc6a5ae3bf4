"""A quantised weight, ready for a graph."""

from dataclasses import dataclass, replace

from byoblas._builder import Builder, DType, Value
from byoblas._frameworks import Array, dtype_name


@dataclass(frozen=True, eq=False)
class QuantizedWeight:
    """A weight of shape [n, k], or a batch of them, with codes that are packed along k.

    `factor` multiplies every value. The other fields are the arguments of `Builder.dequantize`.
    """

    codes: Array
    scale: Array
    zero: Array | None
    format: str
    block: tuple[int, int]
    zero_point: float = 0
    size: int | None = None
    factor: float = 1

    @property
    def operands(self) -> dict[str, Array]:
        """The arrays by name, in the order in which `linear` declares them."""
        zeros = {} if self.zero is None else {"zero": self.zero}
        return {"codes": self.codes, "scale": self.scale, **zeros}

    def linear(
        self, builder: Builder, x: Value, name: str, dtype: DType, *, inputs: bool = False
    ) -> Value:
        """Adds `x @ weight.T` to a graph.

        Args:
            builder: The graph's.
            x: What multiplies the weight.
            name: The operands are called NAME.codes, NAME.scale and NAME.zero.
            dtype: The type of `x`.
            inputs: Declare the operands as the graph's next inputs, and not as constants.
        """

        def declare(key: str, array: Array) -> Value:
            return (
                builder.input(key, array.dtype, array.shape)
                if inputs
                else builder.constant(key, array)
            )

        values = builder.dequantize(
            *(declare(f"{name}.{key}", array) for key, array in self.operands.items()),
            format=self.format,
            block=self.block,
            zero_point=self.zero_point,
            size=self.size,
            dtype=dtype,
        )
        if self.factor == 1:
            return builder.matmul(x, values, transpose_b=True)
        # Until the factor is applied, the sums may be past the range of f16.
        sums = "float64" if dtype_name(dtype) == "float64" else "float32"
        product = builder.matmul(x, values, transpose_b=True, out_dtype=sums)
        return builder.cast(builder.scale(product, self.factor), dtype)


def with_integer_zeros(weight: QuantizedWeight, zeros: Array) -> QuantizedWeight:
    """Zeros that are all the same, as a symmetric quantiser's are, become the zero point."""
    if 0 not in zeros.shape and (least := int(zeros.min())) == int(zeros.max()):
        return replace(weight, zero=None, zero_point=least)
    return replace(weight, zero=zeros, zero_point=0)
