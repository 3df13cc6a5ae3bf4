"""What `offload` takes, what it leaves, and that the values are TVM's either way."""

import numpy as np
import pytest
import tvm
from byoblas.tvm import offload, report
from programs import (
    SYMBOLIC,
    arguments_of,
    assert_close,
    assert_same_values,
    call,
    calls_of,
    double_in_place,
    emit,
    graphs_of,
    machine,
    program,
    random,
    through_cublas,
)
from tvm import relax
from tvm.relax import op as R
from tvm.relax.frontend import nn

T = R.permute_dims
VDevice = getattr(relax, "VDevice", None) or tvm.ir.VDevice  # Where TVM 0.26 has it.
X, W = ["m", 8], [6, 8]


def gated(x, w, down):
    parts = emit(R.split(R.linear(x, w), 2, axis=-1))
    return R.linear(R.nn.silu(parts[0]) * parts[1], down) + x


def spelled_out_silu(x, w):
    y = emit(R.linear(x, w))
    return y * R.sigmoid(y)


def output_feeds_on(x, w, v):
    y = emit(R.nn.relu(R.linear(x, w)))
    return y, R.matmul(y, v)


def around_softmax(x, w, v):
    y = emit(R.linear(x, w))
    return R.matmul(R.nn.softmax(y), v) + y


def shared_transpose(x, w):
    transposed = emit(T(w))
    return R.matmul(x, transposed), R.exp(transposed)


def flattened(x, w, v):
    batch, rows, _ = x.ty.shape
    y = R.matmul(R.reshape(R.linear(x, w), [batch * rows, 6]), v)
    return R.reshape(y, [batch, rows, 6])


def projections(x, g, q, k):
    batch, rows, _ = x.ty.shape
    normed = emit(R.nn.rms_norm(x, g, -1))
    products = (R.linear(R.reshape(normed, [batch * rows, 8]), w) for w in (q, k))
    return [R.reshape(product, [batch, rows, 6]) for product in products]


def parts_of(y, cuts):
    parts = emit(R.split(y, cuts, axis=1))
    return [parts[i] for i in range(len(cuts) + 1)]


def heads_of(x, w, axes):
    """Q, K and V, split off along the axis that has the eight heads."""
    heads = T(R.reshape(R.linear(x, w), [x.ty.shape[0], 8, 16]), axes)
    parts = emit(R.split(heads, [4, 6], axis=axes.index(1)))
    return [R.sin(parts[i]) for i in range(3)]


def sliced_gate(x, w):
    y = emit(R.linear(x, w))
    return R.strided_slice(y, [1], [6], [12]) * R.nn.silu(R.strided_slice(y, [1], [0], [6]))


def unused_product(x, w):
    emit(R.linear(x, w))
    return R.exp(x)


def dequantized(scale, zero_point=0, out="float32"):
    scale, zero_point = relax.const(scale, "float32"), relax.const(zero_point, "int8")
    return lambda x, w: R.dequantize(R.linear(x, w, out_dtype="int32"), scale, zero_point, -1, out)


def typed(dtype, out=None):
    return lambda x, w: R.linear(x, w, out_dtype=out), {"x": [*X, dtype], "w": [*W, dtype]}


INT8 = typed("int8")[1]

# A body, its parameters, the operators of each call, and words of a reason for leaving something.
CASES = {
    "bias and activation": (
        lambda x, w, b: R.nn.gelu_tanh(R.linear(x, w, b)),
        {"x": X, "w": W, "b": [6]},
        ["matmul add gelu_tanh"],
    ),
    "gated block": (
        gated,
        {"x": ["b", "m", 8], "w": [12, 8], "down": [8, 6]},
        ["matmul split silu multiply matmul add"],
    ),
    "silu spelled out": (spelled_out_silu, {"x": X, "w": W}, ["matmul silu"]),
    "norms on both sides": (
        lambda x, g, w, s, b: R.nn.layer_norm(R.linear(R.nn.rms_norm(x, g, -1, 0.5), w), s, b, 1),
        {"x": X, "g": [8], "w": W, "s": [6], "b": [6]},
        ["rms_norm matmul layer_norm"],
    ),
    "projections of one input": (
        lambda x, q, k: (R.linear(x, q), R.linear(x, k)),
        {"x": X, "q": W, "k": W},
        ["matmul matmul"],
    ),
    "an output that feeds on": (output_feeds_on, {"x": X, "w": W, "v": W}, ["matmul relu matmul"]),
    "a residual around TVM's operator": (
        around_softmax,
        {"x": X, "w": W, "v": [6, 6]},
        ["matmul", "matmul add"],
        "no such operator",
    ),
    "scaled scores": (
        lambda q, k: R.matmul(q, T(k, [0, -1, -2])) / relax.const(3.0),
        {"q": ["b", "m", 4], "k": ["b", "n", 4]},
        ["matmul"],
        "a kernel of its own",
    ),
    "attention's mask": (
        lambda q, k, mask: R.reshape(R.matmul(q, T(k, [0, 2, 1])), [2, 3, 5, 5]) + mask,
        {"q": [6, 5, 4], "k": [6, 5, 4], "mask": [1, 1, 5, 5]},
        ["matmul reshape add"],
    ),
    "a divisor with an exact inverse": (
        lambda x, w: R.linear(x, w) / relax.const(-8.0),
        {"x": X, "w": W},
        ["matmul scale"],
    ),
    "differences and quotients of tensors": (
        lambda x, w, mean, s: R.matmul(relax.const(1.0) - (R.linear(x, w) - mean) / s, w),
        {"x": X, "w": W, "mean": [6], "s": ["m", 1]},
        ["matmul subtract divide subtract matmul"],
    ),
    "a division of integers": (
        lambda x, w: R.linear(x, w, out_dtype="int32") / relax.const(4),
        INT8,
        ["matmul"],
        "works on int32",
    ),
    "transposed left operand, symbolic depth": (
        lambda x, y: R.matmul(T(x), y),
        {"x": ["m", 20], "y": ["m", 6]},
        ["matmul"],
    ),
    "one tensor as both operands": (lambda x: R.matmul(x, T(x)), {"x": X}, ["matmul"]),
    "vectors": (
        lambda x, w, v: R.matmul(R.matmul(w, x), v),
        {"x": [8], "w": W, "v": [6]},
        ["matmul matmul"],
    ),
    "batches that broadcast": (
        lambda x, w: R.matmul(x, w),
        {"x": [2, 1, 5, 8], "w": [1, 3, 8, 6]},
        ["matmul"],
    ),
    "a bias of higher rank": (
        lambda x, w, b: R.linear(x, w) + b,
        {"x": X, "w": W, "b": [1, 1, 6]},
        ["matmul add"],
    ),
    "a size that is twice another": (
        lambda x, w: R.linear(R.concat([x, x]), w),
        {"x": X, "w": W},
        ["matmul"],
    ),
    "symbolic reshapes": (
        flattened,
        {"x": ["b", "m", 8], "w": W, "v": [6, 6]},
        ["matmul reshape matmul reshape"],
    ),
    "symbolic sizes that no earlier value has": (
        lambda x, w: R.reshape(R.linear(x, w), [x.ty.shape[1], x.ty.shape[0], 6]),
        {"x": ["b", "m", 8], "w": W},
        ["matmul"],
        "does not determine its symbolic sizes",
    ),
    "a reshape for each projection": (
        projections,
        {"x": ["b", "m", 8], "g": [8], "q": W, "k": W},
        ["rms_norm reshape matmul reshape matmul reshape"],
    ),
    "a weight that an importer has broadcast": (
        lambda x, w: R.matmul(R.broadcast_to(x, [2, 5, 8]), R.broadcast_to(T(w), [2, 8, 6])),
        {"x": [2, 5, 8], "w": W},
        ["matmul"],
    ),
    "sigmoid and tanh": (
        lambda x, w, v: R.sigmoid(R.linear(x, w)) * R.linear(x, v) + R.tanh(R.linear(x, w)),
        {"x": X, "w": W, "v": W},
        ["matmul matmul sigmoid multiply matmul tanh add"],
    ),
    "a number added between matmuls": (
        lambda x, w: R.matmul(R.linear(x, w) - relax.const(2.0), w),
        {"x": X, "w": W},
        ["matmul add_scalar matmul"],
    ),
    "the last token of a norm": (
        lambda x, g, w: R.linear(R.strided_slice(R.nn.rms_norm(x, g, -1), [0], [4], [5]), w),
        {"x": [5, 8], "g": [8], "w": W},
        ["rms_norm slice matmul"],
    ),
    "a gate of slices": (sliced_gate, {"x": X, "w": [12, 8]}, ["matmul split silu multiply"]),
    "parts that a product can write": (
        lambda x, w: [R.exp(part) for part in parts_of(R.linear(x, w), [16, 48])],
        {"x": X, "w": [64, 8]},
        ["matmul split"],
    ),
    "parts of the heads": (
        lambda x, w: heads_of(x, w, [0, 1, 2]),
        {"x": X, "w": [128, 8]},
        ["matmul split reshape reshape reshape"],
    ),
    "parts of one token's heads, transposed": (
        lambda x, w: heads_of(x, w, [1, 0, 2]),
        {"x": [1, 8], "w": [128, 8]},
        ["matmul split reshape reshape reshape"],
    ),
    "parts of two tokens' heads, transposed": (
        lambda x, w: heads_of(x, w, [1, 0, 2]),
        {"x": [2, 8], "w": [128, 8]},
        ["matmul reshape"],
    ),
    "parts of heads that are interleaved": (
        lambda x, w: heads_of(x, w, [2, 1, 0]),
        {"x": [1, 8], "w": [128, 8]},
        ["matmul reshape"],
    ),
    "float16": (*typed("float16"), ["matmul"]),
    "float16 to float32": (*typed("float16", "float32"), ["matmul"]),
    "float64": (*typed("float64"), ["matmul"]),
    "int8 wraps": (*typed("int8"), ["matmul"]),
    "a cast": (lambda x, w: R.astype(R.linear(x, w), "float16"), {"x": X, "w": W}, ["matmul cast"]),
    "one scale": (dequantized(0.25), INT8, ["matmul scale"]),
    "a scale for each column": (dequantized([1, 2, 3, 4, 5, 6]), INT8, ["matmul multiply"]),
    "a zero point": (dequantized(0.25, zero_point=3), INT8, ["matmul"], "zero point"),
    "a result that Relax clips": (dequantized(64, out="float16"), INT8, ["matmul"], "clips"),
    "floats truncated before the product": (*typed("float32", "int32"), [], "int32 from float32"),
    "a cube with its first axes swapped": (
        lambda x, w: R.matmul(x, T(w, [1, 0, 2])),
        {"x": [4, 4, 4], "w": [4, 4, 4]},
        ["matmul"],
        "last two axes",
    ),
    "a cube with its axes reversed": (
        lambda x, w: R.matmul(x, T(w)),
        {"x": [4, 4, 4], "w": [4, 4, 4]},
        ["matmul"],
        "last two axes",
    ),
    "attention's heads": (
        lambda p, v: R.matmul(p, T(v, [0, 2, 1, 3])),
        {"p": [1, 2, 4, 4], "v": [1, 4, 2, 8]},
        ["matmul"],
        "last two axes",
    ),
    "a transpose that TVM reads too": (shared_transpose, {"x": X, "w": W}, ["matmul"]),
    "a norm over two axes": (
        lambda x, g, w: R.linear(R.nn.rms_norm(x, g, [1, 2]), w),
        {"x": [2, 5, 8], "g": [5, 8], "w": W},
        ["matmul"],
        "last axis alone",
    ),
    "a split that TVM reads": (
        lambda x, w: R.exp(emit(R.split(R.linear(x, w), 2, axis=1))[1]),
        {"x": X, "w": W},
        ["matmul"],
        "copy its result",
    ),
    "a tail that does not fuse": (
        lambda x, w: (y := emit(R.linear(x, w)), R.exp(R.nn.relu(y))),
        {"x": X, "w": W},
        ["matmul"],
        "a kernel of its own",
    ),
    "a growing cache": (lambda q, k: R.linear(q, k), {"q": [1, 8], "k": ["n", 8]}, ["matmul"]),
    "an unused product": (unused_product, {"x": X, "w": W}, [], "not used"),
    "a product of constants": (
        lambda x: x + R.matmul(relax.const(random([8])), relax.const(random([8, 8]))),
        {"x": X},
        [],
        "only constants",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_takes_what_it_should_and_keeps_the_values(name):
    body, parameters, calls, *reasons = CASES[name]
    mod = program(body, **parameters)
    assert calls_of(mod) == calls
    for reason in reasons:
        assert any(reason in left.reason for left in report(mod).left)
    assert_same_values(mod, offload(mod))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_give_numpys_product(dtype):
    body, parameters = typed(dtype, "float32")
    mod = program(body, **parameters)
    x, w = arguments = arguments_of(mod)
    expected = x.astype("float32") @ w.astype("float32").T
    assert calls_of(mod) == ["matmul"]
    assert_close(call(machine(offload(mod)), arguments), [expected])


def test_one_library_serves_every_size():
    mod = program(flattened, x=["b", "m", 8], w=W, v=[6, 6])
    assert_same_values(mod, offload(mod), SYMBOLIC, {"b": 1, "m": 1}, {"b": 7, "m": 40})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_quotient_is_rounded_once(dtype):
    def body(x, w):
        return R.matmul(x, w) / relax.const(49, dtype)

    mod = program(body, x=[50, 4, dtype], w=[4, 4, dtype])
    x = np.arange(200, dtype=dtype).reshape(50, 4)
    (result,) = call(machine(offload(mod)), [x, 49 * np.eye(4, dtype=dtype)])
    np.testing.assert_array_equal(result, x)


@pytest.mark.parametrize("flow", [offload, through_cublas])
@pytest.mark.parametrize(
    ("x", "w", "out"),
    [
        (np.full((1, 2**18), 127, "int8"), np.full((4, 2**18), -128, "int8"), "float32"),
        (np.float32([[2**30, 1, 2**-10, 0]]), np.ones((4, 4), "float32"), "float64"),
        (np.float16([[2**15, 2**-14, 1, 0]]), np.ones((4, 4), "float16"), "float64"),
    ],
    ids=["int8", "float32", "float16"],
)
def test_a_product_is_summed_in_the_range_and_precision_of_its_result(flow, x, w, out):
    parameters = {"x": [*x.shape, x.dtype.name], "w": [*w.shape, w.dtype.name]}
    mod = program(lambda x, w: R.linear(x, w, out_dtype=out), **parameters)
    (result,) = call(machine(flow(mod)), [x, w])
    np.testing.assert_array_equal(result, x.astype("float64") @ w.astype("float64").T)


def test_leaves_a_dequantize_of_a_type_that_byoblas_lacks():
    def body(x, w, codes):
        return R.dequantize(codes, R.matmul(w, x), relax.const(np.zeros(6), "int8"))

    mod = program(body, x=[8], w=W, codes=[3, 6, "uint8"])
    assert calls_of(mod) == ["matmul"]
    assert len(graphs_of(offload(mod))) == 1


def test_takes_the_body_of_a_local_function_that_calls_itself():
    square, count = relax.TensorType([4, 4], "float32"), relax.TensorType([], "int32")
    x, w, y = (relax.Var(name, square) for name in "xwy")
    left = relax.Var("left", count)
    loop = relax.Var("loop", relax.FuncType([count, square], square))
    again = relax.Call(loop, [R.subtract(left, relax.const(1)), R.matmul(y, w)])
    body = relax.Function([left, y], relax.If(R.greater(left, relax.const(0)), again, y), square)
    block = relax.BindingBlock([relax.VarBinding(loop, body)])
    thrice = relax.Call(loop, [relax.const(3), x])
    run = relax.Function([x, w], relax.SeqExpr([block], thrice), square)
    mod = relax.transform.Normalize()(tvm.IRModule({"run": run.with_attr("global_symbol", "run")}))
    assert calls_of(mod) == ["matmul"]
    assert_same_values(*map(relax.transform.LambdaLift(), (mod, offload(mod))))


def stable_inputs(mod, **options):
    (graph,) = graphs_of(offload(mod, **options))
    return [node["attrs"].get("stable", False) for node in graph["nodes"] if node["op"] == "input"]


def dense(x, w, b):
    return R.linear(x, w, b)


def test_parameters_are_stable_only_on_request_whether_plain_packed_or_bound():
    plain = program(dense, num_input=1, x=X, w=W, b=[6])
    packed = relax.transform.BundleModelParams()(plain)
    bound = relax.transform.BindParams("run", {"w": random(W), "b": random([6])})(plain)
    for mod in (plain, packed, bound):
        assert stable_inputs(mod) == [False] * 3
        assert stable_inputs(mod, stable_parameters=True) == [False, True, True]
    assert stable_inputs(program(dense, x=X, w=W, b=[6]), stable_parameters=True) == [False] * 3
    assert_same_values(bound, offload(bound))


def test_a_weight_that_tvm_computes_is_not_stable():
    mod = program(lambda x, w, b: dense(x, R.exp(w), b), num_input=1, x=X, w=W, b=[6])
    assert stable_inputs(mod, stable_parameters=True) == [False, False, True]


def doubled(value):
    return emit(double_in_place(value))


def test_a_parameter_written_through_a_view_is_not_stable():
    def body(x, w, b):
        return doubled(emit(R.reshape(w, [48]))), dense(x, w, b)

    mod = program(body, num_input=1, x=X, w=W, b=[6])
    assert stable_inputs(mod, stable_parameters=True) == [False, False, True]


def test_nothing_moves_across_a_write_in_place():
    def body(x, w):
        transposed = emit(T(w))
        before = emit(R.linear(x, w))
        return R.linear(x, doubled(w)) + before, R.matmul(x, transposed)

    mod = program(body, x=X, w=W)
    x, w = arguments = arguments_of(mod)
    assert_close(call(machine(offload(mod)), arguments), [3 * x @ w.T, x @ w.T])


def test_a_model_with_a_kv_cache():
    class Attend(nn.Module):
        def __init__(self):
            self.project = nn.Linear(8, 8, bias=False)
            self.cache = nn.KVCache(4, [8])

        def step(self, x: nn.Tensor, length: tvm.ir.Var):
            self.cache.append(self.project(x))
            return nn.op.matmul(self.cache.view(length), nn.op.permute_dims(x))

    step = {"x": nn.spec.Tensor([1, 8], "float32"), "length": int}
    mod, _ = Attend().export_tvm({"step": step})
    assert calls_of(mod) == ["matmul", "matmul"]
    vm, w, rows = machine(offload(mod)), random([8, 8]), random([3, 8])
    effects = vm["_initialize_effect"]()
    for i in range(3):
        x, length = tvm.runtime.tensor(rows[i : i + 1]), tvm.runtime.ShapeTuple([i + 1])
        result, effects = vm["step"](x, length, *effects, tvm.runtime.tensor(w))
    assert_close([result.numpy()], [rows @ w.T @ rows[-1:].T])


def test_branches_and_casts_of_shapes():
    def body(x, w):
        rows = tvm.ir.Var("rows", "int64")
        y = emit(R.linear(x, w))
        y = relax.BlockBuilder.current().match_cast(y, relax.TensorType([rows, 6]))
        positive = emit(R.greater(R.sum(y), relax.const(0.0)))
        return emit(relax.If(positive, R.matmul(y, w), R.nn.relu(R.matmul(y, w))))

    mod = program(body, dataflow=False, x=X, w=W)
    assert sorted(calls_of(mod)) == ["matmul", "matmul", "matmul relu"]
    theirs, ours = machine(mod), machine(offload(mod))
    x, w = arguments_of(mod)
    for sign in (1, -1):
        assert_close(call(ours, [sign * x, w]), call(theirs, [sign * x, w]))


def test_the_module_is_unchanged_and_a_second_offload_finds_nothing():
    mod = program(gated, x=X, w=[12, 8], down=[8, 6])
    text = mod.script()
    once = offload(mod)
    assert mod.script() == text
    assert calls_of(once) == []
    assert graphs_of(offload(once)) == graphs_of(once)


def test_reports_what_it_is_too_late_for():
    mod = relax.transform.LegalizeOps()(program(dense, x=X, w=W, b=[6]))
    assert {(left.function, left.operator) for left in report(mod).left} == {
        ("run", "relax.call_tir")
    }
    assert "too late: the matmuls are TIR" in str(report(mod))
    assert "too late" in str(report(offload(program(dense, x=X, w=W, b=[6]))))
    assert "too late" not in str(report(program(R.exp, x=X)))


def test_a_function_or_a_matmul_can_be_left_out():
    mod = program(gated, num_input=1, x=X, w=[12, 8], down=[8, 6])
    for names, taken in (("run", 0), (["r*"], 0), (["down"], 1), (["w", "other"], 1), ("own", 2)):
        summary = report(mod, leave_out=names)
        assert (summary.matmuls_taken, summary.matmuls) == (taken, 2)
        assert offload(mod, leave_out=names)["run"].script().count("R.matmul(") == 2 - taken
    (left,) = (left for left in report(mod, leave_out=["down"]).left if left.is_matmul)
    assert report(mod, leave_out=[left.variable]).matmuls_taken == 1
    assert_same_values(mod, offload(mod, leave_out=["w"]))


@pytest.mark.parametrize(
    ("tensor", "reason"),
    [
        (relax.TensorType(ndim=2), "a shape is unknown"),
        (relax.TensorType([4, 4], vdevice=VDevice("vulkan")), "does not run on vulkan"),
    ],
)
def test_leaves_tensors_that_it_cannot_describe(tensor, reason):
    x, builder = relax.Var("x", tensor), relax.BlockBuilder()
    with builder.function("run", [x]):
        builder.emit_func_output(R.matmul(x, x))
    (left,) = report(builder.get()).left
    assert left.operator == "relax.matmul" and reason in left.reason
