"""Quantised checkpoints that other people's tools have saved."""

import copy
import json
import sys
from unittest import mock

import byoblas
import pytest
import torch
from accelerate import init_empty_weights
from compiling import assert_close, calls_of, fresh_compiler  # noqa: F401
from compressed_tensors import ModelCompressor
from compressed_tensors import quantization as ct
from compressed_tensors.quantization.utils import calculate_qparams
from families import inputs_of, make
from safetensors.torch import save_file

# AutoRound imports this large package, but needs it only to calibrate.
sys.modules["datasets"] = mock.MagicMock()
from auto_round.export.export_to_awq.utils import WQLinear_GEMM, dequantize_gemm  # noqa: E402
from auto_round_extension.torch import qlinear_torch_zp  # noqa: E402

GROUP = 32
INPUTS = inputs_of("llama")


def llama():
    return make("llama", tie_word_embeddings=True, attention_bias=True, num_key_value_heads=4)


def projections(model):
    return [(name, layer) for name, layer in model.named_modules() if name.endswith("_proj")]


def ranges(weight):
    groups = weight.reshape(len(weight), -1, GROUP)
    scales = ((groups.amax(-1) - groups.amin(-1)) / 12).half()
    return scales, (-groups.amin(-1) / scales).round().int() + 1


# Each takes a float model, and returns a checkpoint's tensors and its configuration. The model
# then has the values that the tool itself decodes.


def by_gptq(model):
    tensors = model.state_dict()
    for name, layer in projections(model):
        sizes = layer.in_features, layer.out_features
        packed = qlinear_torch_zp.QuantLinear(4, GROUP, *sizes, bias=False)
        unbiased = copy.deepcopy(layer)
        unbiased.bias = None
        packed.pack(unbiased, *ranges(layer.weight))
        del tensors[f"{name}.weight"]
        tensors |= {f"{name}.{key}": value for key, value in packed.state_dict().items()}
        layer.weight.copy_(packed(torch.eye(sizes[0])).T)
    return tensors, {"quant_method": "gptq", "bits": 4, "group_size": GROUP}


def by_awq(model):
    tensors = model.state_dict()
    for name, layer in projections(model):
        scales, zeros = (table.T.contiguous() for table in ranges(layer.weight))
        packed = WQLinear_GEMM.from_linear(layer, 4, GROUP, scales=scales, zeros=zeros)
        del tensors[f"{name}.weight"]
        tensors |= {
            f"{name}.{key}": getattr(packed, key) for key in ("qweight", "qzeros", "scales")
        }
        values = dequantize_gemm(packed.qweight, packed.qzeros, packed.scales.float(), 4, GROUP)
        layer.weight.copy_(values.T)
    return tensors, {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm"}


def by_compressed_tensors(model):
    weights = ct.QuantizationArgs(num_bits=4, strategy="group", group_size=GROUP)
    scheme = ct.QuantizationScheme(targets=["Linear"], weights=weights)
    config = ct.QuantizationConfig(config_groups={"group_0": scheme}, ignore=["lm_head"])
    stored = copy.deepcopy(model)
    ct.apply_quantization_config(stored, config)
    for name, layer in projections(stored):
        groups = layer.weight.reshape(layer.out_features, -1, GROUP)
        scale, zero = calculate_qparams(groups.amin(-1), groups.amax(-1), weights)
        layer.weight_scale.copy_(scale)
        values = ct.fake_quantize(layer.weight, scale, zero, weights)
        model.get_submodule(name).weight.copy_(values)
    ModelCompressor.from_pretrained_model(stored).compress_model(stored)
    return stored.state_dict(), json.loads(config.model_dump_json())


def save(folder, tensors, config, shards=1):
    is_tied = tensors["lm_head.weight"].data_ptr() == next(iter(tensors.values())).data_ptr()
    tensors = {key: x.contiguous().clone() for key, x in tensors.items()}
    if is_tied:
        del tensors["lm_head.weight"]
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    if shards == 1:
        return save_file(tensors, folder / "model.safetensors")
    places = {key: f"model-{i % shards}.safetensors" for i, key in enumerate(tensors)}
    for file in set(places.values()):
        save_file({key: x for key, x in tensors.items() if places[key] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


@pytest.mark.parametrize("is_empty", [False, True], ids=["made", "on_meta"])
@pytest.mark.parametrize("tool", [by_gptq, by_awq, by_compressed_tensors])
def test_a_checkpoint_gives_its_tools_own_values_and_fuses_like_floats(tmp_path, tool, is_empty):
    reference = llama()
    save(tmp_path, *tool(reference), shards=1 + is_empty)
    with init_empty_weights() if is_empty else torch.device("cpu"):
        model = type(reference)(reference.config).eval()
    assert byoblas.torch.load_quantized(model, tmp_path) is model
    assert model.lm_head.weight is model.model.embed_tokens.weight
    # GPTQ's own layer rounds its weights to the f16 of their scales.
    expected = reference(**INPUTS).logits
    torch.testing.assert_close(model(**INPUTS).logits, expected, rtol=0, atol=5e-3)

    calls = calls_of(model, **INPUTS)
    assert [call.replace("dequantize ", "") for call in calls] == calls_of(reference, **INPUTS)
    assert " ".join(calls).count("dequantize") == 14


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda tensors, _: tensors.pop("model.norm.weight"), "model.norm.weight of .64., but"),
        (lambda tensors, _: tensors.pop("model.layers.1.mlp.up_proj.scales"), "up_proj.scales"),
        (lambda tensors, _: tensors.pop("model.layers.1.self_attn.o_proj.bias"), "o_proj.bias"),
        (lambda tensors, _: tensors.update({"other.qweight": torch.ones(1)}), "one for other"),
        (
            lambda tensors, _: tensors.update({"model.gain": torch.ones(1)}),
            "no place .* model.gain",
        ),
        (lambda _, config: config.clear(), "no quantization_config"),
        (lambda _, config: config.update(quant_method="bitsandbytes"), "bitsandbytes"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path, spoil, message):
    checkpoint = by_gptq(llama())
    spoil(*checkpoint)
    save(tmp_path, *checkpoint)
    model = llama()
    before = model(**INPUTS).logits
    with pytest.raises(byoblas.Error, match=message):
        byoblas.torch.load_quantized(model, tmp_path)
    assert torch.equal(model(**INPUTS).logits, before)


def test_awqs_scales_of_an_activation_and_a_head_that_was_untied(tmp_path):
    reference = llama()
    reference.lm_head.weight = torch.nn.Parameter(torch.randn_like(reference.lm_head.weight) / 8)
    tensors, config = by_awq(reference)
    scales = torch.rand(96) + 0.5
    reference.model.layers[0].mlp.act_fn.register_forward_hook(lambda _, __, y: y / scales)
    save(tmp_path, tensors | {"model.layers.0.mlp.act_fn.scales": scales}, config)
    model = byoblas.torch.load_quantized(llama(), tmp_path)
    torch.testing.assert_close(
        model(**INPUTS).logits, reference(**INPUTS).logits, rtol=0, atol=5e-3
    )


def test_a_model_with_no_head_takes_its_part_of_a_checkpoint(tmp_path):
    reference = llama()
    save(tmp_path, *by_awq(reference))
    model = byoblas.torch.load_quantized(llama().model, tmp_path)
    torch.testing.assert_close(model(**INPUTS)[0], reference.model(**INPUTS)[0], rtol=0, atol=5e-3)


def test_a_checkpoint_of_other_sizes_or_one_cut_short_is_named(tmp_path):
    save(tmp_path, *by_awq(llama()))
    with pytest.raises(
        byoblas.InvalidArgumentError, match=r"k_proj: expected a weight of \[32, 64"
    ):
        byoblas.torch.load_quantized(make("llama", attention_bias=True), tmp_path)
    file = tmp_path / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(byoblas.InvalidArgumentError, match="model.safetensors"):
        byoblas.torch.load_quantized(llama(), tmp_path)
