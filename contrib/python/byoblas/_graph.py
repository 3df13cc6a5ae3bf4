"""Loading and calling a graph."""

import functools
import hashlib
import itertools
import json
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from byoblas import _constants
from byoblas._binding import native
from byoblas._caller import Caller, as_tuple
from byoblas._errors import InvalidArgumentError, InvalidGraphError
from byoblas._frameworks import Array
from byoblas._info import Role, TensorInfo, declared
from byoblas._tuning import Progress, supervise
from byoblas._untraced import is_traced, untraced

Option = bool | int | str | os.PathLike[str]
Report = dict[str, Any]

_MAX_GRAPH_BYTES = 128 << 20  # The library's kMaxGraphBytes, which the C API does not give.

# By their keys, which is how an operator of PyTorch's names one.
LIVE_GRAPHS: "weakref.WeakValueDictionary[str, Graph]" = weakref.WeakValueDictionary()
_serial_numbers = itertools.count()


class Graph:
    """A graph from `load` or `Builder.build`. It serves many threads, streams and shapes at once.

    Pickling or copying it gives a graph with the same marks and options, and with a copy of the
    constants that belongs to no device or framework.

    Attributes:
        name: What messages and profilers call it.
        inputs: The inputs that it declares, in the order of a call's arguments.
        constants: The constants that it declares, in the graph's order.
        outputs: The outputs that it declares, in the order of a call's results.
    """

    __module__ = "byoblas"  # Pickles name it, and must outlast a move of this file.
    __slots__ = (
        *("name", "inputs", "constants", "outputs"),
        *("_handle", "_caller", "_has_constants", "_options", "_stable", "_key"),
        *("__dict__", "__weakref__"),
    )

    name: str
    inputs: tuple[TensorInfo, ...]
    constants: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]

    @untraced
    def __init__(
        self,
        content: str | bytes,
        name: str = "graph",
        *,
        constants: Mapping[str, Array] | None = None,
        options: Mapping[str, Option] | None = None,
        lend: bool = False,
    ) -> None:
        """Reads JSON or TVM's module bytes from memory, as `load` does from a file.

        `name` counts unless the content has a symbol of its own.
        """
        data = content.encode() if isinstance(content, str) else bytes(memoryview(content))
        self._handle = handle = native().load(data, os.fsencode(name))
        self.name = os.fsdecode(native().name(handle))
        self.inputs = declared(handle, Role.INPUT)
        self.constants = declared(handle, Role.CONSTANT)
        self.outputs = declared(handle, Role.OUTPUT)
        self._caller = Caller(handle, self.name, self.inputs)
        self._stable: set[int] = set()
        self._options: dict[str, str] = {}
        for option, value in (options or {}).items():
            self.set_option(option, value)
        self._has_constants = constants is not None
        if constants is not None and lend:
            self._caller.hold(*_constants.lend(handle, self.name, constants))
        elif constants is not None:
            _constants.copy(handle, self.name, constants)
        # Compiled code is cached on disk with this key, and so with the shapes that it implies.
        self._key = f"{next(_serial_numbers)}-{hashlib.sha256(data).hexdigest()[:16]}"
        LIVE_GRAPHS[self._key] = self

    def __call__(self, *inputs: Array, out: Array | Sequence[Array] | None = None) -> Any:
        """Runs the graph on the arrays' device, on their framework's current stream.

        Args:
            inputs: Arrays of any DLPack framework, with any strides. None is copied.
            out: Where to write: an array, or one for each output. By default, the framework of
                the first input allocates the results.

        Returns:
            The output, or a tuple if the graph has several.
        """
        if is_traced():
            from byoblas.torch import _tracing

            if inputs and _tracing.are_tensors(*inputs, *as_tuple(out)):
                return _tracing.call(self, inputs, as_tuple(out))
        return self._caller.call(inputs, out)

    def infer(self, *inputs: Array) -> tuple[TensorInfo, ...]:
        """The outputs that inputs of these shapes produce."""
        return self._caller.infer(inputs)

    def prepare(self, *inputs: Array, out: Array | Sequence[Array] | None = None) -> None:
        """Plans and loads kernels for a call with such arrays, by this thread on its stream."""
        self._caller.prepare(inputs, out)

    def describe(self, *inputs: Array, out: Array | Sequence[Array] | None = None) -> Report:
        """The steps that a call with such arrays runs, and what implements each."""
        return self._study(native().describe, inputs, out)

    def profile(self, *inputs: Array, out: Array | Sequence[Array] | None = None) -> Report:
        """The report of `describe` with each step's time, taken on scratch buffers. Blocks."""
        return self._study(native().profile, inputs, out)

    def tune(
        self,
        *inputs: Array,
        out: Array | Sequence[Array] | None = None,
        exhaustive: bool = False,
        progress: Progress | None = None,
    ) -> Report:
        """Times the candidates for each matmul of such a call, and keeps the winners. Blocks.

        The arrays are not touched. Ctrl-C, or an exception from `progress`, stops the tuning after
        the current candidate, and the matmuls that were finished stay tuned.

        Args:
            inputs: As in a call.
            out: As in a call.
            exhaustive: Also try what the vendor's heuristic does not suggest.
            progress: Called with the matmul, and how many of its measurements are done of how many.
        """

        def tune(*example: Any) -> str:
            return supervise(functools.partial(native().tune, *example, bool(exhaustive)), progress)

        return self._study(tune, inputs, out)

    def set_option(self, name: str, value: Option) -> None:
        """Sets an option, unless the variable BYOBLAS_<NAME> does. Drops the graph's plans."""
        text = os.fsencode(str(int(value)) if isinstance(value, int) else value)
        if "\0" in name or b"\0" in text:
            raise InvalidArgumentError(f"{self.name}: the option {name!r} holds a null character")
        native().set_option(self._handle, name, text)
        self._options[name] = os.fsdecode(text)

    def mark_stable(self, *inputs: str | int) -> None:
        """Promises that these inputs, given by name or position, are weights.

        At every call they must be fully written, and no work in flight may change them. Kernels
        can then read them before their predecessor has ended.
        """
        names = [info.name for info in self.inputs]
        for key in inputs:
            found = [i for i, name in enumerate(names) if key in (i, name)]
            if len(found) != 1:
                raise InvalidArgumentError(
                    f"{self.name}: expected one of the inputs {names}, but {key!r} matches"
                    f" {len(found)}"
                )
            native().mark_stable(self._handle, found[0])
            self._stable.add(found[0])

    def save(self) -> bytes:
        """Module bytes, which `Graph` and TVM read. They do not hold the constants' values."""
        return bytes(native().save(self._handle))

    def __repr__(self) -> str:
        inputs = ", ".join(f"{info.name}: {info.dtype}{list(info.shape)}" for info in self.inputs)
        return f"<byoblas.Graph {self.name}({inputs})>"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "content": self.save(),
            "name": self.name,
            "constants": _constants.read(self._handle) if self._has_constants else None,
            "options": self._options,
            "stable": sorted(self._stable),
            "attributes": vars(self),  # The application's own, since ours have slots.
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Graph.__init__(self, state["content"], state["name"], options=state["options"])
        Graph.mark_stable(self, *state["stable"])
        if state["constants"] is not None:
            _constants.restore(self._handle, self.name, state["constants"])
            self._has_constants = True
        vars(self).update(state["attributes"])

    def _json(self) -> bytes:
        """Module bytes start with the symbol and the JSON, each behind its length."""
        saved = self.save()
        start = 16 + int.from_bytes(saved[:8], "little")
        return saved[start : start + int.from_bytes(saved[start - 8 : start], "little")]

    def _study(self, study: Callable[..., str], inputs: tuple[Array, ...], out: Any) -> Report:
        report: Report = json.loads(self._caller.study(study, inputs, out))
        return report


def load(
    path: str | os.PathLike[str],
    constants: Mapping[str, Array] | None = None,
    *,
    options: Mapping[str, Option] | None = None,
    lend: bool = False,
) -> Graph:
    """Reads a graph from a file of JSON or of TVM's module bytes.

    Args:
        path: The file. Its stem names the graph, unless the content has a symbol.
        constants: An array for each of the graph's constants, by name; other names are ignored.
            They are waited for and copied. Without any, a graph that has constants can be studied
            but not run.
        options: As for `Graph.set_option`.
        lend: Use the constants that are on a device where they lie. The graph keeps them alive.
            You promise not to change them, and to keep the graph while its work can run.
    """
    with open(path, "rb") as file:
        content = file.read(_MAX_GRAPH_BYTES + 1)
    if len(content) > _MAX_GRAPH_BYTES:
        raise InvalidGraphError(f"{path}: a graph may have at most {_MAX_GRAPH_BYTES >> 20} MiB")
    return Graph(content, Path(path).stem, constants=constants, options=options, lend=lend)
