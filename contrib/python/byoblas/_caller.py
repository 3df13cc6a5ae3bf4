"""Takes a call's arrays to the library, by the quickest way that is right for them."""

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from byoblas import _scratch
from byoblas._binding import ANYBODY, AUTOGRAD, DECLINED, EXCHANGE_APIS, direct_calls, native
from byoblas._call_arguments import CallArguments, each
from byoblas._errors import InvalidArgumentError, OutOfMemoryError
from byoblas._frameworks import DESCRIBED, NUMPY, Array, Framework, Shape, framework_of
from byoblas._info import TensorInfo, inferred
from byoblas._untraced import untraced

Arrays = tuple[Array, ...]

_REMEMBERED_SHAPES = 256
_SHAPE = operator.attrgetter("shape")


def _shape_of(array: Array) -> Shape:
    shape: Shape = framework_of(array).described(array).shape
    return shape


def as_tuple(out: Any) -> Arrays:
    if out is None:
        return ()
    return tuple(out) if isinstance(out, (tuple, list)) else (out,)


class Call(NamedTuple):
    """One call, for the framework that supervises it."""

    caller: "Caller"
    inputs: Arrays
    out: Any  # As the application gave it.
    is_plain: bool  # Its arrays are plain, and only autograd watches.

    @property
    def outputs(self) -> Arrays:
        """The outputs that the application gave."""
        return as_tuple(self.out)


class Caller:
    """The calling side of one graph.

    Attributes:
        name: The graph's.
        lent: The lent constants that a framework may want to differentiate by.
    """

    def __init__(self, handle: Any, name: str, inputs: Sequence[TensorInfo]) -> None:
        self.name = name
        self.lent: Arrays = ()
        self._handle = handle
        self._address = native().address(handle)
        self._input_names = [info.name for info in inputs]
        self._infer = functools.lru_cache(_REMEMBERED_SHAPES)(functools.partial(inferred, handle))
        # For a signature of the inputs, what makes each output.
        self._allocators: dict[bytes, list[Callable[[Array], Array]]] = {}
        self._find_watcher, self._signature, self._run_if_unwatched, self._run_directly = (
            direct_calls()
        )
        # tvm-ffi has imported PyTorch by now, if there is one.
        compiler = getattr(sys.modules.get("torch"), "compiler", None)
        self._is_compiling = getattr(compiler, "is_dynamo_compiling", bool)

    def hold(self, lent: Sequence[Array], memory: object) -> None:
        """Keeps what was lent to the graph."""
        self.lent = tuple(array for array in lent if framework_of(array).supervises)
        self._lent_memory = memory

    def call(self, inputs: Arrays, out: Any) -> Any:
        """Runs the graph, as `Graph.__call__` does."""
        try:
            if out is None:
                return self._call_allocating(inputs)
            # The quickest call: each further step before it returns shows in the host's time.
            answer = self._run_if_unwatched(self._address, inputs, (out,), self.lent)
            return self._route(inputs, out, answer) if answer else out
        except OutOfMemoryError:
            repeatable = out is None or self._is_repeatable(inputs, out)
            if not (_scratch.empty_caches(inputs + as_tuple(out)) and repeatable):
                raise
        return self._route(inputs, out, None)

    def byoblas_call(self, *inputs: Array, out: Any = None) -> Any:
        """`call`, under the name and in the form that `__torch_function__` is shown."""
        return self.call(inputs, out)

    def run(self, inputs: Arrays, out: Any) -> Arrays:
        """Runs the graph whoever watches, and returns its outputs."""
        outputs = self._outputs(inputs, out)
        if needed := self._run_directly(self._address, inputs, outputs, 0, 0):
            self._finish(inputs, outputs, needed)
        return outputs

    def infer(self, inputs: Arrays) -> tuple[TensorInfo, ...]:
        if DESCRIBED.issuperset(map(type, inputs)):
            return self._infer(tuple(map(_SHAPE, inputs)))
        return self._infer(tuple(each(_shape_of, inputs, self.labels(inputs))))

    @untraced
    def prepare(self, inputs: Arrays, out: Any) -> None:
        arrays, arguments = self._example(inputs, out)
        _scratch.with_room(
            arrays,
            lambda: native().prepare(
                self._handle, len(inputs), arguments.tensors, arguments.stream
            ),
        )

    @untraced
    def study(self, report: Callable[..., str], inputs: Arrays, out: Any) -> str:
        """Asks a function of the binding about such a call."""
        arrays, arguments = self._example(inputs, out)
        return _scratch.with_room(
            arrays, lambda: report(self._handle, len(inputs), arguments.tensors)
        )

    def labels(self, inputs: Arrays) -> Callable[[int], str]:
        """Names the arrays of a call, counted through its inputs and then its outputs."""

        def label(i: int) -> str:
            if i >= len(inputs):
                return f"{self.name}: output {i - len(inputs)}"
            name = f' "{self._input_names[i]}"' if i < len(self._input_names) else ""
            return f"{self.name}: input {i}{name}"

        return label

    def _call_allocating(self, inputs: Arrays) -> Any:
        if watcher := ANYBODY if self._is_compiling() else self._find_watcher(inputs, self.lent):
            return self._route(inputs, None, watcher)
        outputs = self._allocate(inputs)
        if needed := self._run_directly(self._address, inputs, outputs, 0, 0):
            self._finish(inputs, outputs, needed)
        return outputs[0] if len(outputs) == 1 else outputs

    def _route(self, inputs: Arrays, out: Any, answer: int | None) -> Any:
        """Makes a call that `run_if_unwatched` left with `answer`, or was not tried on (None)."""
        if self._is_compiling():
            return self._route_untraced(inputs, out, answer)
        if answer is not None and answer >= DECLINED:
            self._finish(inputs, (out,), answer)
            return out
        arrays = inputs if out is None else inputs + as_tuple(out)
        # `run_if_unwatched` takes `out` for one array, so its answer says nothing of a sequence.
        if answer is None or isinstance(out, (tuple, list)):
            answer = self._find_watcher(arrays, self.lent)
        if answer == AUTOGRAD:
            return framework_of(arrays[0]).supervise(Call(self, inputs, out, is_plain=True))
        if answer == ANYBODY:
            known_types = len(EXCHANGE_APIS)
            for framework in self._frameworks(inputs, arrays):
                if framework.supervises:
                    return framework.supervise(Call(self, inputs, out, is_plain=False))
            if len(EXCHANGE_APIS) == known_types:  # A direct call would refuse the arrays again.
                outputs = self._outputs(inputs, out)
                self._run_on_general_path(inputs, outputs)
                return outputs[0] if len(outputs) == 1 else outputs
        outputs = self.run(inputs, out)
        return outputs[0] if len(outputs) == 1 else outputs

    _route_untraced = untraced(_route)

    def _frameworks(self, inputs: Arrays, arrays: Arrays) -> list[Framework]:
        """The framework of each array. Makes new types of array known to direct calls."""
        label = self.labels(inputs)
        frameworks = each(framework_of, arrays, label)
        for i in range(len(inputs), len(arrays)):
            if not frameworks[i].mutable:
                raise InvalidArgumentError(f"{label(i)}: it is read-only")
        return frameworks

    def _outputs(self, inputs: Arrays, out: Any) -> Arrays:
        return self._allocate(inputs) if out is None else as_tuple(out)

    def _allocate(self, inputs: Arrays) -> Arrays:
        like, signature = inputs[0] if inputs else None, self._signature(inputs)
        if (allocators := self._allocators.get(signature)) is None:
            infos = self.infer(inputs)
            framework = framework_of(like) if inputs else NUMPY
            allocators = [framework.allocator(like, info.shape, info.dtype) for info in infos]
            if len(self._allocators) >= _REMEMBERED_SHAPES:
                self._allocators.clear()
            if signature:
                self._allocators[signature] = allocators
        if len(allocators) == 1:  # The usual case is worth sparing a comprehension.
            return (allocators[0](like),)
        return tuple([allocate(like) for allocate in allocators])

    def _finish(self, inputs: Arrays, outputs: Arrays, needed: int) -> None:
        """Runs a direct call that asked for scratch, or was declined."""
        if needed != DECLINED:
            attempt = functools.partial(self._run_directly, self._address, inputs, outputs)
            needed = _scratch.supply(attempt, needed, outputs[:1])
        if needed == DECLINED:
            self._run_on_general_path(inputs, outputs)

    def _run_on_general_path(self, inputs: Arrays, outputs: Arrays) -> None:
        arguments = CallArguments(inputs, outputs, self.labels(inputs))
        attempt = functools.partial(
            native().run, self._handle, len(inputs), arguments.tensors, arguments.stream
        )
        try:
            if needed := attempt(
                *(_scratch.NO_OFFER if arguments.suppliers else _scratch.NO_ALLOCATOR)
            ):
                _scratch.supply(attempt, needed, arguments.suppliers)
        except InvalidArgumentError:
            outputs = ()  # Any other failure may have come after the first steps.
            raise
        finally:
            for array in outputs:
                framework_of(array).note_write(array)
            arguments.end()

    def _example(self, inputs: Arrays, out: Any) -> tuple[Arrays, CallArguments]:
        """The arrays of a call that is only prepared or studied, and the binding's form of them."""
        self._frameworks(inputs, inputs + as_tuple(out))
        outputs = self._outputs(inputs, out)
        return inputs + outputs, CallArguments(inputs, outputs, self.labels(inputs))

    def _is_repeatable(self, inputs: Arrays, out: Any) -> bool:
        """Whether a call that has just run out of memory has left its inputs as they were."""
        _, arguments = self._example(inputs, out)
        addresses = [tensor.data_ptr() for tensor in arguments.tensors]
        if set(addresses[: len(inputs)]).isdisjoint(addresses[len(inputs) :]):
            return True
        # A call allocates what `prepare` does before its first step. Only a launch can fail later.
        try:
            native().prepare(self._handle, len(inputs), arguments.tensors, arguments.stream)
        except OutOfMemoryError:
            return True
        return False
