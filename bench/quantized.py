#!/usr/bin/env python3
"""Measures products with quantised weights on a card, and prints the table of docs/quantized.md."""

import argparse
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import byoblas
import torch
from markup import table
from quantized_peers import DTYPE, Enqueue, Form, Weights, bf16, humming, ours, stack, tinygemm

# Of Llama 8B and 1B, as n×k.
SHAPES = [
    (4096, 4096),
    (6144, 4096),
    (14336, 4096),
    (4096, 14336),
    (2048, 2048),
    (8192, 2048),
    (2048, 8192),
]
ROUNDS = 7
G128, G32 = Form("uint4", 128), Form("uint4", 32)


@dataclass(frozen=True)
class Row:
    form: Form
    m: int
    target: float
    against_bf16: bool = False
    foreign: bool = False  # A kernel of PyTorch's comes before each call, and nothing is marked.


ROWS = [
    *(Row(form, m, 1.5 if m < 16 else 1.3) for form in (G128, G32) for m in (1, 4, 16)),
    *(Row(G128, m, 1.2, foreign=True) for m in (1, 4, 16)),
    *(Row(G128, m, 1.0) for m in (32, 64, 128)),
    *(Row(G128, m, 0.9, against_bf16=True) for m in (512, 1024, 2048, 4096)),
    *(
        Row(form, m, 1.65, against_bf16=True)
        for form in (Form("int8", -1), Form("e4m3", 128))
        for m in (1, 4, 16)
    ),
]


def _check(name: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
    error = (actual.float() - expected).abs().max() / expected.abs().max()
    if not error < 0.02:
        raise ValueError(f"{name}: an error of {error:.3f} of the largest output")


def _race(contestants: dict[str, Callable[[], object]], calls: int) -> dict[str, float]:
    """The median µs for one of the calls that each makes, in CUDA graphs that take turns."""
    graphs = {name: torch.cuda.CUDAGraph() for name in contestants}
    for name, graph in graphs.items():
        with torch.cuda.graph(graph):
            contestants[name]()
    samples: dict[str, list[float]] = {name: [] for name in graphs}
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(ROUNDS):
        for name, graph in graphs.items():
            graph.replay()  # It outlasts the host's cost of the next.
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            samples[name].append(1000 * start.elapsed_time(end) / calls)
    return {name: statistics.median(times) for name, times in samples.items()}


@cache
def _weights(form: Form, shape: tuple[int, int]) -> Weights:
    return Weights(form, *shape)


def _measure(row: Row, shape: tuple[int, int]) -> dict[str, float]:
    weights = _weights(row.form, shape)
    x = torch.randn(row.m, shape[1], dtype=DTYPE, device="cuda")
    contestants = {"byoblas": ours(weights, x, stable=not row.foreign)}
    if row.against_bf16:
        contestants["bf16"] = bf16(weights, x)
    else:
        contestants["Humming"] = humming(weights, x)
        if row.m <= 16:  # Its time grows with m.
            contestants["tinygemm"] = tinygemm(weights, x)
    expected = x.float() @ weights.values.T
    for name, enqueue in contestants.items():
        _check(f"{name}, {row}, {shape}", enqueue(0), expected)

    # With many rows, the weights' loads are a small part of the time, and need not be cold.
    calls = weights.copies if row.m < 512 else 4

    def repeated(enqueue: Enqueue) -> Callable[[], object]:
        return lambda: [(row.foreign and x.neg_(), enqueue(i)) for i in range(calls)]

    return _race({name: repeated(enqueue) for name, enqueue in contestants.items()}, calls)


def _compile_humming(rows: list[Row]) -> None:
    """It compiles a kernel for each problem, which takes minutes one after another."""
    problems = {
        (row.form, shape, row.m) for row in rows if not row.against_bf16 for shape in SHAPES
    }
    calls = [
        humming(_weights(form, shape), torch.zeros(m, shape[1], dtype=DTYPE, device="cuda"))
        for form, shape, m in problems
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda enqueue: enqueue(0), calls))


def _verdict(ratio: float, target: float) -> list[str]:
    return [f"{ratio:.2f}×", f"{target}×" + ("" if ratio >= target else ", missed")]


def _lines(rows: list[Row]) -> Iterator[list[str]]:
    for row in rows:
        times = [_measure(row, shape) for shape in SHAPES]
        own = [each.pop("byoblas") for each in times]
        peer = [min(each.values()) for each in times]
        worst = min(theirs / mine for theirs, mine in zip(peer, own, strict=True))
        yield [
            str(row.form) + (", behind a foreign kernel" if row.foreign else ""),
            str(row.m),
            f"{sum(own):.1f}",
            ", ".join(f"{name} {sum(each[name] for each in times):.1f}" for name in times[0]),
            f"{worst:.2f}×",
            *_verdict(sum(peer) / sum(own), row.target),
        ]


def _stack_line() -> tuple[list[str], str]:
    """Its line of the table, and what it says of memory."""
    contestants, expected, stored_bytes = stack(G128)
    torch.cuda.empty_cache()  # Or temporaries could come from it unseen.
    free = torch.cuda.mem_get_info()[0]
    _check("the quantised stack", contestants["byoblas"](), expected)
    taken = free - torch.cuda.mem_get_info()[0]
    _check("the bf16 stack", contestants["bf16"](), expected)
    calls = 10

    def repeated(run: Callable[[], object]) -> Callable[[], object]:
        return lambda: [run() for _ in range(calls)]

    times = _race({name: repeated(run) for name, run in contestants.items()}, calls)
    line = [
        f"The Llama 8B stack, {G128}",
        "1",
        f"{times['byoblas']:.1f}",
        f"bf16 {times['bf16']:.1f}",
        "",
        *_verdict(times["bf16"] / times["byoblas"], 2.8),
    ]
    return (
        line,
        f"Beside its {stored_bytes / 1e6:.0f} MB of weights, the stack's first call took"
        f" {taken / 1e6:.1f} MB of the card.",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true", help="only the rows against bf16")
    rows = [row for row in ROWS if row.against_bf16] if parser.parse_args().no_peers else ROWS
    torch.manual_seed(0)
    versions = f"byoblas {byoblas.version()}, PyTorch {torch.__version__}"
    print(f"{torch.cuda.get_device_name()}, {versions}\n")
    stack_line, memory = _stack_line()
    _compile_humming(rows)
    heading = ["Weights", "m", "byoblas, µs", "Peers, µs", "Worst shape", "Speed-up", "Target"]
    print(table(heading, [*_lines(rows), stack_line]), memory, sep="\n\n")


if __name__ == "__main__":
    main()
