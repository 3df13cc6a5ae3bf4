"""`linear` and a Graph as operators of PyTorch's: under torch.compile, and in exported programs."""

import gc
import json
import subprocess
import sys
from pathlib import Path

import byoblas
import byoblas.torch
import pytest
import torch
from byoblas.torch._shapes import output_shapes
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch_fixtures import DEVICE

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def randn(*shape):
    return torch.randn(shape, device=DEVICE)


class Layers(torch.nn.Module):
    """A graph with two constants and two outputs, and then `linear`."""

    def __init__(self):
        super().__init__()
        self.w, self.bias = randn(8, 12), randn(12)
        self.last = torch.nn.Parameter(randn(3, 6), requires_grad=False)
        b = byoblas.Builder("first")
        w = b.constant("w", self.w)
        y = b.add(b.matmul(b.input("x", "float32", [-1, -1, 8]), w), b.constant("bias", self.bias))
        self.graph = b.build(*b.split_evenly(b.reshape(y, [-1, 12]), 2))

    def forward(self, x):
        low, high = self.graph(x)
        return byoblas.linear(low * high, self.last, activation="tanh")

    def expected(self, x):
        low, high = (x @ self.w + self.bias).flatten(0, 1).chunk(2, -1)
        return ((low * high) @ self.last.T).tanh()


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_one_compilation_serves_every_size_and_each_graph_is_its_own():
    model = Layers()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    compiled(randn(2, 5, 8))
    with torch.compiler.set_stance("fail_on_recompile"):
        for x in (randn(3, 4, 8), randn(7, 2, 8)):
            assert_close(compiled(x), model.expected(x))
    other = Layers()
    assert_close(torch.compile(other, backend="aot_eager", fullgraph=True)(x), other.expected(x))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_keeps_the_calls_and_outlives_the_graph(tmp_path, strict):
    model, x = Layers(), randn(4, 3, 8)
    sizes = {"x": {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}}
    program = torch.export.export(model, (randn(2, 5, 8),), dynamic_shapes=sizes, strict=strict)
    targets = [str(node.target) for node in program.run_decompositions().graph.nodes]
    assert {"byoblas.graph.default", "byoblas.linear.default"} <= set(targets)
    expected = model.expected(x)
    del model
    gc.collect()
    assert_close(program.module()(x), expected)
    if strict:
        return
    torch.export.save(program, tmp_path / "model.pt2")
    torch.save((x, expected), tmp_path / "case.pt")
    script = (
        "import torch, byoblas.torch\n"
        "x, expected = torch.load('case.pt')\n"
        "assert torch.allclose(torch.export.load('model.pt2').module()(x), expected, 1e-4, 1e-4)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_an_exported_graph_keeps_its_marks_and_options():
    b = byoblas.Builder()
    y = b.gelu(b.matmul(b.input("x", "float32", [-1, 4]), b.input("w", "float32", [4, 4])))
    graph = b.build(y, options={"fast_math": True})
    graph.mark_stable("w")

    class Model(torch.nn.Module):
        def forward(self, x, w):
            return graph(x, w)

    inputs = torch.full((1, 4), 2.75, device=DEVICE), torch.eye(4, device=DEVICE)
    program = torch.export.export(Model(), inputs)
    (call,) = program.graph.find_nodes(op="call_function", target=torch.ops.byoblas.graph.default)
    assert json.loads(call.args[2])["nodes"][1]["attrs"]["stable"]
    assert_close(program.module()(*inputs), torch.nn.functional.gelu(inputs[0], approximate="tanh"))


def test_an_out_that_does_not_fit_is_refused_as_it_is_in_a_call():
    def call(x, w):
        return byoblas.linear(x, w, out=torch.empty(2, 4, 3, device=DEVICE))

    with pytest.raises(byoblas.InvalidArgumentError):
        torch.compile(call, backend="aot_eager")(randn(4, 8), randn(3, 8))


def test_pytorchs_own_checks_of_an_operator():
    x, w, bias = randn(2, 4, 8), randn(3, 8), randn(3)
    weight = byoblas.formats.quantize(randn(3, 32), group_size=32)
    stored = weight.codes, weight.scale, None, bias, "uint4", [1, 32], 8.0, 32, 1.0
    b = byoblas.Builder()
    text = b.to_json(b.cast(b.input("x", "float32", [-1, -1, 8]), "float16"))
    for operator, arguments in (
        (torch.ops.byoblas.linear, (x[:1], w, bias, "relu", randn(2, 1, 3))),
        (torch.ops.byoblas.quantized_linear, (randn(5, 32), *stored)),
        (torch.ops.byoblas.graph, ([x], [], text)),
        (torch.ops.byoblas.fused, ([x], text)),
    ):
        torch.library.opcheck(operator.default, arguments)


def graph_of_every_shape_rule():
    b = byoblas.Builder()
    x, v = b.input("x", "float32", [-1, -1, -1]), b.input("v", "float32", [-1])
    codes, scale = b.input("codes", "int32", [-1, -1]), b.input("scale", "float32", [1, 1])
    rows = b.reshape(x, [-1, 2])
    values = b.dequantize(codes, scale, format="uint4", block=[-1, -1])
    graph = b.build(
        *(b.matmul(x, v), b.matmul(v, x, transpose_b=True), b.matmul(x, x, transpose_a=True)),
        *(b.add(v, x), b.rms_norm(x, v), b.operator("cublas.matmul_transposed", [x], "float32")),
        *(rows, b.reshape(x, [0, -1]), b.reshape(rows, [0, 0, 12], like=x)),
        *(b.slice(x, -2, axis=1), b.slice(x, 1, -1), b.slice(x, 9, 99), b.slice(x, 2, 1, axis=0)),
        *(b.split_evenly(x, 3)[1], b.split(x, [1, 4], axis=1)[1], b.all_gather(x, 2, axis=1)),
        *(values, b.dequantize(codes, scale, format="int8", block=[-1, -1], axis=0, size=7)),
        b.launch("kernel", [v, x], block=[32], like=1),
    )
    return graph, [(3, 5, 12), (12,), (2, 6), (1, 1)]


def stored_graphs():
    """In each dialect that is read."""
    for path in sorted(Path("tests/data").rglob("*.json")):
        try:
            graph = byoblas.load(path)
            shapes = [tuple(4 if n < 0 else n for n in info.shape) for info in graph.inputs]
            graph.infer(*map(torch.empty, shapes))
        except byoblas.Error:
            continue
        yield graph, shapes


def test_symbolic_shapes_are_the_librarys_own():
    cases = [graph_of_every_shape_rule(), *stored_graphs()]
    assert len(cases) > 20
    for graph, shapes in cases:
        sizes = ShapeEnv()

        def symbolic(size, sizes=sizes):
            symbol = sizes.create_symbol(size, ConstantSource(f"s{len(sizes.var_to_range)}"))
            return sizes.create_symintnode(symbol, hint=size)

        found = output_shapes(graph, [tuple(map(symbolic, shape)) for shape in shapes])
        expected = graph.infer(*map(torch.empty, shapes))
        assert [tuple(map(int, shape)) for shape in found] == [info.shape for info in expected]
