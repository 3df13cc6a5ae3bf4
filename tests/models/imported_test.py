"""Models that we did not write, as TVM's importers give them."""

import byoblas.tvm
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import tvm
from families import BATCH, FAMILIES, LENGTH, assert_nothing_was_left, census, inputs_of, make
from huggingface_hub import hf_hub_download
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.relax.frontend.torch import from_exported_program

# Optimising TVM's loops would take longer than running them.
CPU = tvm.target.Target({"kind": "llvm", "opt-level": 0})

pytestmark = pytest.mark.filterwarnings("ignore")


def run(mod, *arrays):
    vm = relax.VirtualMachine(tvm.compile(byoblas.tvm.offload(mod), CPU), tvm.cpu())
    return [vm["main"](*map(tvm.runtime.tensor, each)) for each in arrays]


def masks_of(name):
    """TVM cannot compile the code with which transformers makes them."""
    causal = torch.full((LENGTH, LENGTH), -1e4).triu(1).expand(BATCH, 1, -1, -1).contiguous()
    if name == "t5":
        return {
            "attention_mask": torch.zeros(BATCH, 1, 1, LENGTH),
            "decoder_attention_mask": causal,
        }
    return {"vit": {}, "whisper": {"decoder_attention_mask": causal}}.get(
        name, {"attention_mask": causal}
    )


class Positional(torch.nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, list(names)

    def forward(self, *tensors):
        results = self.model(**dict(zip(self.names, tensors, strict=True)))
        return results[0], results.get("pooler_output", results[0])


@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_a_family_matches_and_leaves_nothing_beside_a_matmul(name):
    model, inputs = make(name, attn_implementation="eager"), inputs_of(name) | masks_of(name)
    module = Positional(model, inputs)
    mod = from_exported_program(torch.export.export(module, tuple(inputs.values())))
    assert_nothing_was_left(byoblas.tvm.report(mod), census(name, model, inputs))
    (results,) = run(mod, [tensor.numpy() for tensor in inputs.values()])
    for actual, expected in zip(results, module(*inputs.values()), strict=True):
        allowed = 2e-5 * expected.abs().max().item()
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=0, atol=allowed)


def test_minilms_onnx_file_matches_onnx_runtime_at_any_size():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    mod = from_onnx(onnx.load(path))
    expected = {"matmul": 6 * 6, "norm": 1 + 6 * 2, "activation": 6, "add": 6 * (6 + 2)}
    assert_nothing_was_left(byoblas.tvm.report(mod), expected)

    session, random = onnxruntime.InferenceSession(path), np.random.default_rng(0)
    tokens = [random.integers(1000, 2000, shape) for shape in ((1, 4), (3, 19))]
    calls = [(ids, np.ones_like(ids), np.zeros_like(ids)) for ids in tokens]
    for call, actual in zip(calls, run(mod, *calls), strict=True):
        names = (each.name for each in session.get_inputs())
        (wanted,) = session.run(None, dict(zip(names, call, strict=True)))
        np.testing.assert_allclose(actual.numpy(), wanted, rtol=0, atol=2e-5)
