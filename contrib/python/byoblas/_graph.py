"""Loading and calling a graph."""

import functools
import json
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from byoblas._binding import DECLINED, direct_call, native
from byoblas._errors import InvalidArgumentError, InvalidGraphError
from byoblas._frameworks import DESCRIBED, NUMPY, Array, Shape, framework_of
from byoblas._loan import Loan, each
from byoblas._tuning import Progress, supervise

Option = bool | int | str | os.PathLike[str]
Report = dict[str, Any]

_INPUT, _CONSTANT, _OUTPUT = range(3)  # byoblas_role
_MAX_GRAPH_BYTES = 128 << 20  # The library's limit.
_REMEMBERED_SHAPES = 256
_SHAPE = operator.attrgetter("shape")


@dataclass(frozen=True)
class TensorInfo:
    """An input, constant or output. In a declared shape, -1 is a size that each call chooses."""

    name: str
    dtype: str
    shape: Shape


def _infos(rows: Iterable[Sequence[Any]]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(str(name), str(dtype), tuple(shape)) for name, dtype, shape in rows)


def _shape_of(array: Array) -> Shape:
    shape: Shape = framework_of(array).described(array).shape
    return shape


def _report(text: str) -> Report:
    report: Report = json.loads(text)
    return report


class Graph:
    """A graph from `load` or `Builder.build`. It serves many threads, streams and shapes at once.

    Attributes:
        name: What messages and profilers call it.
        inputs: What it declares, in the order of a call's arguments.
        constants: Likewise.
        outputs: Likewise.
    """

    name: str
    inputs: tuple[TensorInfo, ...]
    constants: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]

    def __init__(
        self,
        content: str | bytes,
        name: str = "graph",
        *,
        constants: Mapping[str, Array] | None = None,
        options: Mapping[str, Option] | None = None,
    ) -> None:
        """Reads JSON or TVM's module bytes from memory, as `load` does from a file.

        `name` counts unless the content has a symbol of its own.
        """
        data = content.encode() if isinstance(content, str) else bytes(memoryview(content))
        self._handle = handle = native().load(data, os.fsencode(name))
        self._address = native().address(handle)
        self._direct_call = direct_call()
        self._infer = functools.lru_cache(_REMEMBERED_SHAPES)(
            lambda shapes: _infos(native().infer(handle, shapes))
        )
        self.name = os.fsdecode(native().name(handle))
        self.inputs = _infos(native().declared(handle, _INPUT))
        self.constants = _infos(native().declared(handle, _CONSTANT))
        self.outputs = _infos(native().declared(handle, _OUTPUT))
        for option, value in (options or {}).items():
            self.set_option(option, value)
        self._borrowed = [] if constants is None else self._set_constants(constants)

    def __call__(self, *inputs: Array, out: Array | Sequence[Array] | None = None) -> Any:
        """Runs the graph on the arrays' device, on their framework's current stream.

        Args:
            inputs: Arrays of any DLPack framework, with any strides. None is copied.
            out: Where to write: an array, or one for each output. By default, the framework of
                the first input allocates the results.

        Returns:
            The output, or a tuple if the graph has several.
        """
        return self._call(inputs, out)

    def infer(self, *inputs: Array) -> tuple[TensorInfo, ...]:
        """The outputs that inputs of these shapes produce."""
        if DESCRIBED.issuperset(map(type, inputs)):
            return self._infer(tuple(map(_SHAPE, inputs)))
        return self._infer(tuple(each(_shape_of, inputs, self._label_input)))

    def prepare(self, *inputs: Array, out: Array | Sequence[Array] | None = None) -> None:
        """Plans, loads kernels and allocates for such a call, by this thread on its stream."""
        loan = self._lend(inputs, self._outputs(inputs, out))
        native().prepare(self._handle, len(inputs), loan.tensors, loan.stream)

    def describe(self, *inputs: Array, out: Array | Sequence[Array] | None = None) -> Report:
        """The steps that such a call runs, and what implements each."""
        return _report(native().describe(*self._example(inputs, out)))

    def profile(self, *inputs: Array, out: Array | Sequence[Array] | None = None) -> Report:
        """The same with each step's time, taken on scratch buffers. Blocks."""
        return _report(native().profile(*self._example(inputs, out)))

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
        tune = functools.partial(native().tune, *self._example(inputs, out), bool(exhaustive))
        return _report(supervise(tune, progress))

    def set_option(self, name: str, value: Option) -> None:
        """Sets an option, unless the variable BYOBLAS_<NAME> does. Drops the graph's plans."""
        text = os.fsencode(str(int(value)) if isinstance(value, int) else value)
        if "\0" in name or b"\0" in text:
            raise InvalidArgumentError(f"{self.name}: the option {name!r} holds a null character")
        native().set_option(self._handle, name, text)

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

    def save(self) -> bytes:
        """Module bytes, which `Graph` and TVM read. They do not hold the constants' values."""
        return bytes(native().save(self._handle))

    def __repr__(self) -> str:
        inputs = ", ".join(f"{info.name}: {info.dtype}{list(info.shape)}" for info in self.inputs)
        return f"<byoblas.Graph {self.name}({inputs})>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a byoblas.Graph cannot be pickled or copied; keep its save() instead")

    def _call(self, inputs: tuple[Array, ...], out: Any) -> Any:
        # The quickest call first: each further step here shows in the host's time.
        status = DECLINED if out is None else self._direct_call(self._address, inputs, (out,))
        if status == DECLINED:
            outputs = self._outputs(inputs, out)
            out = outputs[0] if len(outputs) == 1 else outputs
            status = self._direct_call(self._address, inputs, outputs)
        if status == DECLINED:
            loan = self._lend(inputs, outputs)
            try:
                native().run(self._handle, len(inputs), loan.tensors, loan.stream)
            finally:  # A call that fails may have enqueued its first steps.
                loan.end()
        elif status:
            native().raise_status(status)
        return out

    def _outputs(self, inputs: tuple[Array, ...], out: Any) -> tuple[Array, ...]:
        if out is None:
            infos = self.infer(*inputs)
            like, framework = (inputs[0], framework_of(inputs[0])) if inputs else (None, NUMPY)
            return tuple([framework.empty(like, info.shape, info.dtype) for info in infos])
        each(framework_of, inputs, self._label_input)  # New types become known to direct calls.
        outputs = tuple(out) if isinstance(out, tuple | list) else (out,)
        for i, framework in enumerate(each(framework_of, outputs, self._label_output)):
            if not framework.mutable:
                raise InvalidArgumentError(f"{self._label_output(i)}: it is read-only")
        return outputs

    def _lend(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Loan:
        def label(i: int) -> str:
            return self._label_input(i) if i < len(inputs) else self._label_output(i - len(inputs))

        return Loan(inputs, outputs, label)

    def _example(self, inputs: tuple[Array, ...], out: Any) -> tuple[Any, int, list[Any]]:
        """The binding's arguments for a call that is only studied."""
        return self._handle, len(inputs), self._lend(inputs, self._outputs(inputs, out)).tensors

    def _set_constants(self, arrays: Mapping[str, Array]) -> list[Any]:
        """Returns what keeps those on a device alive. The library copies the others."""
        names = [info.name for info in self.constants]
        if missing := [name for name in names if name not in arrays]:
            raise InvalidArgumentError(f"{self.name}: no values for the constants {missing}")
        loan = Loan(
            [arrays[name] for name in names],
            (),
            lambda i: f'{self.name}: constant {i} "{names[i]}"',
        )
        loan.wait()
        native().set_constants(self._handle, loan.tensors)
        return [tensor for tensor, device in zip(loan.tensors, loan.devices, strict=True) if device]

    def _label_input(self, i: int) -> str:
        name = f' "{self.inputs[i].name}"' if i < len(self.inputs) else ""
        return f"{self.name}: input {i}{name}"

    def _label_output(self, i: int) -> str:
        return f"{self.name}: output {i}"


def load(
    path: str | os.PathLike[str],
    constants: Mapping[str, Array] | None = None,
    *,
    options: Mapping[str, Option] | None = None,
) -> Graph:
    """Reads a graph from a file of JSON or of TVM's module bytes.

    Args:
        path: The file. Its stem names the graph, unless the content has a symbol.
        constants: An array for each of the graph's constants, by name; other names are ignored.
            Arrays on the host are copied. Those on a device are waited for and then borrowed: the
            graph keeps them alive, and they must not change. Without any, a graph that has
            constants can be studied but not run.
        options: As for `Graph.set_option`.
    """
    with open(path, "rb") as file:
        content = file.read(_MAX_GRAPH_BYTES + 1)
    if len(content) > _MAX_GRAPH_BYTES:
        raise InvalidGraphError(f"{path}: a graph may have at most {_MAX_GRAPH_BYTES >> 20} MiB")
    return Graph(content, Path(path).stem, constants=constants, options=options)
