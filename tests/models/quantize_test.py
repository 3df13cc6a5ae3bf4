"""Models that `quantize` has rounded."""

import copy

import byoblas
import pytest
import torch
from compiling import assert_close, calls_of, fresh_compiler, operators_run_by, placed  # noqa: F401
from families import inputs_of, make


def rounded(model, group):
    """Gives the layers the values that the manual promises: 15 even steps for each group."""
    for module in model.modules():
        is_conv = type(module).__name__ == "Conv1D"
        if is_conv or isinstance(module, torch.nn.Linear):
            weight = module.weight.T if is_conv else module.weight
            groups = weight.float().reshape(len(weight), -1, group)
            step = (groups.abs().amax(-1, keepdim=True) / 7).to(weight.dtype).float()
            values = ((groups / step).round() * step).reshape(weight.shape).to(weight.dtype)
            module.weight = torch.nn.Parameter(values.T if is_conv else values)
    return model


@pytest.mark.parametrize("name", ["llama", "gpt2", "t5"])
def test_eager_and_compiled_models_have_the_rounded_weights(name):
    model, inputs = placed(make(name)), placed(inputs_of(name))
    reference = rounded(copy.deepcopy(model), 32)
    expected = reference(**inputs)[0]
    assert byoblas.torch.quantize(model, group_size=32) is model
    assert_close(model(**inputs)[0], expected)
    calls = [call.replace("dequantize ", "") for call in calls_of(model, **inputs)]
    assert calls == calls_of(reference, **inputs)
    if name == "llama":
        compiled = torch.compile(model, backend="byoblas", dynamic=True, fullgraph=True)
        assert_close(compiled(**inputs)[0], expected)
        assert operators_run_by(lambda: compiled(**inputs)).count("byoblas::fused") == 3


@pytest.mark.parametrize("code_format", ["uint4", "int8", "e4m3"])
def test_a_layer_is_a_module_like_any_other(code_format):
    def made():
        return byoblas.torch.quantize(torch.nn.Sequential(torch.nn.Linear(64, 8)), code_format, 32)

    first, second, x = made(), made(), torch.randn(3, 64)
    expected = first(x)
    second.load_state_dict(first.state_dict())
    assert torch.equal(second(x), expected) and torch.equal(copy.deepcopy(first)(x), expected)
    assert_close(placed(second)(placed(x)), placed(expected))
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(first(x), expected.bfloat16())
    assert torch.equal(torch.export.export(first, (x,)).module()(x), expected)
    with torch.enable_grad(), pytest.raises(byoblas.UnsupportedError, match="no gradient"):
        first(x.requires_grad_()).sum().backward()


def test_layers_can_be_left_out_and_a_failure_changes_nothing():
    def floats(model):
        return [name for name, x in model.named_modules() if isinstance(x, torch.nn.Linear)]

    model = make("llama")
    model.model.layers[1].mlp.up_proj.weight[0, 0] = torch.nan
    with pytest.raises(byoblas.InvalidArgumentError, match="layers.1.mlp.up_proj: .* NaN"):
        byoblas.torch.quantize(model)
    assert len(floats(model)) == 15
    byoblas.torch.quantize(model, leave_out=["lm_head", "*.1.mlp"])
    kept = [f"model.layers.1.mlp.{name}_proj" for name in ("gate", "up", "down")]
    assert floats(model) == [*kept, "lm_head"]
