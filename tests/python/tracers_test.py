"""Whatever traces or transforms a program either sees a call, or gets an error."""

import functools

import byoblas
import pytest
import torch
from reference import assert_close, f64, two_layer_graph, weights_graph, wide_operands
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch_fixtures import host, layer_fixture  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")  # Tracers have much to say.


class Residual(torch.nn.Module):
    def __init__(self, layer, allocate):
        super().__init__()
        self.layer, self.allocate = layer, allocate

    def forward(self, x):
        return x + self.layer(x, out=None if self.allocate else torch.empty_like(x))


@pytest.fixture(params=[False, True], ids=["out", "allocating"])
def model(layer, request):
    return Residual(layer, request.param)


class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        return function(*arguments, **keywords or {})


def under_a_dispatch_mode(model, x):
    with Passing():
        model(x)


TRACERS = {
    "jit.trace": torch.jit.trace,
    # The older ONNX exporter traces with this.
    "onnx": lambda model, x: torch.jit._get_trace_graph(model, (x,)),
    "make_fx": lambda model, x: make_fx(model)(x),
    "make_fx before dispatch": lambda model, x: make_fx(model, pre_dispatch=True)(x),
    "dispatch mode": under_a_dispatch_mode,
}

TRANSFORMS = {
    "vmap": lambda model, x: torch.vmap(model)(x[None]),
    "functionalize": lambda model, x: torch.func.functionalize(model)(x),
    "grad": lambda model, x: torch.func.grad(lambda x: model(x).sum())(x),
    "jvp": lambda model, x: torch.func.jvp(model, (x,), (x,)),
}


@pytest.mark.parametrize("name", TRACERS | TRANSFORMS)
def test_what_would_leave_a_call_out_is_refused(layer, model, name):
    with pytest.raises(byoblas.UnsupportedError, match="linear: .*a call cannot be"):
        (TRACERS | TRANSFORMS)[name](model, layer.x)
    layer.assert_gave(layer(layer.x))


def test_a_tracer_without_tensors_is_refused(layer, model):
    with pytest.raises(TypeError, match="Proxy"):
        torch.fx.symbolic_trace(model)


def test_a_function_mode_is_given_the_call(layer, model):
    calls = []

    class Recording(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            if function.__name__ == "byoblas_call":
                calls.append((function, arguments))
            return function(*arguments, **keywords or {})

    with Recording():
        y = model(layer.x)
    assert_close(host(y), layer.expected() + host(layer.x))
    ((function, (_, *weights)),) = calls
    other = layer.tensor(3, 8)
    layer.assert_gave(function(other, *weights), other)


def test_a_subclass_is_given_the_call(layer, model):
    seen = []

    class Logging(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), keywords=None):
            seen.append(function.__name__)
            return super().__torch_function__(function, types, arguments, keywords)

    results = [model(layer.x.as_subclass(Logging)) for _ in range(2)]
    assert seen.count("byoblas_call") == 2
    for y in results:
        assert type(y) is Logging
        assert_close(host(y), layer.expected() + host(layer.x))


def test_a_default_device_and_autocast_change_nothing(layer):
    values, expected = wide_operands()
    arrays = [torch.from_numpy(array).to(layer.device) for array in values]
    with torch.device("meta"), torch.autocast(layer.device):
        y, wide = layer(layer.x), two_layer_graph()(*arrays)
    layer.assert_gave(y)
    assert (host(wide) == expected).all()


@pytest.fixture
def compiled():
    torch.compiler.reset()
    return lambda function, **keywords: torch.compile(function, backend="aot_eager", **keywords)


def test_under_torch_compile_only_an_array_of_another_framework_breaks_the_graph(
    layer, model, compiled
):
    for x in (layer.x, layer.tensor(4, 8, seed=1), layer.tensor(6, 8)):
        y = compiled(model, fullgraph=layer.is_direct)(x)
        assert_close(host(y), layer.expected(x) + f64(host(x)))


def test_under_torch_compile_writes_temporaries_and_gradients_stay_right(layer, compiled):
    graph, weights = two_layer_graph(), weights_graph(torch.nn.Parameter(layer.w), lend=True)

    @functools.partial(compiled, fullgraph=True)
    def program(x, up, down):
        out = torch.zeros_like(x)
        before = out + 1
        graph(x * 2, up, down, out=out)
        return before, out / 2, weights(x) + 1

    values, expected = wide_operands()
    for _ in range(2):
        before, y, tracked = program(*(torch.from_numpy(v).to(layer.device) for v in values))
        assert (before == 1).all() and (host(y) == expected).all()
        with pytest.raises(byoblas.UnsupportedError, match="no gradient"):
            tracked.sum().backward()
