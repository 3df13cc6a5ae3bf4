"""What the torch.compile back end does beside PyTorch's other features."""

import copy
import subprocess
import sys

import byoblas
import pytest
import torch
import torch.nn.functional as F
from compiling import (  # noqa: F401
    DEVICE,
    assert_close,
    calls_of,
    fresh_compiler,
    needs_card,
    operators_run_by,
    placed,
)
from torch import nn

WHOLE = "layer_norm matmul add gelu matmul add add"


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(64)
        self.mlp = nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 64))

    def forward(self, x):
        return x + self.mlp(self.norm(x))


@pytest.fixture
def block():
    return placed(Block())


@pytest.fixture
def x():
    return placed(torch.randn(2, 3, 64))


def fused_calls(compiled, *inputs):
    compiled(*inputs)
    return operators_run_by(lambda: compiled(*inputs)).count("byoblas::fused")


def test_the_name_alone_finds_the_back_end_and_byoblas_alone_imports_no_pytorch():
    program = (
        "import sys, torch\n"
        "assert 'byoblas' in torch.compiler.list_backends() and 'byoblas' not in sys.modules\n"
        "x = torch.ones(8, 8)\n"
        "assert (torch.compile(torch.matmul, backend='byoblas')(x, x) == 8).all()\n"
        "assert 'byoblas.torch' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    program = "import sys, byoblas.compiler; assert not {'torch', 'tvm'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_weights_stay_the_modules_own(block, x):
    compiled = torch.compile(block, backend="byoblas")
    assert fused_calls(compiled, x) == 1
    with torch.compiler.set_stance("fail_on_recompile"):
        for _ in range(5):  # Often enough for the call to be replayed.
            block.load_state_dict(Block().state_dict())
            assert_close(compiled(x), block(x))
            block.mlp[0].weight += placed(torch.randn(96, 2) @ torch.randn(2, 64)) / 8  # A LoRA.
            assert_close(compiled(x), block(x))
    block.to(torch.bfloat16)
    assert_close(compiled(x.bfloat16()), block(x.bfloat16()))


def test_inductors_caches_keep_the_two_back_ends_apart(block, x):
    for backend, calls in (("inductor", 0), ("byoblas", 1), ("inductor", 0), ("byoblas", 1)):
        torch.compiler.reset()
        assert fused_calls(torch.compile(block, backend=backend), x) == calls


def test_autocast():
    block, x = Block().to(DEVICE), torch.randn(2, 3, 64, device=DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16):
        assert calls_of(block, x) == [WHOLE]
        actual, expected = torch.compile(block, backend="byoblas")(x), block(x)
    assert actual.dtype == expected.dtype == torch.float32
    assert_close(actual.bfloat16(), expected.bfloat16())


def test_where_a_gradient_is_needed_inductor_keeps_the_graph(block, x):
    reference = copy.deepcopy(block)
    compiled = torch.compile(block, backend="byoblas")
    with torch.enable_grad():
        assert "torch.no_grad()" in str(byoblas.torch.report(block, x))
        assert fused_calls(compiled, x) == 0
        for model in (compiled, reference):
            model(x).square().sum().backward()
        assert_close(block.mlp[0].weight.grad, reference.mlp[0].weight.grad)
        assert calls_of(block.requires_grad_(False), x) == [WHOLE]
    with torch.inference_mode():
        assert fused_calls(compiled, x) == 1


@pytest.mark.parametrize(
    ("device", "dtype", "most"),
    [
        ("cpu", torch.float32, 16),
        ("cpu", torch.bfloat16, 8),
        pytest.param("cuda", torch.float16, 1024, marks=needs_card),
    ],
)
def test_a_graph_with_many_rows_is_inductors(device, dtype, most):
    block = Block().to(device, dtype)
    few, many = (torch.randn(2, most // 2 + more, 64).to(device, dtype) for more in (0, 1))
    assert calls_of(block, few) == [WHOLE]
    assert f"{most + 2} rows" in str(byoblas.torch.report(block, many))
    assert fused_calls(torch.compile(block, backend="byoblas", dynamic=True), many) == 0


@pytest.mark.parametrize(("dtype", "calls"), [(torch.float32, 1), (torch.bfloat16, 0)])
def test_on_the_cpu_dynamic_rows_of_bf16_count_as_many(dtype, calls):
    x = torch.randn(2, 4, 64, dtype=dtype)
    torch._dynamo.mark_dynamic(x, 0)
    assert fused_calls(torch.compile(Block().to(dtype), backend="byoblas"), x) == calls


def test_a_nested_tensor_is_inductors():
    layer, parts = placed(nn.Linear(64, 8)), [placed(torch.randn(n, 64)) for n in (2, 3)]
    nested = torch.nested.nested_tensor(parts, layout=torch.jagged)
    assert_close(torch.compile(layer, backend="byoblas")(nested).values(), layer(torch.cat(parts)))


def test_a_few_rows_against_a_growing_cache_stay_with_the_vendor():
    query, keys = placed(torch.randn(2, 4, 16)), placed(torch.randn(2, 16, 9))
    assert calls_of(torch.bmm, query, keys) == ["matmul"]
    torch._dynamo.mark_dynamic(keys, 2)
    (left,) = byoblas.torch.report(torch.bmm, query, keys).left
    assert "growing cache" in left.reason


def test_a_module_can_be_left_out(block, x):
    assert calls_of(block, x, leave_out=["mlp.2"]) == ["layer_norm matmul add gelu"]
    assert calls_of(block, x, leave_out="*.0") == ["matmul add add"]
    report = byoblas.torch.report(block, x, leave_out=["mlp"])
    assert [left.variable for left in report.left if left.is_matmul] == ["mlp.0", "mlp.2"]
    assert str(report).startswith("byoblas runs 0 of 2 matmuls, in 0 calls.")
    compiled = torch.compile(block, backend="byoblas", options={"leave_out": ["mlp"]})
    assert fused_calls(compiled, x) == 0


def test_inductors_options_are_checked_and_an_own_pass_still_runs(block, x):
    with pytest.raises(Exception, match="no_such_option"):
        torch.compile(block, backend="byoblas", options={"no_such_option": 1})(x)
    seen = []
    options = {"post_grad_custom_pre_pass": lambda graph: seen.append(str(graph))}
    assert fused_calls(torch.compile(block, backend="byoblas", options=options), x) == 1
    assert "addmm" in seen[0]


def test_a_float_that_is_no_constant_of_a_norm_may_change_freely(block, x):
    def scaled(x, temperature):
        return block(x).softmax(-1) / temperature

    compiled = torch.compile(scaled, backend="byoblas", dynamic=True)
    compiled(x, 0.7)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(compiled(x, 1.3), scaled(x, 1.3))


def test_an_epsilon_that_changes_is_noticed(x):
    def normed(x, w, epsilon):
        return F.linear(x * torch.rsqrt(x.square().mean(-1, keepdim=True) + epsilon), w)

    compiled, w = torch.compile(normed, backend="byoblas", dynamic=True), placed(torch.randn(8, 64))
    for epsilon in (0.01, 3.5):
        assert_close(compiled(x, w, epsilon), normed(x, w, epsilon))


def test_writes_in_place_keep_their_order(x):
    def program(x, w):
        before = x @ w
        w.mul_(2)
        x[0] = before[1] + (x @ w)[0]
        return before.mT, (x @ w).relu()

    w = placed(torch.randn(64, 64)) / 8
    ours, theirs = (x.clone(), w.clone()), (x.clone(), w.clone())
    results = torch.compile(program, backend="byoblas")(*ours)
    for actual, expected in zip((*results, *ours), (*program(*theirs), *theirs), strict=True):
        assert_close(actual, expected)
        assert actual.stride() == expected.stride()


def branch(y):
    return y + y @ y


READERS = {
    "a view": lambda y: y.T.view(-1) * 2,
    "as_strided": lambda y: y.as_strided([64], [1]) * 2,
    "a view as another type": lambda y: y.T.view(torch.int32).gt(0).to(y.dtype),
    "a branch": lambda y: torch.cond(y.sum() > 0, branch, torch.neg, (y,)),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_residual_that_is_not_contiguous(reader):
    def program(x, w):
        y = x.T + x @ w
        return y, READERS[reader](y)

    x, w = placed(torch.rand(64, 64)), placed(torch.rand(64, 64)) / 64
    assert calls_of(program, x, w)[0] == ("matmul add" if reader == "a view" else "matmul")
    results = torch.compile(program, backend="byoblas")(x, w)
    for actual, expected in zip(results, program(x, w), strict=True):
        assert_close(actual, expected)
        assert actual.stride() == expected.stride()


def test_inductors_wrapper_in_cpp_still_works():
    x = torch.randn(8, 8)
    compiled = torch.compile(torch.mm, backend="byoblas", options={"cpp_wrapper": True})
    assert_close(compiled(x, x), x @ x)


def test_weights_off_their_alignment_as_in_a_mapped_file():
    block, x = Block(), torch.randn(3, 64)
    compiled, weight = torch.compile(block, backend="byoblas"), block.mlp[0].weight
    compiled(x)
    mapped = torch.frombuffer(bytearray(weight.nbytes + 1), dtype=weight.dtype, offset=1)
    weight.data = mapped.view_as(weight).copy_(weight * 2)
    assert_close(compiled(x), block(x))
    assert "off its alignment" in str(byoblas.torch.report(block, x))


def test_every_report_is_fresh_and_sees_past_a_graph_break(block, x):
    def broken(x):
        y = block(x)
        torch._dynamo.graph_break()
        return block(y)

    for rows in range(2, 14):
        assert calls_of(broken, placed(torch.randn(rows, 64))) == [WHOLE, WHOLE]
    assert fused_calls(torch.compile(broken, backend="byoblas"), x) == 2
    assert calls_of(torch.compile(block, backend="byoblas"), x) == [WHOLE]


@needs_card
@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune"])
def test_cuda_graphs(block, mode):
    compiled = torch.compile(block, backend="byoblas", mode=mode, fullgraph=True)
    for rows in (1, 40, 1, 40):
        for _ in range(4):
            x = placed(torch.randn(rows, 64))
            block.mlp[2].weight.neg_()
            assert_close(compiled(x), block(x))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    assert fused_calls(compiled, x) == 0  # A replay passes through no operator.
    torch.compiler.reset()
    assert "byoblas::fused" in operators_run_by(lambda: compiled(x[:1]))


@needs_card
def test_tf32_stays_with_inductor(monkeypatch):
    block, x = Block().cuda(), torch.randn(3, 64, device="cuda")
    assert calls_of(block, x) == [WHOLE]
    torch.set_float32_matmul_precision("high")
    try:
        assert "TF32" in str(byoblas.torch.report(block, x)) and not calls_of(block, x)
    finally:
        torch.set_float32_matmul_precision("highest")
