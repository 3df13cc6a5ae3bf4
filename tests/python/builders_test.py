"""The Python and C++ builders write every operator, and write it alike."""

import json
import re
import subprocess
from pathlib import Path

import byoblas
import numpy as np
import pytest
from byoblas import _files


def python_graph():
    """The calls of cpp_builder.cc, in the same order."""
    b = byoblas.Builder("every operator")
    x = b.input("x", "float32", [-1, 4])
    w = b.input("w", "float32", [4, 4], stable=True)
    v = b.constant("v", np.ones(4, "float32"))
    codes = b.input("codes", "uint8", [2, 4])
    return b.to_json(
        b.dequantize(codes, w, format="int4", block=[1, 1], axis=0),
        b.dequantize(
            codes, v, v, format="uint4", block=[-1, 2], zero_point=8, size=7, dtype="float16"
        ),
        b.matmul(x, w),
        b.matmul(w, w, transpose_a=True),
        b.matmul(x, w, transpose_b=True, out_dtype="float64"),
        b.add(x, v),
        b.subtract(x, v),
        b.multiply(x, v),
        b.divide(x, v),
        b.scale(x, 0.1),
        b.add_scalar(x, -0.5),
        b.relu(x),
        b.gelu(x),
        b.gelu_tanh(x),
        b.silu(x),
        b.sigmoid(x),
        b.tanh(x),
        b.rms_norm(x),
        b.rms_norm(x, v, epsilon=1e-6),
        b.layer_norm(x),
        b.layer_norm(x, v, v, epsilon=1e-6),
        b.cast(x, "bfloat16"),
        b.reshape(x, [-1, 2, 2]),
        b.reshape(x, [0, 2, 2], like=x),
        b.slice(x, 1, 3),
        b.slice(x, -1, axis=0),
        b.split(w, [1, 3])[1],
        b.split(w, [3, 1], axis=0)[0],
        b.split_evenly(w, 2)[1],
        b.split_evenly(w, 4, axis=0)[3],
        b.launch("plain", [x], block=[32]),
        b.launch("full", [x, w], block=[8, 4], grid=[2, 3], shared_bytes=64, like=1, dtype="int8"),
        b.all_reduce(x),
        b.all_gather(x, 2),
        b.all_gather(w, 2, axis=0),
        b.operator("cublas.matmul_bias", [x, w, v], "float32"),
    )


def cpp_graph():
    return subprocess.check_output(["tests/python/cpp_builder"], text=True)


def documented_operators():
    page = Path("docs/graph-format.md").read_text()
    rows = page.partition("\n| `byoblas.` |")[2].partition("\n\n")[0].splitlines()[2:]
    cells = " ".join(row.split("|")[1] for row in rows)
    return {f"byoblas.{name}" for name in re.findall(r"`(\w+)`", cells)}


def is_an_operator(name):
    b = byoblas.Builder()
    try:
        b.build(b.operator(name, [b.input("x", "float32", [4])], "float32"))
    except byoblas.InvalidGraphError as error:
        return "unknown operator" not in str(error)
    return True


def accepted_operators():
    """The API lists none, so the loader is asked about each such name in the library's file."""
    library = Path(_files.native("lib/libbyoblas.so.0")).read_bytes()
    names = {name.decode() for name in re.findall(rb"byoblas\.\w+", library)}
    return set(filter(is_an_operator, names))


@pytest.mark.parametrize("write", [python_graph, cpp_graph])
@pytest.mark.parametrize("operators", [documented_operators, accepted_operators])
def test_a_builder_has_every_operator(write, operators):
    names = {node["name"] for node in json.loads(write())["nodes"]}
    assert {name for name in names if name.startswith("byoblas.")} == operators()


def test_the_same_calls_write_the_same_graph():
    assert json.loads(python_graph()) == json.loads(cpp_graph())


def test_the_graph_loads_and_keeps_its_mark():
    assert byoblas.Graph(python_graph()).save().count(b'"stable": true') == 1
