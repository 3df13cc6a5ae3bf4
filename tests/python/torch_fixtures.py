"""What the tests of PyTorch share."""

import os

import byoblas
import pytest
import torch
import tvm_ffi
from reference import assert_close, dense, random

DEVICE = "cuda" if "torch-cuda" in os.environ["ARRAY_KINDS"] else "cpu"


def host(tensor):
    return tensor.detach().cpu().numpy()


class Layer:
    """x @ w.T + bias by one of the two call paths."""

    device = DEVICE

    def __init__(self, is_direct):
        self.is_direct = is_direct
        self.x, self.w, self.bias = self.tensor(4, 8), self.tensor(8, 8), self.tensor(8)
        # One array of another framework sends a call down the general path.
        self._bias = self.bias if is_direct else tvm_ffi.from_dlpack(self.bias)
        self(self.x)  # The first tensor of a type always takes that path.

    def tensor(self, *shape, seed=0):
        return torch.from_numpy(random(*shape, seed=seed)).to(self.device)

    def __call__(self, x, w=None, **keywords):
        return byoblas.linear(x, self.w if w is None else w, self._bias, **keywords)

    def expected(self, x=None):
        return dense(host(self.x if x is None else x), host(self.w), host(self.bias))

    def assert_gave(self, y, x=None):
        assert_close(host(y), self.expected(x))


@pytest.fixture(name="layer", params=["direct", "general"])
def layer_fixture(request):
    return Layer(request.param == "direct")
