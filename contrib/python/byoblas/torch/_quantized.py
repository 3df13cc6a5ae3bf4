"""Linear layers whose weights are quantised."""

from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from byoblas import formats
from byoblas._errors import InvalidArgumentError
from byoblas.compiler import is_left_out, patterns_of

from . import _operators

_PLAIN_LAYERS = ("Linear", "Conv1D", "FalconLinear")


class QuantizedLinear(nn.Module):  # type: ignore[misc, unused-ignore]
    """`x @ weight.T + bias`, for inference. The weight's arrays are its buffers."""

    def __init__(
        self, weight: formats.QuantizedWeight, in_features: int, bias: Tensor | None = None
    ) -> None:
        super().__init__()
        if weight.codes.ndim != 2:
            raise InvalidArgumentError(f"expected one matrix, but got {list(weight.codes.shape)}")
        self.in_features, self.out_features = in_features, weight.codes.shape[0]
        self.format, self.block = weight.format, tuple(weight.block)
        # As text, these stay constants under `dynamic=True`.
        self._numbers = repr(float(weight.zero_point)), repr(float(weight.factor))
        # `to(dtype)` would convert codes that are floats.
        is_float = weight.codes.is_floating_point()
        self.register_buffer("codes", weight.codes.view(torch.uint8) if is_float else weight.codes)
        # Some models ask whether a layer's weight is a tensor, before they cast to its type.
        self.register_parameter("weight", None)
        self.register_buffer("scale", weight.scale)
        self.register_buffer("zero", weight.zero)
        self.bias = None if bias is None else nn.Parameter(bias.detach(), requires_grad=False)

    def forward(self, x: Tensor) -> Any:
        if not x.is_meta and torch.is_autocast_enabled(x.device.type) and x.dtype != torch.float64:
            x = x.to(torch.get_autocast_dtype(x.device.type))
        zero_point, factor = map(float, self._numbers)
        form = self.format, self.block, zero_point, self.in_features, factor
        return _operators.quantized_linear(x, self.codes, self.scale, self.zero, self.bias, *form)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {self.format}, block={self.block}"


def linear_layers(model: nn.Module) -> Iterator[tuple[str, Tensor, Tensor | None]]:
    """The name, the weight as [n, k] and the bias of each."""
    for name, module in model.named_modules(remove_duplicate=False):
        if name and isinstance(module, nn.Linear):
            yield name, module.weight, module.bias
        elif name and type(module).__name__ == "Conv1D":  # GPT-2's, in transformers.
            yield name, module.weight.T, module.bias


def quantize(
    model: nn.Module,
    format: str = "uint4",
    group_size: int = 128,
    *,
    symmetric: bool = True,
    leave_out: Collection[str] = (),
) -> nn.Module:
    """Rounds the weight of each linear layer to its nearest codes, in place. Returns the model.

    The arguments are those of `byoblas.formats.quantize`. `leave_out` names modules, with the
    shell's wildcards, whose layers keep their floats. If it raises, the model is unchanged.
    """
    patterns = patterns_of(leave_out)
    made: dict[nn.Module, QuantizedLinear] = {}  # A layer that has two names stays one layer.
    layers = {}
    for name, weight, bias in linear_layers(model):
        old = model.get_submodule(name)
        # A subclass may do more than multiply.
        if is_left_out([name], patterns) or type(old).__name__ not in _PLAIN_LAYERS:
            continue
        if old not in made:
            try:
                rounded = formats.quantize(weight, format, group_size, symmetric=symmetric)
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"{name}: {error}") from None
            made[old] = QuantizedLinear(rounded, weight.shape[1], bias)
        layers[name] = made[old]
    if not layers:
        raise InvalidArgumentError("expected a model with a torch.nn.Linear inside it to quantise")
    for name, layer in layers.items():
        model.set_submodule(name, layer)
    return model
