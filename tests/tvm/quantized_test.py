"""Quantised weights in Relax's own operators, and behind a TIR function."""

import functools

import models
import numpy as np
import pytest
import tvm
from byoblas.tvm import offload, report
from deploy import each
from programs import assert_close, call, calls_of, emit, machine, program, random
from quantized_linear import QuantizedLinear
from tvm import relax, te, tirx
from tvm.relax import op as R
from weights import random_weights

N, K, GROUP = 6, 64, 32
X = ["m", K]


def assert_same_values(mod):
    """With codes that use all their bits."""
    arguments = []
    for seed, var in enumerate(mod["run"].params):
        shape = [int(size) if isinstance(size, tirx.IntImm) else 5 for size in var.ty.shape]
        dtype, bits = str(var.ty.dtype), np.random.default_rng(seed).integers(2**32, size=shape)
        arguments.append(bits.astype(dtype) if "int" in dtype else random(shape, dtype, seed))
    assert_close(call(machine(offload(mod)), arguments), call(machine(mod), arguments))


def floats(codes):
    return R.astype(codes, "float32")


def grouped(x, codes, scales):
    values = floats(R.reshape(codes, [N, K // GROUP, GROUP])) - relax.const(128.0)
    return R.linear(x, R.reshape(values * scales, [N, K]))


# A body, and its parameters after x.
FORMS = {
    "dequantize with one scale": (
        lambda x, codes: R.linear(x, R.dequantize(codes, relax.const(0.5), relax.const(3, "int8"))),
        {"codes": [N, K, "int8"]},
    ),
    "dequantize with a scale and a zero for each row": (
        lambda x, codes, scales, zeros: R.linear(x, R.dequantize(codes, scales, zeros, 0)),
        {"codes": [N, K, "uint8"], "scales": [N], "zeros": [N, "uint8"]},
    ),
    "dequantize of a [k, n] weight, as ONNX has it": (
        lambda x, codes, scales: R.matmul(
            x, R.dequantize(codes, scales, relax.const(np.zeros(N), "int8"), 1)
        ),
        {"codes": [K, N, "int8"], "scales": [N]},
    ),
    "a cast and a scale": (
        lambda x, codes, scales: R.linear(x, scales * floats(codes)),
        {"codes": [N, K, "int8"], "scales": [N, 1]},
    ),
    "a scale along k, and zeros": (
        lambda x, codes, scales, zeros: R.linear(x, (floats(codes) - floats(zeros)) * scales),
        {"codes": [N, K, "int8"], "scales": [K], "zeros": [K, "int8"]},
    ),
    "groups": (grouped, {"codes": [N, K, "uint8"], "scales": [N, K // GROUP, 1]}),
}


@pytest.mark.parametrize("name", FORMS)
def test_relaxs_own_forms_are_taken(name):
    body, parameters = FORMS[name]
    mod = program(body, num_input=1, x=X, **parameters)
    assert [call.replace("reshape ", "") for call in calls_of(mod)] == ["dequantize matmul"]
    assert_same_values(mod)


@pytest.mark.parametrize(
    "body",
    [
        lambda x, codes, scales: R.linear(x, (floats(codes) - scales) * scales),
        lambda x, codes, scales: R.matmul(floats(codes) * scales, R.permute_dims(x)),
    ],
    ids=["zeros that are floats", "on the left"],
)
def test_any_other_decoding_stays_with_tvm_whether_passed_or_bound(body):
    mod = program(body, num_input=1, x=X, codes=[N, K, "int8"], scales=[N, 1])
    weights = {"codes": random([N, K], "int8"), "scales": random([N, 1])}
    for each_way in (mod, relax.transform.BindParams("run", weights)(mod)):
        assert calls_of(each_way) == []
        assert "decoded from integers" in str(report(each_way))


def test_a_slow_form_stays_with_tvm_for_a_few_rows():
    body, parameters = FORMS["dequantize of a [k, n] weight, as ONNX has it"]
    assert calls_of(program(body, num_input=1, x=[1, K], **parameters)) == []


def decoder(axis=1, stages=2, place=None, word=None, mask=15, group=None, value=None):
    """MLC-LLM's formula, with any part of it replaced."""
    place = place or (lambda n, k: k % 8 * 4)
    word, group = word or (lambda k: k // 8), group or (lambda k: k // GROUP)
    value = value or (lambda code, scale, n, k: (code - tirx.const(7, "float16")) * scale)

    def ordered(n, k):
        return (n, k) if axis == 1 else (k, n)

    def decode(codes, scales):
        def code(i, j):
            n, k = ordered(i, j)
            bits = codes[ordered(n, word(k))] >> place(n, k).astype("uint32")
            return (bits & tirx.const(mask, "uint32")).astype("float16")

        shape = ordered(codes.shape[1 - axis], K)
        first = te.compute(shape, code) if stages == 2 else code

        def element(i, j):
            n, k = ordered(i, j)
            return value(first(i, j), scales[ordered(n, group(k))], n, k)

        return te.compute(shape, element)

    return decode, ordered


def with_decoder(rows=N, **parts):
    decode, ordered = decoder(**parts)

    def body(x, codes, scales):
        builder = relax.BlockBuilder.current()
        w = emit(builder.call_te(decode, codes, scales, primfunc_name_hint="dequantize"))
        return R.matmul(x, w) if parts.get("axis") == 0 else R.linear(x, w)

    codes, scales = [*ordered(rows, K // 8), "uint32"], [*ordered(rows, K // GROUP), "float16"]
    return program(body, num_input=1, x=[*X, "float16"], codes=codes, scales=scales)


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"rows": "n"},
        {"axis": 0},
        {"stages": 1},
        {"value": lambda code, scale, *_: code * scale},
    ],
    ids=["q4f16_1", "a symbolic vocabulary", "q4f16_0", "inlined", "no zero point"],
)
def test_a_tir_decoder_that_is_ours_is_taken(parts):
    mod = with_decoder(**parts)
    assert calls_of(mod) == ["dequantize matmul"]
    assert_same_values(mod)


def except_for_one_element(code, scale, n, k):
    return tirx.Select(tirx.all(n == 5, k == 63), code, code * scale)


@pytest.mark.parametrize(
    "parts",
    [
        {"place": lambda n, k: (7 - k % 8) * 4},
        {"place": lambda n, k: n % 8 * 4},
        {"place": lambda n, k: k % 8 * 3},
        {"mask": 7},
        {"word": lambda k: k % 8},
        {"word": lambda k: k // 16},
        {"group": lambda k: k % 2},
        {"group": lambda k: k // 64},
        {"value": lambda code, scale, *_: code * scale - tirx.const(7, "float16")},
        {"value": lambda code, scale, *_: (tirx.const(7, "float16") - code) * scale},
        {"value": except_for_one_element},
    ],
)
def test_one_that_differs_at_all_is_not_whatever_its_name(parts):
    assert calls_of(with_decoder(**parts)) == []


def test_a_decoder_model_in_four_bits_is_one_call_between_attentions():
    sizes = models.Sizes("float32", 2, 32, 4, 2, 64, 50, 16)
    linear = functools.partial(QuantizedLinear, dtype="float32", is_fused=False)
    mod, shapes = models.decoder(sizes, linear=linear)
    calls = [call.operators for call in report(mod).subgraphs if call.function == "prefill"]
    # The head has one row of f32, which is a slow form.
    assert [call.count("dequantize") for call in calls if "dequantize" in call] == [1, 4, 3]
    tokens, weights = np.arange(7, dtype="int32"), list(random_weights(shapes, "float32"))
    arguments = each(tvm.runtime.tensor, [tokens, tokens, tokens[-1:], weights])
    ours, theirs = (machine(m)["prefill"](*arguments)[0].numpy() for m in (offload(mod), mod))
    assert_close([ours], [theirs])
