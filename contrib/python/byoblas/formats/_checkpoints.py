"""Finds a layer's tensors in a checkpoint, and reads them as its configuration says."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from byoblas._errors import Error, InvalidArgumentError, UnsupportedError
from byoblas._frameworks import Array, dtype_name
from byoblas.formats._arrays import cast, dense, require, unpack, viewed
from byoblas.formats._layouts import (
    count_groups,
    from_awq,
    from_gptq,
    from_mxfp4,
    refuse_act_order,
    unsigned_format,
)
from byoblas.formats._weight import QuantizedWeight, with_integer_zeros

Config = Mapping[str, Any]

# The formats of codes that are stored one to an element.
_FORMATS = {"int8": "int8", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}


@dataclass(frozen=True)
class _Layer:
    tensors: Mapping[str, Array]
    name: str

    def get(self, key: str) -> Array | None:
        return self.tensors.get(f"{self.name}.{key}")

    def __getitem__(self, key: str) -> Array:
        return self.require(f".{key}")

    def require(self, suffix: str) -> Array:
        if (tensor := self.tensors.get(self.name + suffix)) is None:
            raise InvalidArgumentError(
                f"the checkpoint has no tensor {self.name}{suffix}; the layer may not be quantised"
            )
        return tensor


def _field(config: Config, key: str) -> Any:
    if config.get(key) is None:
        raise InvalidArgumentError(f"the quantization_config has no {key!r}")
    return config[key]


def _require_one_of(choices: Collection[str], what: str, given: str) -> None:
    if given not in choices:
        raise UnsupportedError(
            f"the {what} {given!r} is not supported; expected {' or '.join(choices)}"
        )


def _choose(choices: Mapping[str, Any], what: str, given: str) -> Any:
    _require_one_of(choices, what, given)
    return choices[given]


def _gptq(layer: _Layer, config: Config) -> QuantizedWeight:
    # A later pattern never overrides an earlier one.
    for pattern, own in (config.get("dynamic") or {}).items():
        if not pattern.startswith("-:") and re.match(pattern.removeprefix("+:"), layer.name):
            config = {**config, **own}
            break
    stored = config.get("checkpoint_format") or config.get("format") or "gptq"
    if config.get("is_marlin_format"):
        stored = "marlin"
    version = _choose({"gptq": 1, "gptq_v2": 2}, "checkpoint_format", stored)
    return from_gptq(
        layer["qweight"],
        layer["qzeros"],
        layer["scales"],
        layer.get("g_idx"),
        bits=_field(config, "bits"),
        group_size=_field(config, "group_size"),
        version=version,
    )


def _awq(layer: _Layer, config: Config) -> QuantizedWeight:
    _require_one_of(
        ["gemm"],
        "AWQ layout",
        (config.get("version") or config.get("format") or "gemm").lower(),
    )
    _require_one_of(["4"], "AWQ width", str(config.get("bits", 4)))
    return from_awq(
        layer["qweight"], layer["qzeros"], layer["scales"], group_size=_field(config, "group_size")
    )


def _unpacked(weight: Array, scale: Array, block: tuple[int, int]) -> QuantizedWeight:
    code_format = _choose(_FORMATS, "type of weight", dtype_name(weight.dtype))
    if scale.ndim >= 2:
        sizes = zip(weight.shape[-2:], block, strict=True)
        blocks = [count_groups(size, step) for size, step in sizes]
        require("the scale", scale, (*scale.shape[:-2], *blocks))
    return QuantizedWeight(dense(weight), _as_floats(scale), None, code_format, block)


def _as_floats(scale: Array) -> Array:
    """Checkpoints store e8m0 as its bytes."""
    return viewed(scale, "float8_e8m0fnu") if dtype_name(scale.dtype) == "uint8" else dense(scale)


def _fp8(layer: _Layer, config: Config) -> QuantizedWeight:
    # In spite of its name, weight_scale_inv multiplies the codes.
    scale = layer.get("weight_scale_inv")
    scale = layer["weight_scale"] if scale is None else scale
    is_per_channel = scale.ndim >= 2 and scale.shape[-2] > 1
    rows, columns = config.get("weight_block_size") or (1 if is_per_channel else -1, -1)
    return _unpacked(layer["weight"], scale, (rows, columns))


def _mxfp4(layer: _Layer, _config: Config) -> QuantizedWeight:
    """Its tensors are NAME_blocks and NAME_scales."""
    return from_mxfp4(layer.require("_blocks"), layer.require("_scales"))


def _scheme_of(name: str, config: Config) -> Config:
    """The `weights` of the group that targets the layer: by its name, a pattern or its class."""
    groups = _field(config, "config_groups").values()
    targeted = {target: group for group in groups for target in _field(group, "targets")}
    # Where several match, compressed-tensors prefers them in this order.
    patterns = sorted(t for t in targeted if t.startswith("re:") and re.match(t[3:], name))
    for target in (name, *patterns, "Linear"):
        if target in targeted:
            return dict(_field(targeted[target], "weights"))
    raise InvalidArgumentError("none of the config_groups targets this layer")


def _block_of(scheme: Config) -> tuple[int, int]:
    strategy = _field(scheme, "strategy")
    _require_one_of(["tensor", "channel", "group", "tensor_group", "block"], "strategy", strategy)
    if strategy == "block":
        rows, columns = _field(scheme, "block_structure")
        return rows, columns
    group_size = _field(scheme, "group_size") if strategy.endswith("group") else -1
    return -1 if strategy == "tensor" else 1, group_size


def _packed_integers(layer: _Layer, bits: int, block: tuple[int, int]) -> QuantizedWeight:
    """Codes and zeros are stored plus half their range."""
    code_format, middle = unsigned_format(bits), 2 ** (bits - 1)
    n, k = layer["weight_shape"].tolist()[-2:]
    codes, scale = layer["weight_packed"], dense(layer["weight_scale"])
    require("weight_packed", codes, (*codes.shape[:-2], n, -(-k * bits // 32)), "int32")
    weight = QuantizedWeight(dense(codes), scale, None, code_format, block, middle, k)
    if (zeros := layer.get("weight_zero_point")) is None:
        return weight
    if dtype_name(zeros.dtype) == "int32":
        zeros = unpack(zeros.swapaxes(-1, -2), bits).swapaxes(-1, -2)[..., :n, :]
    else:
        zeros = cast(cast(zeros, "int32") + middle, "uint8")
    return with_integer_zeros(weight, dense(zeros))


def _compressed_tensors(layer: _Layer, config: Config) -> QuantizedWeight:
    if (config.get("transform_config") or {}).get("config_groups"):
        raise UnsupportedError("weights that were rotated by a transform_config are not supported")
    _require_one_of(
        ["dense"],
        "sparse format",
        (config.get("sparsity_config") or {}).get("format", "dense"),
    )
    scheme = _scheme_of(layer.name, config)
    block, bits = _block_of(scheme), _field(scheme, "num_bits")
    refuse_act_order(layer.get("weight_g_idx"), block[1])
    if (packed := layer.get("weight_packed")) is None:
        weight = _unpacked(layer["weight"], layer["weight_scale"], block)
        zeros = layer.get("weight_zero_point")
        return (
            weight
            if zeros is None or weight.format != "int8"
            else with_integer_zeros(weight, dense(zeros))
        )
    if _choose({"int": True, "float": False}, "type", scheme.get("type", "int")):
        return _packed_integers(layer, bits, block)
    code_format = _choose({"4": "e2m1"}, "width of packed floats", str(bits))
    weight = QuantizedWeight(
        dense(packed), _as_floats(layer["weight_scale"]), None, code_format, block
    )
    divisor = layer.get("weight_global_scale")
    return weight if divisor is None else replace(weight, factor=1 / divisor.item())


_METHODS: dict[str, Callable[[_Layer, Config], QuantizedWeight]] = {
    "gptq": _gptq,
    "awq": _awq,
    "compressed-tensors": _compressed_tensors,
    "fp8": _fp8,
    "mxfp4": _mxfp4,
}


def from_checkpoint(tensors: Mapping[str, Array], name: str, config: Config) -> QuantizedWeight:
    """The weight of one linear layer of a Hugging Face checkpoint.

    Args:
        tensors: The checkpoint's, by name, as `safetensors.torch.load_file` gives them.
        name: The layer's, such as "model.layers.0.mlp.up_proj".
        config: The `quantization_config` of its config.json.
    """
    try:
        read = _choose(_METHODS, "quant_method", _field(config, "quant_method"))
        weight: QuantizedWeight = read(_Layer(tensors, name), config)
    except Error as error:
        raise type(error)(f"{name}: {error}") from None
    return weight
