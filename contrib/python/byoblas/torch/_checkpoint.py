"""Puts a quantised Hugging Face checkpoint into a model."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from byoblas import formats
from byoblas._errors import InvalidArgumentError
from byoblas.formats._quantize import BITS

from ._quantized import QuantizedLinear, linear_layers

# A layer is quantised if the checkpoint has one of these for it.
_SIGNS = ("qweight", "weight_packed", "weight_scale", "weight_scale_inv")
# Tensors that change no result: old masks and tables, and the scales of quantised caches.
_HARMLESS = (
    *("attn.bias", "attention.bias", "masked_bias", "inv_freq", "position_ids"),
    *("q_scale", "k_scale", "v_scale", "kv_scale", "output_scale"),
)
# GPT-NeoX's head, as transformers saves it and as it names the module.
_SAVED_AS = {"embed_out": "lm_head"}


class _ScaledActivation(nn.Module):  # type: ignore[misc, unused-ignore]
    """Where no gate can take them in, AWQ divides an activation by the next layer's scales."""

    def __init__(self, activation: nn.Module, scales: Tensor) -> None:
        super().__init__()
        self.activation = activation
        self.register_buffer("scales", scales)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(x) / self.scales.to(x.dtype)


def load_quantized(model: nn.Module, folder: str | os.PathLike[str]) -> nn.Module:
    """Gives the model all the weights of a GPTQ, AWQ, compressed-tensors or fp8 checkpoint.

    Each quantised layer becomes a `QuantizedLinear`. Weights go to the device of those that they
    replace, or from the meta device to the CPU. If it raises, no weight has changed.

    Args:
        model: Of the checkpoint's architecture, as transformers' `from_config` makes it.
        folder: Holds config.json and the safetensors files.

    Returns:
        The model.
    """
    folder = Path(folder)
    config = _quantization_config(folder)
    tensors = _renamed(_read_tensors(folder), model)
    layers = {
        name: _layer(name, weight, bias, tensors, config)
        for name, weight, bias in linear_layers(model)
        if any(f"{name}.{sign}" in tensors for sign in _SIGNS)
    }
    strays = {_owner(key) for key in tensors if key.endswith(_SIGNS)} - layers.keys()
    if strays or not layers:
        raise InvalidArgumentError(
            f"{folder}: expected quantised weights for linear layers of the model, but got "
            + (f"one for {min(strays)}" if strays else "none")
        )
    if hasattr(model, "tie_weights"):
        model.tie_weights()  # Making a model on the meta device unties them.
    others = _other_weights(model, layers, tensors, folder)
    scaled = _scaled_activations(model, layers, tensors, folder)
    for name, layer in (layers | scaled).items():
        model.set_submodule(name, layer)
    for names, old, value in others:
        _assign(model, names, old, value)
    return model


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InvalidArgumentError(f"{path}: expected JSON, but {error}") from None


def _quantization_config(folder: Path) -> Any:
    if config := _read_json(folder / "config.json").get("quantization_config"):
        return config
    if (folder / "quantize_config.json").exists():  # As AutoGPTQ saves it.
        return {"quant_method": "gptq"} | _read_json(folder / "quantize_config.json")
    raise InvalidArgumentError(f"{folder}: config.json has no quantization_config")


def _read_tensors(folder: Path) -> dict[str, Tensor]:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    if (index := folder / "model.safetensors.index.json").exists():
        files = sorted({folder / name for name in _read_json(index)["weight_map"].values()})
    elif (folder / "model.safetensors").exists():
        files = [folder / "model.safetensors"]
    else:
        files = sorted(folder.glob("[!.]*.safetensors"))
        if len(files) != 1:
            raise InvalidArgumentError(
                f"{folder}: expected one safetensors file or an index of several, but got"
                f" {[file.name for file in files]}"
            )
    tensors: dict[str, Tensor] = {}
    for file in files:
        try:
            tensors |= load_file(file)
        except SafetensorError as error:
            raise InvalidArgumentError(f"{file}: {error}") from None
    return tensors


def _owner(key: str) -> str:
    return key.rpartition(".")[0]


def _renamed(tensors: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """By the model's own names. It or the checkpoint may have a head that the other lacks."""
    base = getattr(model, "base_model_prefix", "")
    prefix, has_head = f"{base}.", hasattr(model, base)
    was_saved_with_head = any(key.startswith(prefix) for key in tensors)
    if was_saved_with_head and not has_head:
        return {key.removeprefix(prefix): x for key, x in tensors.items() if key.startswith(prefix)}
    if has_head and not was_saved_with_head:
        return {prefix + key: x for key, x in tensors.items()}
    renamed = {}
    for key, tensor in tensors.items():
        first, dot, rest = key.partition(".")
        renamed[key if hasattr(model, first) else _SAVED_AS.get(first, first) + dot + rest] = tensor
    return renamed


def _scaled_activations(
    model: nn.Module,
    layers: Mapping[str, QuantizedLinear],
    tensors: Mapping[str, Tensor],
    folder: Path,
) -> dict[str, nn.Module]:
    """Any other tensor that the model has no place for would have changed its results too."""
    known = model.state_dict().keys() | dict(model.named_buffers()).keys()
    modules, device = dict(model.named_modules()), next(iter(layers.values())).codes.device
    scaled = {}
    for key, tensor in tensors.items():
        owner = _owner(key)
        if key in known or owner in layers or key.endswith(_HARMLESS):
            continue
        if key != f"{owner}.scales" or owner not in modules or modules[owner].state_dict():
            raise InvalidArgumentError(f"{folder}: the model has no place for the tensor {key}")
        scaled[owner] = _ScaledActivation(modules[owner], tensor.to(device, copy=True))
    return scaled


def _layer(
    name: str, weight: Tensor, bias: Tensor | None, tensors: Mapping[str, Tensor], config: Any
) -> QuantizedLinear:
    stored = formats.from_checkpoint(tensors, name, config)
    per_word = stored.codes.element_size() * 8 // BITS[stored.format]
    shape = [*stored.codes.shape[:-1], stored.size or stored.codes.shape[-1] * per_word]
    if shape != list(weight.shape):
        raise InvalidArgumentError(
            f"{name}: expected a weight of {list(weight.shape)}, but the checkpoint's is {shape}"
        )
    # GPTQ's tools save a bias of zeros for a layer that has none.
    given = tensors.get(f"{name}.bias")
    if bias is not None and given is None:
        raise InvalidArgumentError(f"the checkpoint has no tensor {name}.bias")
    has_bias = given is not None and (bias is not None or given.any())
    # The tensors map their file, which the user may overwrite.
    device = "cpu" if weight.is_meta else weight.device
    operands = {key: x.to(device, copy=True) for key, x in stored.operands.items()}
    own_bias = tensors[f"{name}.bias"].to(device, weight.dtype, copy=True) if has_bias else None
    return QuantizedLinear(replace(stored, **operands), weight.shape[1], own_bias)


def _other_weights(
    model: nn.Module, layers: Mapping[str, Any], tensors: Mapping[str, Tensor], folder: Path
) -> list[tuple[list[str], Tensor, Tensor]]:
    """For each tensor outside those layers: its names, several if it is tied; it; and its value."""
    state = model.state_dict(keep_vars=True)
    if lost := [name for name, x in model.named_buffers() if x.is_meta and name not in state]:
        raise InvalidArgumentError(
            f"{lost[0]} is on the meta device, and no checkpoint holds it; make the model under"
            " accelerate.init_empty_weights(), which keeps such buffers"
        )
    tied = defaultdict(list)
    for name, old in state.items():
        if _owner(name) not in layers:
            tied[old].append(name)
    found = []
    for old, names in tied.items():
        for name in names:
            if name in tensors and tensors[name].shape != old.shape:
                raise InvalidArgumentError(
                    f"{folder}: expected a tensor {name} of {list(old.shape)}, but it has one of"
                    f" {list(tensors[name].shape)}"
                )
        if (value := next((tensors[name] for name in names if name in tensors), None)) is None:
            raise InvalidArgumentError(
                f"{folder}: expected a tensor {names[0]} of {list(old.shape)}, but it has none"
            )
        # As in transformers, the checkpoint unties what it holds different values for.
        own = [name for name in names if tensors.get(name, value) is not value]
        own = [name for name in own if not tensors[name].equal(value)]
        found.append(([name for name in names if name not in own], old, value))
        found += [([name], old, tensors[name]) for name in own]
    return found


def _assign(model: nn.Module, names: list[str], old: Tensor, value: Tensor) -> None:
    value = value.to("cpu" if old.is_meta else old.device, old.dtype, copy=True)
    new = nn.Parameter(value, old.requires_grad) if isinstance(old, nn.Parameter) else value
    for name in names:
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, new)
