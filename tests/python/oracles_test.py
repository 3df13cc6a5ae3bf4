"""Each checkpoint format, made by a tool of others and decoded by that tool too."""

import logging
import sys
from unittest import mock

import byoblas
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from byoblas import formats
from compressed_tensors import ModelCompressor
from compressed_tensors import quantization as ct
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from onnxruntime.quantization import matmul_nbits_quantizer as nbits
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

# AutoRound imports this large package, but needs it only to calibrate.
sys.modules["datasets"] = mock.MagicMock()
from auto_round.export.export_to_awq.utils import WQLinear_GEMM, dequantize_gemm  # noqa: E402
from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp  # noqa: E402

N, K = 96, 256


@pytest.fixture
def linear():
    torch.manual_seed(0)
    return torch.nn.Linear(K, N, bias=False).requires_grad_(False)


def assert_values(weight, expected, rtol=1e-6):
    """Many rows go through the weight's values, and a few through its codes."""
    b, k = byoblas.Builder(), expected.shape[-1]
    graph = b.build(weight.linear(b, b.input("x", "float32", [-1, k]), "w", "float32"))
    for rows in (k, 3):
        actual = graph(torch.eye(k)[-rows:]).mT
        torch.testing.assert_close(actual, expected[..., -rows:].float(), rtol=rtol, atol=1e-8)


def named(module):
    return {f"layer.{key}": tensor for key, tensor in module.state_dict().items()}


def asymmetric(weight, bits, group):
    """Scales and zeros, for the tools that only pack."""
    groups = weight.reshape(N, -1, group)
    scales = ((groups.amax(-1) - groups.amin(-1)) / (2**bits - 4)).half()
    return scales, (-groups.amin(-1) / scales).round().int() + 1


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("group", [32, 128, -1])
@pytest.mark.parametrize(
    ("stored", "tool"), [("gptq", qlinear_torch_zp), ("gptq_v2", qlinear_torch)]
)
def test_gptq(linear, bits, group, stored, tool):
    layer = tool.QuantLinear(bits, group, K, N, bias=False)
    layer.device = "cpu"
    layer.pack(linear, *asymmetric(linear.weight, bits, K if group == -1 else group), device="cpu")
    config = {
        "quant_method": "gptq",
        "checkpoint_format": stored,
        "bits": bits,
        "group_size": group,
    }
    weight = formats.from_checkpoint(named(layer), "layer", config)
    expected = layer(torch.eye(K)).T
    assert (expected - linear.weight).abs().max() < 0.01
    assert_values(weight, expected, rtol=2**-10)  # It decodes to f16.


@pytest.mark.parametrize("group", [32, 128])
def test_awq(linear, group):
    scales, zeros = asymmetric(linear.weight, 4, group)
    layer = WQLinear_GEMM.from_linear(
        linear, 4, group, scales=scales.T.contiguous(), zeros=zeros.T.contiguous(), device="cpu"
    )
    config = {"quant_method": "awq", "version": "gemm", "bits": 4, "group_size": group}
    expected = dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, group).T
    assert (expected - linear.weight).abs().max() < 0.01
    assert_values(formats.from_checkpoint(named(layer), "layer", config), expected)


def calibrate(layer, arguments):
    """What llm-compressor's min-max observer would do."""
    rows, columns = layer.weight_scale.shape if layer.weight_scale.ndim == 2 else (1, 1)
    blocks = layer.weight.reshape(rows, N // rows, columns, K // columns)
    overall = None
    if hasattr(layer, "weight_global_scale"):
        overall = layer.weight_global_scale.copy_(generate_gparam(blocks.min(), blocks.max()))
    scale, zero = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), arguments, overall)
    layer.weight_scale.copy_(scale.reshape(layer.weight_scale.shape))
    if hasattr(layer, "weight_zero_point"):
        layer.weight_zero_point.copy_(zero.reshape(layer.weight_scale.shape))


def preset(name, **changes):
    scheme = ct.preset_name_to_scheme(name, ["Linear"])
    scheme.weights = scheme.weights.model_copy(update=changes)
    return pytest.param(scheme, id=f"{name} {changes}")


@pytest.mark.parametrize(
    "scheme",
    [
        preset("W4A16"),
        preset("W4A16_ASYM"),
        preset("W4A16_ASYM", group_size=32),
        preset("W4A16_ASYM", group_size=None, strategy="channel"),
        preset("W8A16"),
        preset("W8A16", symmetric=False),
        preset("W8A8"),
        preset("W8A8", symmetric=False),
        preset("FP8"),
        preset("FP8_DYNAMIC"),
        preset("FP8_BLOCK", block_structure=[32, 128]),
        preset("NVFP4A16"),
        preset("MXFP4A16"),
        preset("MXFP8A16"),
    ],
)
@torch.no_grad()
def test_compressed_tensors(linear, scheme):
    original = linear.weight.clone()
    model = torch.nn.ModuleDict({"layer": linear})
    ct.apply_quantization_config(model, ct.QuantizationConfig(config_groups={"group_0": scheme}))
    calibrate(linear, scheme.weights)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    tensors = {key: tensor.clone() for key, tensor in model.state_dict().items()}
    weight = formats.from_checkpoint(
        tensors, "layer", compressor.quantization_config.model_dump(mode="json")
    )
    assert weight.codes.data_ptr() in [tensor.data_ptr() for tensor in tensors.values()]
    compressor.decompress_model(model)
    assert (linear.weight - original).abs().max() < 0.02
    assert_values(
        weight, linear.weight, rtol=1e-6 if linear.weight.dtype == torch.float32 else 2**-7
    )


@pytest.mark.parametrize(
    ("k", "config"),
    [
        (K, nbits.DefaultWeightOnlyQuantConfig(block_size=32, is_symmetric=True)),
        (K, nbits.DefaultWeightOnlyQuantConfig(block_size=128)),
        (K, nbits.DefaultWeightOnlyQuantConfig(block_size=64, bits=8)),
        (75, nbits.DefaultWeightOnlyQuantConfig(block_size=16)),
        (K, nbits.HQQWeightOnlyQuantConfig(block_size=32)),
    ],
)
def test_matmul_nbits(linear, k, config):
    logging.disable(logging.INFO)
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        layer (float[{k}, {k}] x) => (float[{k}, {N}] y) {{ y = MatMul(x, w) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(linear.weight.T[:k].numpy(), "w"))
    quantizer = nbits.MatMulNBitsQuantizer(model, bits=config.bits, algo_config=config)
    quantizer.process()
    model = quantizer.model.model
    (node,) = model.graph.node
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    weight = formats.from_matmul_nbits(
        *map(stored.get, node.input[1:]), k=k, bits=config.bits, block_size=config.block_size
    )
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {"x": np.eye(k, dtype="float32")}
    )
    assert_values(weight, torch.from_numpy(expected).T)


def test_mxfp4():
    torch.manual_seed(0)
    blocks = torch.randint(256, (2, N, K // 32, 16), dtype=torch.uint8)
    scales = torch.randint(110, 135, (2, N, K // 32), dtype=torch.uint8)
    assert_values(
        formats.from_mxfp4(blocks, scales),
        convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).mT,
    )


def test_fp8_blocks(linear):
    codes, scales = (linear.weight * 5000).to(torch.float8_e4m3fn), torch.rand(N // 32, K // 128)
    config = {"quant_method": "fp8", "weight_block_size": [32, 128]}
    weight = formats.from_checkpoint(
        {"layer.weight": codes, "layer.weight_scale_inv": scales}, "layer", config
    )
    assert_values(weight, Fp8Dequantize(None)._dequantize_one(codes, scales, torch.float32))
