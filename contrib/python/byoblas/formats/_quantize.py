"""Rounds a float weight to the nearest codes."""

from byoblas._errors import InvalidArgumentError
from byoblas._frameworks import Array, dtype_name
from byoblas.formats._arrays import cast, dense, module_of, pack
from byoblas.formats._layouts import count_groups
from byoblas.formats._weight import QuantizedWeight, with_integer_zeros

BITS = {"uint4": 4, "int4": 4, "uint8": 8, "int8": 8, "e2m1": 4, "e4m3": 8, "e5m2": 8}


def _magnitudes(exponent_bits: int, mantissa_bits: int, count: int) -> list[float]:
    """Of a float's first `count` codes."""
    least, steps = 2.0 ** (2 - 2 ** (exponent_bits - 1) - mantissa_bits), 2**mantissa_bits
    return [
        least * (code if code < steps else (steps + code % steps) << (code // steps - 1))
        for code in range(count)
    ]


# Each float's finite values that have no sign.
_MAGNITUDES = {
    "e2m1": _magnitudes(2, 1, 8),
    "e4m3": _magnitudes(4, 3, 127),
    "e5m2": _magnitudes(5, 2, 124),
}


def _in_groups(weight: Array, size: int) -> Array:
    """In f32, as [..., n, groups, size]. Zeros fill the last group, and so move no scale."""
    xp = module_of(weight)
    values = cast(dense(weight), "float32")
    if not xp.isfinite(values).all():
        raise InvalidArgumentError("expected a weight of finite values, but got NaN or infinity")
    values = xp.concatenate([values, xp.zeros_like(values[..., : -values.shape[-1] % size])], -1)
    return values.reshape(*values.shape[:-1], -1, size)


def _scales(steps: Array, dtype: str) -> tuple[Array, Array]:
    """As they are stored, and those values again in f32 for each group to be divided by."""
    # The least number of f16, whose scales must not become 0.
    stored = cast(steps.clip(2.0**-24 if dtype == "float16" else 2.0**-126, None), dtype)
    return stored, cast(stored, "float32")[..., None]


def _float_codes(values: Array, magnitudes: list[float], bits: int) -> Array:
    xp = module_of(values)
    table = xp.asarray(magnitudes, dtype=values.dtype, device=values.device)
    nearest = xp.searchsorted((table[1:] + table[:-1]) / 2, abs(values))
    return nearest + (values < 0) * 2 ** (bits - 1)


def quantize(
    weight: Array, format: str = "uint4", group_size: int = 128, *, symmetric: bool = True
) -> QuantizedWeight:
    """Rounds each value to its nearest code. It is for trying things out: a model keeps more of its
    quality with a quantiser that looks at its activations.

    Args:
        weight: [n, k], or a batch of such. The scales get its type.
        format: One of `Builder.dequantize`'s.
        group_size: The values along k that share a scale; -1 for all of them.
        symmetric: Otherwise each group has a zero too, which needs "uint4" or "uint8".
    """
    xp = module_of(weight)
    if format not in BITS:
        raise InvalidArgumentError(f"expected a format of {', '.join(BITS)}, but got {format!r}")
    if not symmetric and not format.startswith("uint"):
        raise InvalidArgumentError(f"expected uint4 or uint8 for zeros, but got {format}")
    dtype = dtype_name(weight.dtype)
    if (
        weight.ndim < 2
        or 0 in weight.shape
        or dtype not in ("float16", "bfloat16", "float32", "float64")
    ):
        raise InvalidArgumentError(
            f"expected a matrix of floats, but got {dtype} {list(weight.shape)}"
        )
    k, bits = weight.shape[-1], BITS[format]
    values = _in_groups(weight, k if count_groups(k, group_size) == 1 else group_size)
    middle, zeros = 2 ** (bits - 1), None
    if format in _MAGNITUDES:
        # Those of e5m2 are not all used, since so large a range would leave f16 scales subnormal.
        scale, step = _scales(xp.amax(abs(values), -1) / min(_MAGNITUDES[format][-1], 448), dtype)
        codes = _float_codes(values / step, _MAGNITUDES[format], bits)
    elif symmetric:
        scale, step = _scales(xp.amax(abs(values), -1) / (middle - 1), dtype)
        codes = (values / step).round().clip(-middle, middle - 1)
        codes = codes + middle if format.startswith("uint") else codes % (2 * middle)
    else:
        low, high = xp.amin(values, -1).clip(None, 0), xp.amax(values, -1).clip(0, None)
        scale, step = _scales((high - low) / (2 * middle - 1), dtype)
        zeros = (-low / step[..., 0]).round().clip(0, 2 * middle - 1)
        codes = ((values / step).round() + zeros[..., None]).clip(0, 2 * middle - 1)

    codes = cast(codes, "uint8").reshape(*weight.shape[:-1], -1)[..., :k]
    codes = xp.concatenate([codes, codes[..., : k * bits % 8 // 4]], -1)
    zero_point = middle if format.startswith("uint") else 0
    result = QuantizedWeight(pack(codes, bits), scale, None, format, (1, group_size), zero_point, k)
    return result if zeros is None else with_integer_zeros(result, cast(zeros, "uint8"))
