#!/usr/bin/env python3
"""Measures a layer of a few rows on one thread of the CPU, beside PyTorch, and prints a table."""

import os
import statistics
import timeit
from collections.abc import Callable
from functools import partial

import byoblas
import torch
from markup import table

N, K = 3072, 768
ROUNDS = 41


def _contestants(name: str, m: int) -> tuple[list[Callable[[], torch.Tensor]], torch.Tensor]:
    """Ours and PyTorch's, and the true result. A quantised weight meets PyTorch's in bf16."""
    dtype = getattr(torch, name) if "float" in name else torch.bfloat16
    x, w = torch.randn(m, K).to(dtype), (torch.randn(N, K) / K**0.5).to(dtype)
    b = byoblas.Builder()
    a = b.input("x", dtype, [m, K])
    if "float" in name:
        graph = b.build(b.matmul(a, b.input("w", dtype, [N, K]), transpose_b=True))
        operands = [w]
    else:
        weight = byoblas.formats.quantize(w, name)
        graph = b.build(weight.linear(b, a, "w", dtype, inputs=True))
        operands = list(weight.operands.values())
        w = _values_of(weight)
    calls = [partial(graph, x, *operands), partial(torch.nn.functional.linear, x, w)]
    return list(calls), x.double() @ w.double().T


def _values_of(weight: byoblas.formats.QuantizedWeight) -> torch.Tensor:
    """Those of a weight of uint4 or uint8."""
    codes = weight.codes
    if weight.format == "uint4":
        codes = torch.stack([codes & 15, codes >> 4], -1)
    groups = codes.reshape(*weight.scale.shape, -1).float() - weight.zero_point
    return (groups * weight.scale[..., None]).reshape(N, K).to(weight.scale.dtype)


def _speed_up(name: str, m: int) -> str:
    calls, expected = _contestants(name, m)
    for call in calls:
        if not (call() - expected).abs().max() < 0.01 * expected.abs().max():
            raise ValueError(f"{name}, m = {m}: wrong values")
    rounds = [[timeit.timeit(call, number=5) / 5 for call in calls] for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    return f"{theirs / ours:.2f}× ({1e6 * ours:.0f} µs)"


def main() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Ours reads it when the library loads.
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}\n")
    rows = (1, 4, 16)
    names = ("float32", "float16", "bfloat16", "uint8", "uint4")
    print(
        table(
            ["Weights", *(f"m = {m}" for m in rows)],
            ([name, *(_speed_up(name, m) for m in rows)] for name in names),
        )
    )


if __name__ == "__main__":
    main()
