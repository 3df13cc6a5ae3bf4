"""What differs between frameworks: their current stream, and how they lend and make arrays.

Each is found in `sys.modules`: whoever passes its arrays has imported it.
"""

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from byoblas import _dlpack
from byoblas._binding import EXCHANGE_APIS, ffi, native
from byoblas._dlpack import Device
from byoblas._errors import InvalidArgumentError, UnavailableError
from byoblas._untraced import untraced

if TYPE_CHECKING:
    from byoblas._caller import Call

Array = Any  # Of any framework that speaks DLPack.
Shape = tuple[int, ...]

# The types that NumPy has only through ml_dtypes, and integers of their sizes.
_EXTENSION_TYPES = {
    "bfloat16": "uint16",
    "float8_e4m3fn": "uint8",
    "float8_e5m2": "uint8",
    "float8_e8m0fnu": "uint8",
}


def dtype_name(dtype: Any) -> str:
    """The graph format's name for a framework's element type."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


class Scratch(NamedTuple):
    """Memory that goes back to its framework, in stream order, when `owner` is dropped."""

    owner: object
    address: int


class Framework:
    """Any producer. It has no current stream that we know of."""

    mutable = True
    supervises = False
    supplies_scratch = False

    def admit(self, array: Array) -> None:
        """Is shown the first array of each of its types, which it may refuse."""
        DESCRIBED.add(type(array))

    def device_of(self, array: Array) -> Device | None:
        """The device whose streams order work on the array; None for memory on the host."""
        return _dlpack.device_of(array)

    def current_stream(self, device: Device) -> int | None:
        """The stream on which the framework now orders its work."""
        return None

    def lend(self, array: Array, stream: int | None = None, written: bool = False) -> Any:
        """What the binding takes for `array`, ready on `stream`. It keeps the memory alive."""
        return _dlpack.consume(array, stream, written)

    def described(self, array: Array) -> Any:
        """Something with the array's `shape`, `ndim` and `dtype`."""
        return array

    def empty(self, like: Array, shape: Shape, dtype: str) -> Array:
        """A new array on the device of `like`."""
        namespace = like.__array_namespace__()
        return namespace.empty(shape, dtype=getattr(namespace, dtype), device=like.device)

    def allocator(self, like: Array, shape: Shape, dtype: str) -> Callable[[Array], Array]:
        """`empty` for one result, to be called often, with arrays on the device of `like`."""
        return functools.partial(self.empty, shape=shape, dtype=dtype)

    def supervise(self, call: "Call") -> Any:
        """Makes a call that has some of its arrays, if `supervises`, under its own rules."""
        raise NotImplementedError

    def note_write(self, array: Array) -> None:
        """Is told that a call has written to the array."""

    def scratch(self, like: Array, size: int) -> Scratch:
        """That many bytes for the current stream of the device of `like`, if `supplies_scratch`."""
        raise NotImplementedError

    def captures_without_a_pool(self, like: Array) -> bool:
        """Whether a CUDA graph is being captured whose scratch it would hand out again."""
        return False

    def empty_cache(self, like: Array) -> bool:
        """Gives its idle memory back to the driver, if that is safe. Returns whether it had any."""
        return False


class _Jax(Framework):
    mutable = False


class _NumPy(Framework):
    module = "numpy"

    def admit(self, array: Array) -> None:
        # Such a subclass has units, a mask or an arithmetic that its memory does not show.
        plain = sys.modules[self.module].ndarray
        if type(array) is not plain and type(array).__array_ufunc__ is not plain.__array_ufunc__:
            raise TypeError(
                f"expected a plain array, but a {type(array).__name__} has its own arithmetic;"
                f" use {self.module}.asarray()"
            )
        super().admit(array)

    def lend(self, array: Array, stream: int | None = None, written: bool = False) -> Any:
        dtype = array.dtype
        if not dtype.isnative:
            raise BufferError("DLPack supports only the native byte order")
        if hasattr(array, "mask") and _is_masked(array):
            raise InvalidArgumentError("DLPack cannot say that elements are masked; use filled()")
        name = dtype.type.__name__
        if name not in _EXTENSION_TYPES:
            return _dlpack.consume(array, stream, written)
        bits = _dlpack.consume(array.view(_EXTENSION_TYPES[name]), stream, written)
        return native().reinterpret(bits, name)

    def empty(self, like: Array, shape: Shape, dtype: str) -> Array:
        import numpy

        return self._empty(numpy, shape, dtype)

    @staticmethod
    def _empty(module: Any, shape: Shape, dtype: str) -> Array:
        if dtype not in _EXTENSION_TYPES:
            return module.empty(shape, dtype)
        try:
            import ml_dtypes
        except ImportError:
            raise UnavailableError(
                f"a result of type {dtype} needs the ml_dtypes package"
            ) from None
        # CuPy can view memory as fp8, but not allocate it so.
        return module.empty(shape, _EXTENSION_TYPES[dtype]).view(getattr(ml_dtypes, dtype))


class _CuPy(_NumPy):
    module = "cupy"
    supplies_scratch = True

    def device_of(self, array: Array) -> Device | None:
        # DLPack numbers managed memory 0, whichever card's streams order the work on it.
        device = super().device_of(array)
        return device and (device[0], array.device.id)

    def current_stream(self, device: Device) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(device[1]).ptr)

    def lend(self, array: Array, stream: int | None = None, written: bool = False) -> Any:
        if any(stride % array.itemsize for stride in array.strides):  # CuPy would round them.
            raise BufferError("DLPack supports only strides that are whole elements")
        return super().lend(array, _dlpack.NO_ORDERING, written)

    def empty(self, like: Array, shape: Shape, dtype: str) -> Array:
        with like.device:
            return self._empty(sys.modules["cupy"], shape, dtype)

    def scratch(self, like: Array, size: int) -> Scratch:
        with like.device:
            memory = sys.modules["cupy"].cuda.alloc(size)
        return Scratch(memory, memory.ptr)

    def captures_without_a_pool(self, like: Array) -> bool:
        with like.device:
            return bool(sys.modules["cupy"].cuda.get_current_stream().is_capturing())

    def empty_cache(self, like: Array) -> bool:
        pool = sys.modules["cupy"].get_default_memory_pool()
        with like.device:
            if not pool.free_bytes() or self.captures_without_a_pool(like):
                return False
            pool.free_all_blocks()
        return True


class _Tvm(Framework):
    def current_stream(self, device: Device) -> int:
        return int(ffi().get_raw_stream(ffi().device(*device)))

    def lend(self, array: Array, stream: int | None = None, written: bool = False) -> Any:
        return array

    def empty(self, like: Array, shape: Shape, dtype: str) -> Array:
        if tvm := sys.modules.get("tvm"):
            return tvm.runtime.empty(shape, dtype, like.device)
        return NUMPY.lend(_empty_on_host(like, shape, dtype))  # tvm-ffi alone cannot allocate.


class _Other(Framework):
    def admit(self, array: Array) -> None:
        if api := getattr(type(array), "__dlpack_c_exchange_api__", None):
            EXCHANGE_APIS[type(array)] = api

    def described(self, array: Array) -> Any:
        return ffi().from_dlpack(array) if type(array) in EXCHANGE_APIS else self.lend(array)

    def empty(self, like: Array, shape: Shape, dtype: str) -> Array:
        if hasattr(like, "__array_namespace__"):
            return super().empty(like, shape, dtype)
        return _empty_on_host(like, shape, dtype)


def _is_masked(array: Array) -> bool:
    import numpy.ma

    return bool(numpy.ma.is_masked(array))


def _empty_on_host(like: Array, shape: Shape, dtype: str) -> Array:
    if _dlpack.device_of(like) is not None:
        raise TypeError(f"cannot allocate a {type(like).__name__} on its device; pass `out`")
    return NUMPY.empty(like, shape, dtype)


NUMPY = _NumPy()
_OTHER = _Other()
_KNOWN = (
    ("numpy", "ndarray", NUMPY),
    ("cupy", "ndarray", _CuPy()),
    ("jax", "Array", _Jax()),
    ("tvm_ffi", "Tensor", _Tvm()),
)

# Of the array types met so far: each one's framework, and those that need no `described`.
_FRAMEWORKS: dict[type, Framework] = {}
DESCRIBED: set[type] = set()


def framework_of(array: Array) -> Framework:
    """Raises TypeError for what is not an array."""
    return _FRAMEWORKS.get(type(array)) or _learn(array)


@untraced
def _learn(array: Array) -> Framework:
    kind = type(array)
    if not hasattr(kind, "__dlpack__"):
        raise TypeError(f"expected an array that speaks DLPack, but got {kind.__name__}")
    ffi()  # Gives an older PyTorch its exchange API.
    framework = _identify(array)
    framework.admit(array)
    _FRAMEWORKS[kind] = framework
    return framework


def _identify(array: Array) -> Framework:
    def is_a(module: str, name: str) -> bool:
        return isinstance(array, getattr(sys.modules.get(module), name, ()))

    if is_a("torch", "Tensor"):
        from byoblas._pytorch import PYTORCH

        return PYTORCH
    return next((known for module, name, known in _KNOWN if is_a(module, name)), _OTHER)
