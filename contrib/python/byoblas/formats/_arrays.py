"""The few operations that NumPy and PyTorch spell differently, and the packing of codes."""

import sys
from typing import Any

from byoblas._errors import InvalidArgumentError
from byoblas._frameworks import Array, dtype_name


def module_of(array: Array) -> Any:
    """`torch` or `numpy`."""
    for name, kind in (("torch", "Tensor"), ("numpy", "ndarray"), ("numpy", "generic")):
        if isinstance(array, getattr(sys.modules.get(name), kind, ())):
            return sys.modules[name]
    raise TypeError(f"expected a NumPy array or a PyTorch tensor, but got {type(array).__name__}")


def _is_torch(array: Array) -> bool:
    return bool(module_of(array).__name__ == "torch")


def _dtype(like: Array, name: str) -> Any:
    if not _is_torch(like) and name.startswith(("bfloat", "float8")):
        import ml_dtypes

        return getattr(ml_dtypes, name)
    return getattr(module_of(like), name)


def dense(array: Array) -> Array:
    """In row-major order, and outside autograd."""
    return (
        array.detach().contiguous()
        if _is_torch(array)
        else module_of(array).asarray(array, order="C")
    )


def cast(array: Array, dtype: str) -> Array:
    return (array.to if _is_torch(array) else array.astype)(_dtype(array, dtype))


def viewed(array: Array, dtype: str) -> Array:
    """The same bytes as another type."""
    # Only a flat array is sure to have a last stride of 1.
    return dense(array).reshape(-1).view(_dtype(array, dtype)).reshape(*array.shape[:-1], -1)


def unpack(words: Array, bits: int) -> Array:
    """A byte for each code along the last axis, lowest bits first."""
    stored = viewed(words, "uint8")
    if bits == 8:
        return stored
    return module_of(words).stack([stored & 15, stored >> 4], -1).reshape(*words.shape[:-1], -1)


def pack(codes: Array, bits: int) -> Array:
    """The inverse of `unpack`, for rows that fill whole bytes."""
    return dense(codes if bits == 8 else codes[..., 0::2] | codes[..., 1::2] << 4)


def require(name: str, array: Array, shape: tuple[int, ...], *dtypes: str) -> None:
    """A size of -1 may be any. With no `dtypes`, so may the type."""
    module_of(array)
    given = list(array.shape)
    if len(given) != len(shape) or any(a not in (-1, b) for a, b in zip(shape, given, strict=True)):
        raise InvalidArgumentError(f"{name}: expected the shape {list(shape)}, but got {given}")
    if dtypes and dtype_name(array.dtype) not in dtypes:
        raise InvalidArgumentError(
            f"{name}: expected {' or '.join(dtypes)}, but got {dtype_name(array.dtype)}"
        )
