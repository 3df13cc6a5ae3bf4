"""Norms, activations and gates in pieces are recognised, and near misses are not.

TVM's own code for the pieces gives the expected values, so a wrong match could not pass.
"""

import math

import pytest
from byoblas.tvm import offload
from programs import assert_same_values, calls_of, emit, program
from tvm import relax
from tvm.relax import op as R

WHOLE = {"gelu", "gelu_tanh", "silu", "rms_norm", "layer_norm"}
SLOPE = math.sqrt(2 / math.pi)
N = 8


def c(number, like=None):
    return relax.const(number, "float32" if like is None else str(like.ty.dtype))


def mean(x, axis=-1):
    return R.mean(x, axis, keepdims=True)


def gelu(x, half=0.5, root=2**0.5, one=1.0):
    return x * (R.erf(x / c(root, x)) + c(one, x)) * c(half, x)


def gelu_tanh(x, cube=0.044715, power=3.0):
    inner = c(SLOPE, x) * (x + c(cube, x) * R.power(x, c(power, x)))
    return c(0.5, x) * x * (c(1, x) + R.tanh(inner))


def rms(x, power=2.0, axis=-1):
    return x * R.rsqrt(mean(R.power(x, c(power, x)), axis) + c(0.01, x))


def layer(x, count=N, centre=-1):
    d = emit(x - mean(x, centre))
    return d / R.sqrt(R.sum(d * d, -1, keepdims=True) / c(count) + c(0.01))


def through(dtype, function, x):
    return R.astype(function(emit(R.astype(x, dtype))), x.ty.dtype)


def second_moment(x):
    m = emit(mean(x))
    return (x - m) * R.power(mean(R.square(x)) - m * m + c(0.01), c(-0.5))


def with_inner_output(x):
    inner = emit(R.erf(x * c(0.5**0.5)))
    return c(0.5) * x * (inner + c(1)) + R.sum(inner)


def with_shared_statistic(x):
    scale = emit(R.rsqrt(mean(x * x) + c(0.01)))
    return x * scale + R.exp(scale)


# Each takes a product x, another product u, and two vectors. The operators are those between the
# first matmuls and the last.
SPELLINGS = {
    "erf, as ONNX": (lambda x, u, g, b: gelu(x), "gelu"),
    "erf, to six digits": (lambda x, u, g, b: gelu(x, root=1.41421), "gelu"),
    "erf, multiplied out": (
        lambda x, u, g, b: x * c(0.5) + x * c(0.5) * R.erf(c(0.5**0.5) * x),
        "gelu",
    ),
    "tanh, with a power": (lambda x, u, g, b: gelu_tanh(x), "gelu_tanh"),
    "tanh, nested as in BLOOM": (
        lambda x, u, g, b: (
            x * c(0.5) * (c(1) + R.tanh(c(0.79788456) * x * (c(1) + c(0.044715) * x * x)))
        ),
        "gelu_tanh",
    ),
    "tanh, as a sigmoid": (
        lambda x, u, g, b: x * R.sigmoid(c(2 * SLOPE) * (x + c(0.044715) * x * x * x)),
        "gelu_tanh",
    ),
    "silu, with exp": (lambda x, u, g, b: x / (R.exp(R.negative(x)) + c(1)), "silu"),
    "sigmoid, with exp": (lambda x, u, g, b: c(1) / (c(1) + R.exp(x * c(-1))), "sigmoid"),
    "a gate with its factor inside": (
        lambda x, u, g, b: x * u * R.sigmoid(x),
        "matmul silu multiply",
    ),
    "a gate that ends in its constant": (
        lambda x, u, g, b: u * (R.erf(x / c(2**0.5)) + c(1)) * x / c(2),
        "matmul gelu multiply",
    ),
    "rms": (lambda x, u, g, b: rms(x), "rms_norm"),
    "rms with its weight first": (
        lambda x, u, g, b: g * x / R.sqrt(c(0.01) + mean(x * x)),
        "rms_norm",
    ),
    "rms with 1 + w": (lambda x, u, g, b: rms(x) * (c(1) + g), "add_scalar rms_norm"),
    "a whole rms with 1 + w": (
        lambda x, u, g, b: R.nn.rms_norm(x, g + c(1), -1),
        "add_scalar rms_norm",
    ),
    "layer": (lambda x, u, g, b: b + layer(x) * g, "layer_norm"),
    "layer with no weight": (lambda x, u, g, b: layer(x), "layer_norm"),
    "layer with a variance": (
        lambda x, u, g, b: (x - mean(x)) * R.rsqrt(R.variance(x, -1, True) + c(0.01)) * g + b,
        "layer_norm",
    ),
    "layer with a second moment": (lambda x, u, g, b: second_moment(x) * g, "layer_norm"),
}

NEAR_MISSES = {
    "another half": lambda x, u, g, b: gelu(x, half=0.501),
    "another root": lambda x, u, g, b: gelu(x, root=1.414),
    "another one": lambda x, u, g, b: gelu(x, one=1.001),
    "another sign": lambda x, u, g, b: gelu(x, root=-(2**0.5)),
    "another cube": lambda x, u, g, b: gelu_tanh(x, cube=0.0447),
    "another power": lambda x, u, g, b: gelu_tanh(x, power=2.0),
    "erf of another value": lambda x, u, g, b: x * c(0.5) * (R.erf(u / c(2**0.5)) + c(1)),
    "a steeper sigmoid": lambda x, u, g, b: x * R.sigmoid(x * c(1.702)),
    "exp of the wrong sign": lambda x, u, g, b: x / (R.exp(x) + c(1)),
    "an inner value that is read": lambda x, u, g, b: with_inner_output(x),
    "a fourth power": lambda x, u, g, b: rms(x, power=4.0),
    "another axis": lambda x, u, g, b: rms(x, axis=0),
    "two axes": lambda x, u, g, b: rms(x, axis=[0, 1]),
    "a mean that drops its axis": lambda x, u, g, b: x * R.rsqrt(R.mean(x * x, -1) + c(0.01)),
    "epsilon outside the root": lambda x, u, g, b: x / (R.sqrt(mean(x * x)) + c(0.01)),
    "the statistic of another value": lambda x, u, g, b: x * R.rsqrt(mean(u * u) + c(0.01)),
    "Bessel's correction": lambda x, u, g, b: layer(x, count=N - 1),
    "a variance with no centring": lambda x, u, g, b: x * R.rsqrt(R.variance(x, -1, True)),
    "a statistic that is read": lambda x, u, g, b: with_shared_statistic(x),
    "finer arithmetic": lambda x, u, g, b: through("float64", rms, x),
}


def between_matmuls(function, dtype="float32"):
    def body(x, w, v, g, b):
        y = function(emit(R.linear(x, w)), R.linear(x, v), g, b)
        return R.matmul(y, w)

    # Square, so that a mean over the wrong axis would still broadcast.
    shapes = {"x": [N, N], "w": [N, N], "v": [N, N], "g": [N], "b": [N]}
    return program(body, **{name: [*shape, dtype] for name, shape in shapes.items()})


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_one_operator(name):
    function, operators = SPELLINGS[name]
    mod = between_matmuls(function)
    assert calls_of(mod) == [f"matmul {operators} matmul"]
    assert_same_values(mod, offload(mod))


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_not_taken_for_it(name):
    mod = between_matmuls(NEAR_MISSES[name])
    assert not WHOLE & set(" ".join(calls_of(mod)).split())
    assert_same_values(mod, offload(mod))


def test_a_rounding_below_the_precision_of_both_ends_is_kept():
    mod = between_matmuls(lambda x, u, g, b: x * through("float16", R.sigmoid, x))
    assert calls_of(mod) == ["matmul cast sigmoid multiply matmul"]


def test_an_epsilon_that_was_rounded_excuses_no_other_count():
    def body(x, w):
        power = R.sum(x * x, -1, keepdims=True) / c(2047, x) + c(1e-3, x)
        return R.linear(x * R.rsqrt(power), w)

    assert calls_of(program(body, x=[2, 2048, "float16"], w=[4, 2048, "float16"])) == ["matmul"]


def test_a_norm_of_centred_columns_is_no_layer_norm():
    mod = between_matmuls(lambda x, u, g, b: layer(x, centre=0))
    assert calls_of(mod) == ["matmul", "rms_norm matmul"]
    assert_same_values(mod, offload(mod))


@pytest.mark.parametrize(
    ("function", "operators"),
    [
        (lambda x, u, g, b: gelu_tanh(x), "gelu_tanh"),
        (lambda x, u, g, b: through("float32", gelu, x), "gelu"),
        (lambda x, u, g, b: g * through("float32", rms, x), "rms_norm"),
        (
            lambda x, u, g, b: through(
                "float32", lambda wide: rms(wide) * (c(1) + R.astype(g, "float32")), x
            ),
            "add_scalar rms_norm",
        ),
    ],
    ids=["rounded constants", "in f32", "Llama", "Gemma"],
)
def test_sixteen_bits(function, operators):
    mod = between_matmuls(function, "float16")
    assert calls_of(mod) == [f"matmul {operators} matmul"]
    assert_same_values(mod, offload(mod))
