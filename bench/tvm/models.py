"""A Llama-style decoder and a BERT-style encoder, in TVM's `relax.frontend.nn`."""

# mypy: allow-subclassing-any
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.relax.frontend import nn
from tvm.relax.frontend.nn import op, spec


@dataclass(frozen=True)
class Sizes:
    dtype: str
    layers: int
    width: int
    heads: int
    key_heads: int
    hidden: int
    vocabulary: int
    positions: int

    @property
    def head(self) -> int:
        return self.width // self.heads


LLAMA_1B = Sizes("float16", 16, 2048, 32, 8, 8192, 128256, 1024)
BERT_BASE = Sizes("float16", 12, 768, 12, 12, 3072, 30522, 512)
SMALL = Sizes("float32", 2, 32, 4, 2, 48, 50, 16)


# Makes a layer with no bias, from its input and output sizes.
Linear = Callable[[int, int], nn.Module]


def _float_linear(k: int, n: int) -> nn.Module:
    return nn.Linear(k, n, bias=False)


def _rotate(x: nn.Tensor, cos: nn.Tensor, sin: nn.Tensor) -> nn.Tensor:
    low, high = op.split(x, 2, axis=-1)
    return x * cos + op.concat([op.negative(high), low], dim=-1) * sin


def _extend(cache: nn.Tensor, new: nn.Tensor, total: tvm.ir.Var) -> nn.Tensor:
    """Gives the new length a name, as TVM's GPU schedules fail on a size such as `past + 1`."""
    named = relax.TensorType([cache.shape[0], total, cache.shape[2]], cache.dtype)
    joined = op.concat([cache, new], dim=1)
    return nn.Tensor(_expr=relax.BlockBuilder.current().match_cast(joined._expr, named))


class _DecoderLayer(nn.Module):
    def __init__(self, sizes: Sizes, total: tvm.ir.Var, linear: Linear) -> None:
        self.sizes = sizes
        self.total = total
        self.attention_norm = nn.RMSNorm(sizes.width, -1, bias=False)
        self.qkv = linear(sizes.width, sizes.width + 2 * sizes.key_heads * sizes.head)
        self.out = linear(sizes.width, sizes.width)
        self.mlp_norm = nn.RMSNorm(sizes.width, -1, bias=False)
        self.gate_up = linear(sizes.width, 2 * sizes.hidden)
        self.down = linear(sizes.hidden, sizes.width)

    def forward(
        self, x: nn.Tensor, turn: list[nn.Tensor], mask: nn.Tensor | None, past: list[nn.Tensor]
    ) -> tuple[nn.Tensor, list[nn.Tensor]]:
        heads, key_heads, head = self.sizes.heads, self.sizes.key_heads, self.sizes.head
        tokens = x.shape[0]
        qkv = op.reshape(self.qkv(self.attention_norm(x)), [tokens, heads + 2 * key_heads, head])
        q, k, v = op.split(op.permute_dims(qkv, [1, 0, 2]), [heads, heads + key_heads], axis=0)
        q, k = _rotate(q, *turn), _rotate(k, *turn)
        if past:
            k, v = _extend(past[0], k, self.total), _extend(past[1], v, self.total)

        # The query heads that share a key head become the rows of one product.
        grouped = [key_heads, heads // key_heads * tokens]
        scores = op.matmul(op.reshape(q * head**-0.5, [*grouped, head]), k.permute_dims(0, 2, 1))
        if mask is not None:
            scores = op.reshape(scores, [heads, tokens, tokens]) + mask
        mixed = op.matmul(op.reshape(op.softmax(scores), [*grouped, k.shape[1]]), v)
        mixed = op.permute_dims(op.reshape(mixed, [heads, tokens, head]), [1, 0, 2])

        x = x + self.out(op.reshape(mixed, [tokens, heads * head]))
        gate, up = op.split(self.gate_up(self.mlp_norm(x)), 2, axis=-1)
        return x + self.down(op.silu(gate) * up), [k, v]


class _Decoder(nn.Module):
    """`prefill` and `decode` return the next token's logits, and every layer's keys and values."""

    def __init__(self, sizes: Sizes, linear: Linear | None) -> None:
        self.sizes = sizes
        self.head = linear and linear(sizes.width, sizes.vocabulary)
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.width)
        total = tvm.ir.Var("total", "int64")
        self.layers = nn.ModuleList(
            [_DecoderLayer(sizes, total, linear or _float_linear) for _ in range(sizes.layers)]
        )
        self.norm = nn.RMSNorm(sizes.width, -1, bias=False)

    def prefill(self, tokens: nn.Tensor, positions: nn.Tensor, last: nn.Tensor) -> Any:
        square = [tokens.shape[0]] * 2
        mask = op.triu(op.full(square, -1e4, self.sizes.dtype), 1)
        x, cache = self._layers(tokens, positions, mask, [])
        return self._logits(op.take(x, last, axis=0)), cache

    def decode(self, tokens: nn.Tensor, positions: nn.Tensor, past: list[nn.Tensor]) -> Any:
        x, cache = self._layers(tokens, positions, None, past)
        return self._logits(x), cache

    def _layers(
        self, tokens: nn.Tensor, positions: nn.Tensor, mask: nn.Tensor | None, past: list[nn.Tensor]
    ) -> tuple[nn.Tensor, list[nn.Tensor]]:
        sizes = self.sizes
        rates = np.tile(5e5 ** -(np.arange(0, sizes.head, 2) / sizes.head), 2)
        angles = np.outer(np.arange(sizes.positions), rates)
        tables = [nn.Tensor.from_const(f(angles).astype(sizes.dtype)) for f in (np.cos, np.sin)]
        turn = [op.take(table, positions, axis=0) for table in tables]
        x, cache = self.embedding(tokens), []
        for i, layer in enumerate(self.layers):
            x, kept = layer(x, turn, mask, past[2 * i : 2 * i + 2])
            cache += kept
        return x, cache

    def _logits(self, x: nn.Tensor) -> nn.Tensor:
        if self.head:
            return self.head(self.norm(x))
        return op.matmul(self.norm(x), op.permute_dims(self.embedding.weight))


class _EncoderLayer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self.query, self.key, self.value, self.out = (
            nn.Linear(sizes.width, sizes.width) for _ in range(4)
        )
        self.attention_norm = nn.LayerNorm(sizes.width)
        self.up = nn.Linear(sizes.width, sizes.hidden)
        self.down = nn.Linear(sizes.hidden, sizes.width)
        self.mlp_norm = nn.LayerNorm(sizes.width)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        by_head = [*x.shape[:2], self.sizes.heads, self.sizes.head]
        q, k, v = (
            op.permute_dims(op.reshape(project(x), by_head), [0, 2, 1, 3])
            for project in (self.query, self.key, self.value)
        )
        scores = op.matmul(q, op.permute_dims(k, [0, 1, 3, 2])) / self.sizes.head**0.5
        mixed = op.permute_dims(op.matmul(op.softmax(scores), v), [0, 2, 1, 3])
        x = self.attention_norm(x + self.out(op.reshape(mixed, x.shape)))
        return self.mlp_norm(x + self.down(op.gelu(self.up(x))))


class _Encoder(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        self.words = nn.Embedding(sizes.vocabulary, sizes.width)
        self.places = nn.Embedding(sizes.positions, sizes.width)
        self.norm = nn.LayerNorm(sizes.width)
        self.layers = nn.ModuleList([_EncoderLayer(sizes) for _ in range(sizes.layers)])

    def encode(self, tokens: nn.Tensor, positions: nn.Tensor) -> nn.Tensor:
        x = self.norm(self.words(tokens) + self.places(positions))
        for layer in self.layers:
            x = layer(x)
        return x


Shapes = dict[str, list[int]]


def _export(
    model: nn.Module, sizes: Sizes, entries: dict[str, dict[str, Any]], packed: bool
) -> tuple[tvm.IRModule, Shapes]:
    model.to(sizes.dtype)
    modes = {"$": {"param_mode": "packed" if packed else "plain", "effect_mode": "none"}}
    mod, parameters = model.export_tvm({name: given | modes for name, given in entries.items()})
    return mod, {name: list(parameter.shape) for name, parameter in parameters}


def _indices(*shape: int | str) -> spec.Tensor:
    return spec.Tensor(shape, "int32")


def decoder(
    sizes: Sizes, packed: bool = True, linear: Linear | None = None
) -> tuple[tvm.IRModule, Shapes]:
    """The functions `prefill` and `decode`, and the shapes of their parameters.

    With `linear`, the head is such a layer too, and not the embedding's table.
    """
    kept = spec.Tensor([sizes.key_heads, "past", sizes.head], sizes.dtype)
    entries = {
        "prefill": {"tokens": _indices("n"), "positions": _indices("n"), "last": _indices(1)},
        "decode": {
            "tokens": _indices(1),
            "positions": _indices(1),
            "past": [kept] * (2 * sizes.layers),
        },
    }
    return _export(_Decoder(sizes, linear), sizes, entries, packed)


def encoder(
    sizes: Sizes, batch: int | str = "batch", length: int | str = "n", packed: bool = True
) -> tuple[tvm.IRModule, Shapes]:
    """The function `encode`, and the shapes of its parameters."""
    entries = {"encode": {"tokens": _indices(batch, length), "positions": _indices(length)}}
    return _export(_Encoder(sizes), sizes, entries, packed)
