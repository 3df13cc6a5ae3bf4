"""Gives a graph its constants, and reads them back."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import Any

from byoblas._binding import ffi, native
from byoblas._call_arguments import CallArguments
from byoblas._errors import InvalidArgumentError
from byoblas._frameworks import Array
from byoblas._info import Role, TensorInfo, declared
from byoblas._scratch import with_room


def _arguments(
    handle: Any, graph: str, values: Mapping[str, Array]
) -> tuple[list[Array], CallArguments]:
    names = [info.name for info in declared(handle, Role.CONSTANT)]
    if missing := [name for name in names if name not in values]:
        raise InvalidArgumentError(f"{graph}: no values for the constants {missing}")
    arrays = [values[name] for name in names]
    return arrays, CallArguments(arrays, (), lambda i: f'{graph}: constant {i} "{names[i]}"')


def copy(handle: Any, graph: str, values: Mapping[str, Array]) -> None:
    """Copies the values, once they are written."""
    arrays, arguments = _arguments(handle, graph, values)
    if (
        len(devices := set(filter(None, arguments.devices))) > 1
    ):  # One stream cannot order them all.
        ordinals = sorted(ordinal for _, ordinal in devices)
        raise InvalidArgumentError(f"{graph}: expected constants on one GPU, but got {ordinals}")
    with_room(arrays, lambda: native().copy_constants(handle, arguments.tensors, arguments.stream))


def lend(handle: Any, graph: str, values: Mapping[str, Array]) -> tuple[list[Array], list[Any]]:
    """Returns the arrays, and what keeps alive those on a device. The library copies the others."""
    arrays, arguments = _arguments(handle, graph, values)
    arguments.wait()
    native().lend_constants(handle, arguments.tensors)
    return arrays, [
        kept for kept, device in zip(arguments.tensors, arguments.devices, strict=True) if device
    ]


def _size(info: TensorInfo) -> int:
    return math.prod(info.shape) * int(ffi().dtype(info.dtype).itemsize)


def _address(buffer: bytearray) -> int:
    return ctypes.addressof((ctypes.c_char * 0).from_buffer(buffer))


def read_one(handle: Any, index: int) -> bytearray:
    """The bytes of a constant, dense and row-major."""
    return _read(handle, index, declared(handle, Role.CONSTANT)[index])


def read(handle: Any) -> list[bytearray]:
    """The same of each."""
    return [_read(handle, *constant) for constant in enumerate(declared(handle, Role.CONSTANT))]


def _read(handle: Any, index: int, info: TensorInfo) -> bytearray:
    buffer = bytearray(_size(info))
    native().read_constant(handle, index, _address(buffer), len(buffer))
    return buffer


def restore(handle: Any, graph: str, buffers: Sequence[bytearray]) -> None:
    """Copies what `read` returned."""
    expected = [_size(info) for info in declared(handle, Role.CONSTANT)]
    if (sizes := [len(buffer) for buffer in buffers]) != expected:
        raise InvalidArgumentError(
            f"{graph}: expected constants of {expected} bytes, but the pickle has {sizes}"
        )
    native().restore_constants(handle, [_address(buffer) for buffer in buffers])
