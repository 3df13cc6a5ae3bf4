"""Whole models: offloaded, compiled, exported, and run in a new process."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import byoblas.tvm
import models
import numpy as np
import pytest
import tvm
from deploy import each
from programs import CPU, assert_close, graphs_of, machine, program, random
from tvm import relax
from tvm.relax import op as R
from tvm.relax.backend.cuda.cublas import partition_for_cublas
from weights import random_weights

LIBRARIES = Path(tvm.__file__).with_name("lib")
SIZES = models.SMALL


def indices(*shape):
    return np.random.default_rng(shape).integers(SIZES.vocabulary, size=shape, dtype="int32")


def span(*bounds):
    return np.arange(*bounds, dtype="int32")


def flat(value):
    return [array for item in value for array in flat(item)] if isinstance(value, list) else [value]


def run(command, **environment):
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def export(mod, folder):
    tvm.compile(mod, CPU).export_library(str(folder / "model.so"))
    return folder / "model.so"


def deploy(library, calls, *flags, **environment):
    given, results = library.with_name("calls"), library.with_name("results")
    given.write_bytes(pickle.dumps(calls))
    script = Path(__file__).with_name("deploy.py")
    done = run([sys.executable, script, LIBRARIES, library, given, results, *flags], **environment)
    return done.stderr, pickle.loads(results.read_bytes()) if done.returncode == 0 else None


def check_deployment(mod, offloaded, calls, folder, **environment):
    """The exported library gives TVM's own results. Returns what the process logged."""
    log, results = deploy(export(offloaded, folder), calls, BYOBLAS_LOG="1", **environment)
    assert results is not None, log
    reference = machine(mod)
    for (function, arguments), result in zip(calls, results, strict=True):
        expected = reference[function](*each(tvm.runtime.tensor, arguments))
        assert_close(flat(result), flat(each(lambda tensor: tensor.numpy(), expected)))
    return log


def count_matmuls(function):
    return function.script().count("R.matmul(")


def assert_each_graph_ran_a_matmul(offloaded, log):
    for module in offloaded.attrs["external_mods"]:
        assert re.search(rf"{module['get_symbol']()}.*\n(  .*\n)*  .*matmul", log), log


def test_decoder(tmp_path):
    mod, shapes = models.decoder(SIZES)
    weights = list(random_weights(shapes, SIZES.dtype))

    def past(length):
        shape = [SIZES.key_heads, length, SIZES.head]
        return [random(shape, seed=i) for i in range(2 * SIZES.layers)]

    calls = [("prefill", [indices(n), span(n), span(n - 1, n), weights]) for n in (1, 7)]
    calls += [("decode", [indices(1), span(n, n + 1), past(n), weights]) for n in (1, 7)]
    offloaded = byoblas.tvm.offload(mod)
    assert [count_matmuls(mod[name]) for name in ("prefill", "decode")] == [13, 13]
    assert [count_matmuls(offloaded[name]) for name in ("prefill", "decode")] == [0, 0]
    assert_each_graph_ran_a_matmul(offloaded, check_deployment(mod, offloaded, calls, tmp_path))


def test_offloading_dumps_only_the_graphs_that_it_ships(tmp_path, monkeypatch):
    monkeypatch.setenv("BYOBLAS_DUMP_GRAPHS", str(tmp_path))
    byoblas.compiler._operators._refusal_of.cache_clear()
    mod, _ = models.encoder(SIZES, packed=False)
    offloaded = byoblas.tvm.offload(mod)
    assert len(list(tmp_path.iterdir())) == len(graphs_of(offloaded)) > 0


def test_encoder_with_bound_weights_and_its_dumped_graphs(tmp_path):
    mod, shapes = models.encoder(SIZES, packed=False)
    weights = zip(mod["encode"].params[2:], random_weights(shapes, SIZES.dtype), strict=True)
    mod = relax.transform.BindParams("encode", dict(weights))(mod)
    calls = [("encode", [indices(batch, n), span(n)]) for batch, n in ((1, 1), (3, 7))]
    offloaded = byoblas.tvm.offload(mod, stable_parameters=True)
    assert (count_matmuls(mod["encode"]), count_matmuls(offloaded["encode"])) == (16, 0)
    dumps = tmp_path / "graphs"
    log = check_deployment(mod, offloaded, calls, tmp_path, BYOBLAS_DUMP_GRAPHS=str(dumps))
    assert_each_graph_ran_a_matmul(offloaded, log)

    assert len(list(dumps.iterdir())) == len(graphs_of(offloaded))
    (first,) = dumps.glob("byoblas_layer_norm_matmul_*")
    tuned = tmp_path / "tuned.json"
    tune = ["tune", first, "--device", "cpu", "--size", "2", "--tuning-file", tuned]
    assert run([sys.executable, "-m", "byoblas", *tune]).returncode == 0
    assert "stable" in tuned.read_text()  # The graph's own mark has reached the planner.

    error, results = deploy(tmp_path / "model.so", calls, "--without-byoblas")
    assert results is None and "byoblas_json" in error


def test_layers_share_their_graphs():
    def count(layers):
        mod, _ = models.encoder(models.Sizes("float32", layers, 8, 2, 2, 8, 8, 8))
        return len(graphs_of(byoblas.tvm.offload(mod)))

    assert count(2) == count(4)


def test_tvms_cuda_graph_pass_captures_the_calls():
    mod, _ = models.encoder(SIZES, batch=1, length=4)
    with tvm.transform.PassContext(config={"relax.backend.use_cuda_graph": True}):
        lowered = relax.get_pipeline("default_build")(byoblas.tvm.offload(mod))
    functions = {name.name_hint: f for name, f in lowered.functions_items()}
    captured = [f for name, f in functions.items() if "cuda_graph_capture" in name]
    # The last call writes the function's result, whose address changes.
    assert sum(f.script().count('"byoblas_') for f in captured) == 6
    assert functions["encode"].script().count('"byoblas_') == 1


@pytest.mark.parametrize("route", ["offload", "partition_for_cublas"])
def test_a_cpp_program_runs_an_exported_library(tmp_path, route):
    w, b = random([3, 4]), random([3])
    mod = program(lambda x: R.nn.relu(R.linear(x, relax.const(w), relax.const(b))), x=["m", 4])
    byoblas.tvm.install()
    if route == "offload":
        mod = byoblas.tvm.offload(mod)
    else:
        mod = relax.transform.RunCodegen()(partition_for_cublas(mod, bind_constants=True))
    library = export(mod, tmp_path)
    done = run(["examples/tvm_deploy", LIBRARIES / "libtvm_runtime.so", library, "run", "2", "4"])
    assert done.returncode == 0, done.stderr
    expected = np.maximum(np.arange(8).reshape(2, 4) @ w.T + b, 0).ravel()
    np.testing.assert_allclose(np.array(done.stdout.split(), float), expected, rtol=1e-5)


def test_importing_byoblas_does_not_import_tvm():
    done = run([sys.executable, "-c", "import sys, byoblas; byoblas.tvm; print(*sys.modules)"])
    assert "byoblas.tvm" in done.stdout.split() and "tvm" not in done.stdout.split()


@pytest.mark.parametrize("page", ["tvm.md", "back-ends.md"])
def test_the_manuals_python_does_what_it_shows(tmp_path, monkeypatch, capsys, page):
    text = Path("docs", page).read_text()
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {})
    assert capsys.readouterr().out in text
