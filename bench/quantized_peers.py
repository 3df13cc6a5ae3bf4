"""The contestants of quantized.py, all on the same codes and scales."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import byoblas
import torch
from byoblas.formats import QuantizedWeight, quantize

DTYPE = torch.bfloat16
COLD_BYTES = 256 << 20  # Reading so much leaves nothing in L2 of what was there.

# Calls are numbered, and the number chooses a copy of the weights.
Enqueue = Callable[[int], torch.Tensor]


@dataclass(frozen=True)
class Form:
    format: str
    group: int

    def __str__(self) -> str:
        return f"{self.format}, " + (
            "per channel" if self.group == -1 else f"groups of {self.group}"
        )


def _random(form: Form, n: int, k: int) -> tuple[QuantizedWeight, torch.Tensor]:
    """A weight, and its values by PyTorch's arithmetic."""
    weight = quantize(
        torch.randn(n, k, dtype=DTYPE, device="cuda") / k**0.5, form.format, form.group
    )
    if form.format == "uint4":
        codes = torch.stack([weight.codes & 15, weight.codes >> 4], -1).reshape(n, k).float() - 8
    else:
        codes = weight.codes.view(
            torch.int8 if form.format == "int8" else torch.float8_e4m3fn
        ).float()
    return weight, (codes.reshape(n, weight.scale.shape[1], -1) * weight.scale[..., None]).reshape(
        n, k
    )


class Weights:
    """One weight in each contestant's layout, with a cold copy for every call."""

    def __init__(self, form: Form, n: int, k: int) -> None:
        self.form, self.n, self.k = form, n, k
        self.quantized, self.values = _random(form, n, k)
        self.copies = -(-COLD_BYTES // self.quantized.codes.numel())

    def _copied(self, *tensors: torch.Tensor) -> list[list[torch.Tensor]]:
        return [[tensor.clone() for tensor in tensors] for _ in range(self.copies)]

    @cached_property
    def stored(self) -> list[list[torch.Tensor]]:
        return self._copied(*self.quantized.operands.values())

    @cached_property
    def dense(self) -> list[list[torch.Tensor]]:
        return self._copied(self.values.to(DTYPE))

    @cached_property
    def tiled(self) -> list[list[torch.Tensor]]:
        codes, scale = self.quantized.codes, self.quantized.scale.T
        high_first = codes << 4 | codes >> 4
        return self._copied(
            torch._convert_weight_to_int4pack(high_first, 8),
            torch.stack([scale, torch.zeros_like(scale)], -1),
        )

    @cached_property
    def layers(self) -> list[Any]:
        from humming.layer import HummingLayer

        config = {"dtype": "uint4", "group_size": self.form.group}
        layer = HummingLayer(self.n, self.k, config, torch_dtype=DTYPE).cuda()
        layer.load_from_tensors(
            {"weight": self.quantized.codes.view(torch.int32), "weight_scale": self.quantized.scale}
        )
        layer.transform()
        return [copy.deepcopy(layer) for _ in range(self.copies)]


def ours(weights: Weights, x: torch.Tensor, stable: bool) -> Enqueue:
    b = byoblas.Builder()
    graph = b.build(
        weights.quantized.linear(b, b.input("x", DTYPE, x.shape), "w", DTYPE, inputs=True)
    )
    for name in weights.quantized.operands if stable else ():
        graph.mark_stable(f"w.{name}")
    out, stored = x.new_empty(len(x), weights.n), weights.stored
    return lambda call: graph(x, *stored[call], out=out)


def bf16(weights: Weights, x: torch.Tensor) -> Enqueue:
    b = byoblas.Builder()
    a = b.input("x", DTYPE, x.shape)
    graph = b.build(
        b.matmul(a, b.input("w", DTYPE, weights.values.shape, stable=True), transpose_b=True)
    )
    out, dense = x.new_empty(len(x), weights.n), weights.dense
    return lambda call: graph(x, *dense[call], out=out)


def tinygemm(weights: Weights, x: torch.Tensor) -> Enqueue:
    tiled = weights.tiled
    return lambda call: torch._weight_int4pack_mm(
        x, tiled[call][0], weights.form.group, tiled[call][1]
    )


def humming(weights: Weights, x: torch.Tensor) -> Enqueue:
    from humming.tune import get_heuristics_config

    layers, out = weights.layers, x.new_empty(len(x), weights.n)
    tuning = get_heuristics_config(layers[0].humming_config, len(x)) | {"use_pdl": True}
    return lambda call: layers[call](x, out, tuning_config=tuning)


def stack(form: Form) -> tuple[dict[str, Callable[[], torch.Tensor]], torch.Tensor, int]:
    """The four feed-forward blocks of //bench's Llama 8B at m = 1, quantised and in bf16; the
    output that both must give; and the bytes of the quantised weights.
    """
    width, hidden = 4096, 14336
    x = torch.randn(1, width, dtype=DTYPE, device="cuda")
    norm = torch.rand(width, dtype=DTYPE, device="cuda") + 0.5
    blocks = [(_random(form, 2 * hidden, width), _random(form, width, hidden)) for _ in range(4)]

    def contestant(is_quantized: bool) -> Callable[[], torch.Tensor]:
        b, arguments = byoblas.Builder(), [x, norm]
        y, norm_weight = b.input("x", DTYPE, x.shape), b.input("norm", DTYPE, norm.shape)

        def linear(
            h: byoblas.Value, weight: QuantizedWeight, values: torch.Tensor
        ) -> byoblas.Value:
            name = f"w{len(arguments)}"
            if is_quantized:
                arguments.extend(weight.operands.values())
                return weight.linear(b, h, name, DTYPE, inputs=True)
            arguments.append(values.to(DTYPE))
            return b.matmul(h, b.input(name, DTYPE, values.shape), transpose_b=True)

        for up, down in blocks:
            gate, rest = b.split_evenly(linear(b.rms_norm(y, norm_weight), *up), 2)
            y = b.add(y, linear(b.multiply(b.silu(gate), rest), *down))
        graph, out = b.build(y), torch.empty_like(x)
        return lambda: graph(*arguments, out=out)

    expected = x.float()
    for (_, up), (_, down) in blocks:
        gate, rest = (torch.rms_norm(expected, [width], norm.float(), 1e-5) @ up.T).chunk(2, -1)
        expected = expected + (torch.nn.functional.silu(gate) * rest) @ down.T
    stored = sum(
        array.nbytes
        for block in blocks
        for weight, _ in block
        for array in weight.operands.values()
    )
    return {"byoblas": contestant(True), "bf16": contestant(False)}, expected, stored
