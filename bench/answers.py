"""The page of results for users: questions, each with a table of speed-ups."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from statistics import geometric_mean

from markup import page, table
from records import Results
from targets import (
    ADDMM,
    BARE,
    CUBLASLT,
    INSTALLED,
    OFFLOADED,
    OURS,
    PYTORCH,
    STABLE,
    SWEEP_PARTS,
    TVM,
    TVM_GRAPHS,
    VENDOR,
)

TUNED = "byoblas tuned"
CAPTURE = "byoblas capture=1"
ALLOCATING = "linear, allocating"


def _ratios(results: Results, section: str, ours: str, peer: str, case: str = "*") -> list[float]:
    """The peer's time over ours, in both types, for the cases whose names match `case`."""
    cases = [each for each in results.section(section) if fnmatchcase(each.name, case)]
    return [ratio for each in cases if (ratio := each.ratio(peer, ours))]


def _mean(results: Results, section: str, ours: str, peer: str, case: str = "*") -> str:
    ratios = _ratios(results, section, ours, peer, case)
    return f"{geometric_mean(ratios):.2f}×" if ratios else "–"


def _worst(results: Results, section: str, ours: str, peer: str, case: str = "*") -> str:
    ratios = _ratios(results, section, ours, peer, case)
    return f"{min(ratios):.2f}×" if ratios else "–"


def _command(sections: str) -> str:
    return f"```sh\npython3 bench/suite.py results --sections {sections}\n```"


def _introduction(cards: list[Results]) -> Iterable[str]:
    results, *others = cards
    names = ("byoblas", "cuBLASLt", "PyTorch")
    setting = [f"{name} {results.versions[name]}" for name in names if name in results.versions]
    yield "# Results"
    yield f"Measured on one {results.versions.get('card', 'card')}, with {', '.join(setting)}."
    for other in others:
        yield f"Figures that say so are from a run on one {other.versions['card']}."
    yield """
Every figure is a speed-up: the peer's time over ours in the same run, so that below 1× byoblas
loses. It is a geometric mean over its cases in f16 and bf16. Shapes are m×n×k. The
[appendix](results-appendix.md) has the times and the project's targets, and
[benchmarks.md](benchmarks.md) the method and how to set the commands up. Models under
`torch.compile` are in [models.md](models.md#speed).
"""
    if results.failures():
        yield "**Some cases [failed](results-appendix.md#failures), and are left out.**"


def _card(results: Results) -> str:
    return results.versions.get("card", "card").removeprefix("NVIDIA ").split()[0]


def _sweep_cells(results: Results, part: str) -> list[str]:
    of_part = Results({}, [c for c in results.section("sweep") if c.name and SWEEP_PARTS[part](c)])
    ratios = _ratios(of_part, "sweep", OURS, CUBLASLT)
    return [
        _mean(of_part, "sweep", OURS, CUBLASLT),
        _worst(of_part, "sweep", OURS, CUBLASLT),
        f"{sum(ratio < 0.97 for ratio in ratios)} of {len(ratios)}",
        _mean(of_part, "sweep", VENDOR, CUBLASLT),
    ]


def _matmuls_in_a_model(cards: list[Results]) -> Iterable[str]:
    yield """
## Is a matmul faster than cuBLASLt's?

Mostly, up to 512 rows. [The sweep](benchmarks.md#the-sweep) times transformers' GEMMs as a model
meets them: each behind a *foreign* kernel, one of the framework's, with cold weights that are not
marked stable. These are GPU times. The control sends every matmul to cuBLASLt.
"""
    yield table(
        ["Problems", "Card", "Speed-up", "The worst", "Under 0.97×", "Control"],
        ([part, _card(card), *_sweep_cells(card, part)] for part in SWEEP_PARTS for card in cards),
    )
    yield _command("sweep")


def _gated_blocks(cards: list[Results]) -> Iterable[str]:
    lengths = (17, 32, 64, 128, 256)
    yield """
## What do a block's norm, gate and residual cost?

Up to 128 rows, less than our matmuls save. These are wall times of whole gated blocks, with default
options, against only their matmuls, by cuBLASLt in a CUDA graph. Each figure covers six widths,
from 512 to 4,096.
"""
    yield table(
        ["Card", *(f"m = {m}" for m in lengths), "All", "The worst"],
        (
            [
                _card(card),
                *(_mean(card, "gated", OURS, BARE, f"*m={m}") for m in (*lengths, "*")),
                _worst(card, "gated", OURS, BARE),
            ]
            for card in cards
        ),
    )
    yield _command("gated")


def _small_matmuls(results: Results) -> Iterable[str]:
    weights = dict.fromkeys(c.name.partition("×")[2] for c in results.section("small") if c.name)
    rows = [
        *((weight, "small", f"*×{weight}") for weight in weights),
        ("**All of those**", "small", "*"),
        ("Ten other shapes, some odd, with m ≤ 24", "further", "*"),
        ("Four weights stored [k,n]", "kn", "*"),
    ]
    yield """
### Back to back

The gain is larger when one kernel of ours follows another, as inside a call of several matmuls,
because programmatic dependent launch (PDL) then hides each kernel's start. These are GPU times at
m ≤ 16, for the weights of GPT-2 and Llama 8B.
"""
    yield table(
        ["Weight, n×k", "By default", "[Marked stable](graph-format.md#stable-weights)"],
        (
            [name, *(_mean(results, section, ours, CUBLASLT, case) for ours in (OURS, STABLE))]
            for name, section, case in rows
        ),
    )
    yield _command("small further kn")


def _call_overhead(results: Results) -> Iterable[str]:
    bare, addmm = "A bare `cublasLtMatmul`", "`torch._addmm_activation`"
    rows = [
        ("C, on new pointers each time", bare, "fresh", OURS, CUBLASLT),
        ("C, on repeated pointers", bare, "repeated", OURS, CUBLASLT),
        ("The same with the `capture` option", bare, "repeated", CAPTURE, CUBLASLT),
        ("The same", "[TVM's procedure](benchmarks.md#peers)", "repeated", CAPTURE, TVM),
        ("Python's `linear`, with `out=`", addmm, "python", "linear, out=", ADDMM),
        ("The same, allocating its result", f"{addmm} with `out=`", "python", ALLOCATING, ADDMM),
    ]
    yield """
## What does a call cost the host?

A small layer with bias and ReLU costs about one kernel launch, which is less than a call of
cuBLASLt. These are CPU times, until the call returns.
"""
    yield table(
        ["Call", "Against", "Speed-up"],
        ([call, against, _mean(results, *contest)] for call, against, *contest in rows),
    )
    yield _command("fresh repeated python")


def _stacks(results: Results) -> Iterable[str]:
    columns = [(1, STABLE), (16, STABLE), (512, STABLE), (512, "byoblas*")]
    yield """
## Is a stack of feed-forward blocks faster than in PyTorch?

Yes, except for wide blocks at large batch. These are wall times of one graph with stable weights
and no attention, against the fastest of eager PyTorch, a CUDA graph and `torch.compile`.
"""
    yield table(
        ["Stack", "m = 1", "m = 16", "m = 512", "m = 512, best options"],
        (
            [model, *(_mean(results, "stacks", c, PYTORCH, f"{model}, m={m}") for m, c in columns)]
            for model in ("GPT-2", "Llama 1B", "Llama 8B")
        ),
    )
    yield _command("stacks")
    yield """
The options tried are `capture` and autotuning. The figures at m = 1 flatter us in a run where
[`torch.compile` tunes badly](benchmarks.md#what-limits-the-figures).
"""


def _whole_models(cards: list[Results]) -> Iterable[str]:
    contests = {"`install()`": INSTALLED, "`offload`": OFFLOADED}
    yield """
## Does a whole TVM model get faster?

These are wall times in f16 against TVM with its own cuBLAS runtime, with CUDA graphs on both sides.
`install()` runs the very library that TVM's runtime does. In 4 bits, the peer is TVM's default
schedules. Without CUDA graphs, short inputs
[gain more](results-appendix.md#whole-models-in-tvm-wall-µs).
"""
    yield table(
        ["Model", *(f"{title}, {_card(card)}" for title in contests for card in cards)],
        (
            [
                case.name,
                *(
                    _mean(card, "tvm", ours, TVM_GRAPHS, case.name)
                    for ours in contests.values()
                    for card in cards
                ),
            ]
            for case in cards[0].section("tvm")
        ),
    )
    yield _command("tvm --tvm MODELS LIBRARIES CUBLAS_RUNTIME")


def _large_batches(results: Results) -> Iterable[str]:
    yield """
## Do large GEMMs gain?

Hardly: byoblas calls cuBLASLt for most, so [autotuning](tuning.md) gains only what its heuristic
misses. These are GPU times against a bare `cublasLtMatmul`.
"""
    yield table(
        ["m", "By default", "Autotuned"],
        (
            [str(m), *(_mean(results, "large", c, CUBLASLT, f"{m}×*") for c in (OURS, TUNED))]
            for m in (256, 512, 1024, 2048, 4096)
        ),
    )
    yield _command("large --exhaustive")


def _losses(results: Results) -> Iterable[str]:
    rows = [
        ("A matmul of the sweep", "cuBLASLt", "sweep", OURS, CUBLASLT),
        ("A large GEMM", "cuBLASLt", "large", OURS, CUBLASLT),
        ("A model under `install()`", "TVM with cuBLAS", "tvm", INSTALLED, TVM_GRAPHS),
        ("A large GEMM with exact GELU", "cuBLASLt's tanh GELU", "gelu", OURS, "cuBLASLt tanh"),
        ("A stack with default options", "PyTorch", "stacks", STABLE, PYTORCH),
        ("Host time of a call that goes to cuBLASLt", "The bare call", "fresh", VENDOR, CUBLASLT),
    ]
    yield """
## Where does byoblas lose?

On [some single matmuls](results-appendix.md#the-sweep-behind-a-foreign-kernel-gpu-µs), and with
[some quantised weights and on the CPU](quantized.md#speed). Each row gives its worst case.
"""
    measured = [[work, against, _worst(results, *contest)] for work, against, *contest in rows]
    yield table(["Work", "Against", "Speed-up"], measured)
    yield _command("sweep large gelu stacks fresh")
    yield """
Where our matmul kernels lose, the [option](options.md) `kernels=0` sends every matmul to cuBLASLt.
Where a call is bound by the host, put it in a CUDA graph, or set `capture`.
"""


def document(cards: list[Results]) -> str:
    """The tables that the choice of kernels decides have every card, and the others the first."""
    results = cards[0]
    return page(
        [
            *_introduction(cards),
            *_matmuls_in_a_model(cards),
            *_small_matmuls(results),
            *_gated_blocks(cards),
            *_call_overhead(results),
            *_stacks(results),
            *_whole_models(cards),
            *_large_batches(results),
            *_losses(results),
        ]
    )
