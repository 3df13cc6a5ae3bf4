"""What the tests of the torch.compile back end share. They run on the card if there is one."""

import byoblas.torch
import pytest
import torch
from torch.profiler import ProfilerActivity, profile

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Our own kernels take only 16 bits.
DTYPE = torch.float16 if DEVICE == "cuda" else torch.float32

needs_card = pytest.mark.skipif(DEVICE != "cuda", reason="it needs a card")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def placed(value, dtype=DTYPE):
    if isinstance(value, dict):
        return {key: placed(item, dtype) for key, item in value.items()}
    is_integer = isinstance(value, torch.Tensor) and not value.is_floating_point()
    return value.to(DEVICE) if is_integer else value.to(DEVICE, dtype)


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    share = {torch.float16: 1e-2, torch.bfloat16: 5e-2}.get(actual.dtype, 2e-5)
    allowed = share * expected.abs().max().item()
    torch.testing.assert_close(actual, expected, rtol=0, atol=allowed)


def operators_run_by(call):
    """The names of the dispatcher's operators, as PyTorch's profiler sees them. An outer product,
    which is how a rotary embedding reaches a card, does not count as a matmul."""
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as profiler:
        call()
    return [
        event.name
        for event in profiler.events()
        if event.name != "aten::mm" or event.input_shapes[0][-1] > 1
    ]


def calls_of(function, *inputs, **keywords):
    report = byoblas.torch.report(function, *inputs, **keywords)
    calls = (subgraph.operators for subgraph in report.subgraphs)
    return [" ".join(name for name in call if name != "reshape") for call in calls]
