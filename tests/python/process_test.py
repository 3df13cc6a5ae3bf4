"""NumPy's views, and living in a Python process."""

import ctypes
import functools
import gc
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
import weakref

import byoblas
import numpy as np
import pytest
import tvm_ffi
from frameworks import Exchanging, Producer
from reference import assert_close, dense, dense_graph, operands, random, weights_graph


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_views_are_read_and_written_where_they_lie(dtype):
    x = random(10, 64, dtype=dtype)[::-2, 1::2]
    w = random(32, 24, dtype=dtype).T
    bias = np.broadcast_to(random(1, dtype=dtype), 24)  # Read-only, with a stride of 0.
    whole = np.zeros((5, 49), dtype)
    dense_graph(dtype)(x, w, bias, out=whole[:, 1::2])
    assert_close(whole[:, 1::2], dense(x, w, bias, "relu"))
    assert not whole[:, ::2].any()


def test_no_array_is_copied():
    x, w = np.ones((1, 1024), "float32"), np.ones((1024, 1024), "float32").T
    out = byoblas.linear(x, w)
    tracemalloc.start()  # NumPy reports its allocations there.
    byoblas.linear(x, w, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < w.nbytes / 16
    assert (out == 1024).all()


@pytest.mark.parametrize(
    ("dtype", "wrap"), [("float32", np.asarray), ("bfloat16", np.asarray), ("float32", Producer)]
)
def test_a_read_only_output_is_refused(dtype, wrap):
    out = np.zeros((5, 24), dtype)
    out.flags.writeable = False
    with pytest.raises(byoblas.InvalidArgumentError, match="dense: output 0: it is read-only"):
        dense_graph(dtype)(*operands(dtype=dtype), out=wrap(out))
    assert not out.any()


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_the_other_byte_order_is_refused(dtype):
    x, w, bias = operands(dtype=dtype)
    swapped_x, swapped_w, out = (
        values.byteswap().view(values.dtype.newbyteorder())
        for values in (x, w, np.zeros((5, 24), dtype))
    )
    graph = dense_graph(dtype)
    with pytest.raises(BufferError, match='input 1 "w": .*byte order'):
        graph(x, swapped_w, bias)
    with pytest.raises(BufferError, match="output 0: .*byte order"):
        graph(x, w, bias, out=out)
    with pytest.raises((BufferError, byoblas.Error)):
        byoblas.linear(swapped_x, w)
    with pytest.raises((BufferError, byoblas.Error)):
        weights_graph(swapped_w, dtype)


def test_a_masked_array_is_taken_only_if_nothing_is_masked():
    x, w, _ = operands()
    assert_close(byoblas.linear(np.ma.array(x), np.ma.array(w, mask=False)), dense(x, w))
    with pytest.raises(byoblas.InvalidArgumentError, match='"w": .* masked; use filled'):
        byoblas.linear(x, np.ma.masked_less(w, 0))
    with pytest.raises(byoblas.InvalidArgumentError, match="output 0: .* masked"):
        byoblas.linear(x, w, out=np.ma.masked_all((5, 24), "float32"))


def test_a_subclass_is_taken_unless_it_has_its_own_arithmetic():
    class Tagged(np.ndarray):
        pass

    class Metres(np.ndarray):
        def __array_ufunc__(self, *arguments, **keywords):
            return NotImplemented

    x, w, _ = operands()
    assert_close(byoblas.linear(x.view(Tagged), w.view(np.matrix)), dense(x, w))
    with pytest.raises(TypeError, match='"w": .* a Metres has its own arithmetic'):
        byoblas.linear(x, w.view(Metres))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_elements_off_their_alignment_are_refused(dtype):
    x, w, bias = operands(dtype=dtype)
    graph = dense_graph(dtype)
    shifted = np.zeros(1 + 5 * 24 * x.itemsize, "uint8")[1:].view(dtype).reshape(5, 24)
    with pytest.raises(byoblas.InvalidArgumentError, match="output 0.* not aligned"):
        graph(x, w, bias, out=shifted)
    records = np.zeros(24, [("bias", dtype), ("flag", "uint8")])
    with pytest.raises(BufferError, match='"bias": .*strides'):
        graph(x, w, records["bias"])


def test_an_output_whose_elements_share_memory_is_refused():
    row = np.zeros(24, "float32")
    out = np.lib.stride_tricks.as_strided(row, (5, 24), (0, 4))
    with pytest.raises(byoblas.InvalidArgumentError, match="output 0.* overlaps itself"):
        dense_graph()(*operands(), out=out)
    assert not row.any()


def test_a_producer_that_copies_is_read_but_not_written():
    class Copying(Producer):
        def __dlpack__(self, **keywords):
            return super().__dlpack__(**keywords | {"copy": True})

    x, w, _ = operands()
    assert_close(byoblas.linear(x, Copying(w)), dense(x, w))
    with pytest.raises(byoblas.InvalidArgumentError, match="output 0: its producer gave a copy"):
        byoblas.linear(x, w, out=Copying(random(5, 24)))


def test_a_producer_is_offered_the_dlpack_that_has_fp8():
    class Strict(Producer):
        def __dlpack__(self, *, max_version, **keywords):
            if max_version < (1, 1):
                raise BufferError("my types need DLPack 1.1")
            return super().__dlpack__(max_version=max_version, **keywords)

    x, w, _ = operands()
    assert_close(byoblas.linear(x, Strict(w)), dense(x, w))


def test_mapped_files_are_arrays(tmp_path):
    x, w, _ = operands()
    np.save(tmp_path / "w.npy", w)
    assert_close(byoblas.linear(x, np.load(tmp_path / "w.npy", mmap_mode="r")), dense(x, w))


def test_frameworks_mix_and_the_first_input_decides_the_result():
    x, w, bias = operands()
    y = byoblas.linear(tvm_ffi.from_dlpack(x), w, Producer(bias))
    assert isinstance(y, tvm_ffi.Tensor)
    assert_close(np.from_dlpack(y), dense(x, w, bias))


def test_a_producer_with_a_namespace_allocates_its_results():
    class Standard(Producer):
        device, float32 = "its device", "its type"

        def __array_namespace__(self):
            return self

        def empty(self, shape, *, dtype, device):
            assert (dtype, device) == ("its type", "its device")
            return Standard(np.empty(shape, "float32"))

    x, w, _ = operands()
    y = byoblas.linear(Standard(x), w)
    assert type(y) is Standard
    assert_close(y.values, dense(x, w))


def test_what_is_not_an_array_is_named():
    x, w, bias = operands()
    graph = dense_graph()
    with pytest.raises(TypeError, match='dense: input 1 "w": expected an array .* got list'):
        graph(x, w.tolist(), bias)
    with pytest.raises(TypeError, match='dense: input 2 "bias": expected an array .* NoneType'):
        graph(x, w, None, out=random(5, 24))
    with pytest.raises(TypeError, match="dense: output 0: expected an array .* got int"):
        graph(x, w, bias, out=3)
    with pytest.raises(BufferError, match='dense: input 0 "x": .*byte order'):
        graph(x.astype(">f4"), w, bias)


def test_linear_refuses_what_it_cannot_compute():
    x, w, _ = operands()
    with pytest.raises(byoblas.InvalidArgumentError, match="expected an activation .* got 'elu'"):
        byoblas.linear(x, w, activation="elu")
    with pytest.raises(byoblas.InvalidArgumentError, match="int64"):
        byoblas.linear(x.astype("int64"), w)
    with pytest.raises(byoblas.InvalidArgumentError, match="inner sizes 32 and 24 differ"):
        byoblas.linear(x, w.T)


def test_linear_sees_new_weights_and_plans_once():
    x, w, _ = operands()
    out = byoblas.linear(x, w)
    byoblas.linear(x, w, out=out)
    plans = byoblas.pool.stats()["plans"]
    w *= 2
    assert_close(byoblas.linear(x, w, out=out), dense(x, w))
    assert byoblas.pool.stats()["plans"] == plans


@pytest.mark.parametrize(("dtype", "wrap"), [("bfloat16", np.asarray), ("float32", Exchanging)])
def test_nothing_holds_on_to_the_arrays_of_a_call(dtype, wrap):
    arrays = [*operands(dtype=dtype), random(5, 24, dtype=dtype)]
    watchers = [weakref.ref(array) for array in arrays]
    arrays = [*map(wrap, arrays)]
    byoblas.linear(*arrays[:3], out=arrays[3])
    with pytest.raises(byoblas.InvalidArgumentError):
        byoblas.linear(*arrays[:3], out=arrays[0])
    del arrays
    gc.collect()
    assert not any(watcher() is not None for watcher in watchers)


def test_host_constants_are_copied_and_freed_with_the_graph():
    x, w, _ = operands(n=1024)
    expected = dense(x, w)
    gc.collect()
    byoblas.pool.shutdown()
    before = byoblas.pool.stats()["host_bytes"]
    graph = weights_graph(w)
    w[:] = 0
    assert_close(graph(x), expected)
    assert byoblas.pool.stats()["host_bytes"] >= before + w.nbytes
    del graph
    assert byoblas.pool.stats()["host_bytes"] == before


def test_a_tensor_of_a_later_dlpack_is_refused():
    class Later(Producer):
        def __dlpack__(self, **keywords):
            capsule = super().__dlpack__(**keywords)
            signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
            ctypes.c_uint32.from_address(address(capsule, b"dltensor_versioned")).value = 2
            return capsule

    x, *others = operands()
    with pytest.raises(byoblas.InvalidArgumentError, match=r"input 0.*version 1, but got 2"):
        dense_graph()(Later(x), *others)


def test_the_exchange_api_is_used_from_the_first_call():
    class Only(Exchanging):
        def __dlpack__(self, **keywords):
            raise AssertionError("the general path was taken")

    b = byoblas.Builder()
    terms = [b.input(f"x{i}", "float32", [4]) for i in range(40)]
    graph = b.build(functools.reduce(b.add, terms), b.relu(terms[1]))
    inputs = [Only(np.full(4, i, "float32")) for i in range(40)]
    out = [Only(random(4)), Only(random(4))]
    total, second = graph(*inputs, out=out)
    assert (total.values == 780).all() and (second.values == 1).all()
    inputs[1] = Only(np.full(8, 2, "float32")[::2])
    assert (graph(*inputs, out=out)[1].values == 2).all()
    with pytest.raises(byoblas.InvalidArgumentError, match="expected 2 outputs, but got 1"):
        graph(*inputs, out=total)


@pytest.mark.parametrize("wrap", [tvm_ffi.from_dlpack, Exchanging])
def test_a_call_releases_the_gil(wrap):
    graph = dense_graph(n=512, k=512)
    *inputs, out = map(wrap, (*operands(256, 512, 512), random(256, 512)))
    graph(*inputs, out=out)
    stop, calls = [], []

    def work():
        while not stop and len(calls) < 500:
            calls.append(graph(*inputs, out=out))

    # With no forced switches, this thread runs again only when the worker lets go, or ends.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker = threading.Thread(target=work)
        worker.start()
        stop.append(True)
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert len(calls) < 500


def test_errors_cross_processes():
    with pytest.raises(byoblas.InvalidGraphError) as caught:
        byoblas.Graph("{}")
    again = pickle.loads(pickle.dumps(caught.value))
    assert (type(again), str(again)) == (byoblas.InvalidGraphError, str(caught.value))


def test_importing_imports_no_framework():
    loaded = python("-c", "import sys, byoblas; print(*sys.modules)").stdout.split()
    assert "byoblas" in loaded
    assert not {"numpy", "torch", "tvm", "tvm_ffi", "jax", "cupy"} & set(loaded)


def test_it_runs_without_tvm_and_exits_quietly_beside_busy_threads():
    program = """
import sys, threading
sys.modules["tvm"] = sys.modules["ml_dtypes"] = None
import byoblas, numpy, tvm_ffi
x = tvm_ffi.from_dlpack(numpy.ones((2, 3), "float32"))
y = byoblas.linear(x, x)
print(isinstance(y, tvm_ffi.Tensor), numpy.from_dlpack(y).tolist())
b = byoblas.Builder()
try:
    b.build(b.cast(b.input("x", "float32", [2, 3]), "bfloat16"))(x)
except byoblas.UnavailableError as error:
    print(error)
def work():
    while True:
        byoblas.linear(x, x, out=y)
for _ in range(4):
    threading.Thread(target=work, daemon=True).start()
"""
    result = python("-c", program)
    assert result.stdout.splitlines() == [
        "True [[3.0, 3.0], [3.0, 3.0]]",
        "a result of type bfloat16 needs the ml_dtypes package",
    ]
    assert result.stderr == ""


def test_a_forked_child_runs_on_the_cpu():
    x, w, bias = operands()
    graph = dense_graph()
    expected = graph(x, w, bias)
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if np.allclose(graph(x, w, bias), expected, atol=1e-5) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_the_module_runs_the_command():
    assert byoblas.version() in python("-m", "byoblas", "--version").stdout
