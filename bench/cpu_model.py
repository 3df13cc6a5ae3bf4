#!/usr/bin/env python3
"""Times a small Llama on one thread of the CPU, with byoblas and with Inductor alone.

Few rows get a graph of their own. Many run in a graph with dynamic shapes that was compiled for
few, since the back end would otherwise leave them to Inductor. In bf16 it does so anyway.
"""

import os
import statistics
import timeit
from functools import partial
from typing import Any

import byoblas.torch
import torch
import transformers
from markup import table

FEW, MANY = (1, 8, 16), (128, 512)
ROUNDS = 15
TOLERANCES = {"float32": 1e-4, "float16": 0.01, "bfloat16": 0.05}

# Three layers of SmolLM2-135M's width.
CONFIG = transformers.LlamaConfig(
    vocab_size=8192,
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=3,
    num_attention_heads=9,
    num_key_value_heads=3,
    use_cache=False,
)


def _speed_up(model: Any, rows: int, tolerance: float) -> str:
    torch.compiler.reset()
    tokens = torch.randint(CONFIG.vocab_size, (1, rows))
    expected = model(tokens)[0].float()
    calls = []
    for backend in (byoblas.torch.backend, "inductor"):
        compiled = torch.compile(model, backend=backend, dynamic=rows in MANY)
        if rows in MANY:
            compiled(tokens[:, :4].clone())
        if not (compiled(tokens)[0] - expected).norm() < tolerance * expected.norm():
            raise ValueError(f"{model.dtype}, {rows} rows: wrong values")
        calls.append(partial(compiled, tokens))
    rounds = [[timeit.timeit(call, number=3) for call in calls] for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    return f"{theirs / ours:.2f}×"


def _row(dtype: str) -> list[str]:
    model = transformers.LlamaForCausalLM(CONFIG).eval().to(getattr(torch, dtype))
    return [dtype, *(_speed_up(model, rows, TOLERANCES[dtype]) for rows in (*FEW, *MANY))]


def main() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Ours reads it when the library loads.
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    print(f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}\n")
    print(table(["Rows", *map(str, FEW), *(f"{n}, dynamic" for n in MANY)], map(_row, TOLERANCES)))


if __name__ == "__main__":
    main()
