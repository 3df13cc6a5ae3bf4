"""Writes graphs."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import index
from typing import Any

from byoblas._errors import InvalidArgumentError
from byoblas._frameworks import Array, dtype_name, framework_of
from byoblas._graph import Graph, Option

DType = Any  # A name such as "bfloat16", or a framework's own, such as torch.bfloat16.
_Tensors = Sequence[tuple[DType, Sequence[int]]]  # The type and shape of each.


@dataclass(frozen=True)
class Value:
    """One output of one node. It means something only to the builder that returned it."""

    _builder: "Builder"
    _node: int
    _output: int = 0


def _sizes(shape: Sequence[int]) -> list[int]:
    return [index(size) for size in shape]


def _declare(tensors: _Tensors) -> dict[str, Any]:
    """The attributes that give the shapes and types of a node's outputs."""
    return {
        "shape": [_sizes(shape) for _, shape in tensors],
        "dtype": [dtype_name(dtype) for dtype, _ in tensors],
    }


class Builder:
    """Writes a graph, node by node. `build` is what checks it.

    A type is a name such as "bfloat16", or a framework's own, such as `torch.bfloat16`.
    """

    def __init__(self, name: str = "graph") -> None:
        self._name = name
        self._nodes: list[dict[str, Any]] = []
        self._constants: dict[str, Array] = {}

    def input(
        self, name: str, dtype: DType, shape: Sequence[int], *, stable: bool = False
    ) -> Value:
        """The graph's next argument. A size of -1 is chosen by each call.

        `stable` makes the promise of `Graph.mark_stable`, and is saved with the graph.
        """
        marks = {"stable": True} if stable else {}
        return self._argument("input", name, dtype, shape, **marks)

    def constant(self, name: str, array: Array) -> Value:
        """A weight, with the values that the array has when `build` is called."""
        if name in self._constants:
            raise InvalidArgumentError(f"{self._name}: there is a constant {name!r} already")
        described = framework_of(array).described(array)
        self._constants[name] = array
        return self._argument("const", name, described.dtype, described.shape)

    def matmul(
        self,
        a: Value,
        b: Value,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        out_dtype: DType | None = None,
    ) -> Value:
        """NumPy's `matmul`. A transpose swaps the last two axes."""
        wider = {} if out_dtype is None else {"out_dtype": dtype_name(out_dtype)}
        flags = {"transpose_a": transpose_a, "transpose_b": transpose_b}
        transposes = {name: True for name, is_set in flags.items() if is_set}
        return self._kernel("byoblas.matmul", a, b, **transposes, **wider)

    def dequantize(
        self,
        codes: Value,
        scale: Value,
        zero: Value | None = None,
        *,
        format: str,
        block: Sequence[int],
        zero_point: float = 0,
        axis: int = -1,
        size: int | None = None,
        dtype: DType | None = None,
    ) -> Value:
        """The values of a quantised weight, for the right-hand side of a matmul.

        They are `(code - zero) * scale` with integer zeros, and otherwise
        `(code - zero_point) * scale + zero`.

        Args:
            codes: Words of 8 or 32 bits, each filled with codes from its lowest bits up.
            scale: One for each block.
            zero: Unpacked, in the shape of `scale`.
            format: "uint4", "int4", "uint8", "int8", "e2m1", "e4m3" or "e5m2".
            block: The rows and the columns that share a scale; -1 for all of them.
            zero_point: What is subtracted from every code.
            axis: The one of the last two along which codes fill a word.
            size: The codes along that axis, if the words hold padding too.
            dtype: The type of the values. By default, that of `scale`.
        """
        attributes = {
            "format": format,
            "block": _sizes(block),
            "zero_point": float(zero_point),
            "axis": index(axis),
        }
        if size is not None:
            attributes["size"] = index(size)
        if dtype is not None:
            attributes["dtype"] = [dtype_name(dtype)]
        zeros = [] if zero is None else [zero]
        return self._kernel("byoblas.dequantize", codes, scale, *zeros, **attributes)

    def add(self, a: Value, b: Value) -> Value:
        """With NumPy's broadcasting. The result has the type of `a`."""
        return self._kernel("byoblas.add", a, b)

    def subtract(self, a: Value, b: Value) -> Value:
        """With NumPy's broadcasting. The result has the type of `a`."""
        return self._kernel("byoblas.subtract", a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        """With NumPy's broadcasting. The result has the type of `a`."""
        return self._kernel("byoblas.multiply", a, b)

    def divide(self, a: Value, b: Value) -> Value:
        """With NumPy's broadcasting. The result has the type of `a`."""
        return self._kernel("byoblas.divide", a, b)

    def scale(self, x: Value, factor: float) -> Value:
        """x times a number, which costs nothing after a matmul."""
        return self._kernel("byoblas.scale", x, factor=float(factor))

    def add_scalar(self, x: Value, addend: float) -> Value:
        """x plus a number. Adding 1 to the weight of a norm costs nothing."""
        return self._kernel("byoblas.add_scalar", x, addend=float(addend))

    def relu(self, x: Value) -> Value:
        """max(x, 0)."""
        return self._kernel("byoblas.relu", x)

    def gelu(self, x: Value) -> Value:
        """The erf form."""
        return self._kernel("byoblas.gelu", x)

    def gelu_tanh(self, x: Value) -> Value:
        """The tanh approximation."""
        return self._kernel("byoblas.gelu_tanh", x)

    def silu(self, x: Value) -> Value:
        """x times its sigmoid."""
        return self._kernel("byoblas.silu", x)

    def sigmoid(self, x: Value) -> Value:
        """1 / (1 + exp(-x))."""
        return self._kernel("byoblas.sigmoid", x)

    def tanh(self, x: Value) -> Value:
        """The hyperbolic tangent."""
        return self._kernel("byoblas.tanh", x)

    def rms_norm(self, x: Value, weight: Value | None = None, *, epsilon: float = 1e-5) -> Value:
        """Over the last axis."""
        return self._norm("byoblas.rms_norm", x, weight, None, epsilon)

    def layer_norm(
        self,
        x: Value,
        weight: Value | None = None,
        bias: Value | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        """Over the last axis. A bias needs a weight."""
        return self._norm("byoblas.layer_norm", x, weight, bias, epsilon)

    def cast(self, x: Value, dtype: DType) -> Value:
        """Rounds to another type."""
        return self.operator("byoblas.cast", [x], dtype)

    def reshape(self, x: Value, shape: Sequence[int], like: Value | None = None) -> Value:
        """One size may be -1, to be inferred; 0 copies the input's size on that axis.

        With `like`, a 0 copies the size of that instead, and no size may be -1.
        """
        lender = [] if like is None else [like]
        return self._kernel("byoblas.reshape", x, *lender, new_shape=_sizes(shape))

    def slice(self, x: Value, begin: int, end: int | None = None, axis: int = -1) -> Value:
        """As Python's `begin:end` along the axis."""
        bound = {} if end is None else {"end": index(end)}
        return self._kernel("byoblas.slice", x, axis=index(axis), begin=index(begin), **bound)

    def split(self, x: Value, sizes: Sequence[int], axis: int = -1) -> list[Value]:
        """Parts of the given sizes."""
        return self._parts(x, axis, len(sizes), sizes=_sizes(sizes))

    def split_evenly(self, x: Value, parts: int, axis: int = -1) -> list[Value]:
        """That many equal parts."""
        return self._parts(x, axis, parts, num_outputs=index(parts))

    def launch(
        self,
        kernel: str,
        inputs: Sequence[Value],
        *,
        block: Sequence[int],
        grid: Sequence[int] | None = None,
        shared_bytes: int = 0,
        like: int = 0,
        dtype: DType | None = None,
    ) -> Value:
        """A kernel of your own. The C API or the command-line tool gives the graph its image.

        Args:
            kernel: Its name in the image.
            inputs: From 1 to 16 values.
            block: The threads of a block, as 1 to 3 sizes.
            grid: The blocks. By default, one for each row of the output.
            shared_bytes: Dynamic shared memory.
            like: The index of the input whose shape the output has.
            dtype: The output's type. By default, that of the input that `like` names.
        """
        attributes = {
            "kernel": kernel,
            "block": _sizes(block),
            "shared_bytes": index(shared_bytes),
            "like": index(like),
        }
        if grid is not None:
            attributes["grid"] = _sizes(grid)
        if dtype is not None:
            attributes["dtype"] = [dtype_name(dtype)]
        return self._kernel("byoblas.launch", *inputs, **attributes)

    def all_reduce(self, x: Value) -> Value:
        """The sum of every rank's x. The C API or the command-line tool connects the ranks."""
        return self._kernel("byoblas.all_reduce", x)

    def all_gather(self, x: Value, world_size: int, axis: int = -1) -> Value:
        """Every rank's x, joined along `axis` in the order of the ranks."""
        return self._kernel("byoblas.all_gather", x, world_size=index(world_size), axis=index(axis))

    def operator(self, name: str, inputs: Sequence[Value], dtype: DType) -> Value:
        """An operator without attributes, by its full name, such as "cublas.matmul_bias_relu"."""
        return self._kernel(name, *inputs, dtype=[dtype_name(dtype)])

    def to_json(self, *outputs: Value) -> str:
        """The graph with these outputs, as `load` and the command-line tool read it."""
        heads = [self._edge(output) for output in outputs]
        return json.dumps({"symbol": self._name, "nodes": self._nodes, "heads": heads})

    def build(
        self, *outputs: Value, options: Mapping[str, Option] | None = None, lend: bool = False
    ) -> Graph:
        """The graph with these outputs, and a copy of its constants. The keywords are `load`'s."""
        return Graph(self.to_json(*outputs), constants=self._constants, options=options, lend=lend)

    def _node(self, **node: Any) -> Value:
        self._nodes.append(node)
        return Value(self, len(self._nodes) - 1)

    def _argument(
        self, op: str, name: str, dtype: DType, shape: Sequence[int], **marks: bool
    ) -> Value:
        return self._node(op=op, name=name, attrs=marks | _declare([(dtype, shape)]))

    def _kernel(self, name: str, *inputs: Value, **attributes: Any) -> Value:
        edges = [self._edge(value) for value in inputs]
        return self._node(op="kernel", name=name, inputs=edges, attrs=attributes)

    def _declared_kernel(
        self, name: str, inputs: Sequence[Value], results: _Tensors, attributes: Mapping[str, Any]
    ) -> list[Value]:
        """A kernel that declares its results, as TVM's runtimes require. Returns each of them."""
        counts = {"num_inputs": len(inputs), "num_outputs": len(results)}
        first = self._kernel(name, *inputs, **counts | {**attributes} | _declare(results))
        return [Value(self, first._node, i) for i in range(len(results))]

    def _to_tvm_json(self, *outputs: Value) -> str:
        """The graph as TVM's own codegen writes it. Every kernel must have declared its results."""

        def versioned(edges: Iterable[list[int]]) -> list[list[int]]:
            return [[*edge, 0] for edge in edges]

        counts = (len(node["attrs"]["shape"]) for node in self._nodes)
        graph = {
            "nodes": [
                node | {"inputs": versioned(node["inputs"])} if "inputs" in node else node
                for node in self._nodes
            ],
            "arg_nodes": [i for i, node in enumerate(self._nodes) if node["op"] != "kernel"],
            "heads": versioned(map(self._edge, outputs)),
            "node_row_ptr": list(itertools.accumulate(counts, initial=0)),
        }
        return json.dumps(graph, separators=(",", ":"))

    def _norm(
        self, name: str, x: Value, weight: Value | None, bias: Value | None, epsilon: float
    ) -> Value:
        # Inputs go by position, so a bias alone would be taken for the weight.
        if weight is None and bias is not None:
            raise InvalidArgumentError(f"{self._name}: {name} was given a bias but no weight")
        given = [value for value in (weight, bias) if value is not None]
        return self._kernel(name, x, *given, epsilon=float(epsilon))

    def _parts(self, x: Value, axis: int, count: int, **how: Any) -> list[Value]:
        first = self._kernel("byoblas.split", x, axis=index(axis), **how)
        return [Value(self, first._node, i) for i in range(count)]

    def _edge(self, value: Value) -> list[int]:
        if not isinstance(value, Value):
            raise TypeError(f"{self._name}: expected a Value, but got {type(value).__name__}")
        if value._builder is not self:
            raise InvalidArgumentError(f"{self._name}: the value belongs to another builder")
        return [value._node, value._output]
