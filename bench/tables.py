"""The appendix of the results: each target beside the figure reached, and every time."""

from dataclasses import dataclass
from statistics import geometric_mean

from markup import page, table
from records import DTYPES, Case, Results
from targets import (
    ADDMM,
    BARE,
    CUBLASLT,
    EMPTY,
    NANOSECOND,
    OURS,
    PYTORCH,
    STABLE,
    TARGETS,
    TVM,
    TVM_GRAPHS,
    Target,
)


@dataclass(frozen=True)
class Section:
    title: str
    peer: str  # Whose time the others are compared with.
    note: str = ""


_STACKS_NOTE = (
    "Its fastest way counts. `read only` is a kernel that only reads as many bytes as the weights\n"
    "hold, tried with three sizes of grid."
)
_HANDLES_NOTE = (
    "A cached handle needs no binding; a bound one is given the caller's stream. The element type\n"
    "plays no part, so each cell has two runs of the same work."
)
_SWEEP_NOTE = (
    "These are the problems in float16 on which byoblas does best, and worst. The times include\n"
    "the foreign kernel's, and `results.jsonl` has them all."
)
_CLOCKS = {"device": "GPU"}
_MOST_COLUMNS = 7  # A section with more contestants gets a row for each instead of a column.

SECTIONS = {
    "sweep": Section("The sweep, behind a foreign kernel: GPU µs", CUBLASLT, _SWEEP_NOTE),
    "small": Section("Small batches, back to back: GPU µs", CUBLASLT),
    "further": Section("Further shapes: GPU µs", CUBLASLT),
    "kn": Section("Weights stored [k,n]: GPU µs", CUBLASLT),
    "gelu": Section("Bias and GELU, exact unless named tanh: GPU µs", "cuBLASLt tanh"),
    "large": Section("Large batches: GPU µs", CUBLASLT),
    "rule": Section(
        "The default choice and the autotuned one: GPU µs, as the tuner measures them", "tuned"
    ),
    "square": Section("A large square: wall µs", CUBLASLT),
    "stacks": Section("Feed-forward stacks: wall µs", PYTORCH, _STACKS_NOTE),
    "gated": Section("Gated stacks, against their matmuls in a CUDA graph: wall µs", BARE),
    "tvm": Section("Whole models in TVM: wall µs", TVM_GRAPHS),
    "planning": Section("Planning 32 blocks for a new length: host µs", ""),
    "marks": Section(
        "A layer behind a foreign kernel, with and without stable marks: GPU µs", STABLE
    ),
    "lengths": Section("Random lengths, with a foreign kernel before each call: wall µs", TVM),
    "threads": Section("Threads: wall µs a call, over all threads", EMPTY),
    "handles": Section("Fetching a handle: host ns", "", _HANDLES_NOTE),
    "fresh": Section("Pointers that never repeat: host µs", TVM),
    "repeated": Section("Pointers that repeat: host µs", TVM),
    "chain": Section("A 12-layer chain: wall µs", TVM),
    "python": Section("From Python, on PyTorch's tensors: host µs", ADDMM),
}


def _speed_up(target: Target, ratio: float) -> float:
    """A target's ratio or bound as the peer's time over ours."""
    return 1 / ratio if target.cost else ratio


def _bounds(target: Target) -> str:
    bounds = [] if target.mean is None else [f"≥ {_speed_up(target, target.mean):.3g}"]
    if target.each is not None:
        bounds.append(f"{'' if target.case else 'each '}≥ {_speed_up(target, target.each):.3g}")
    return ", ".join(bounds)


def _reached(target: Target, results: Results, dtype: str) -> str:
    ratios = [_speed_up(target, ratio) for ratio in target.ratios(results, dtype)]
    if not ratios:
        return "–"
    text = f"{geometric_mean(ratios):.3f}"
    if len(ratios) > 1:
        return f"{text} ({min(ratios):.3f})"
    # Where several settings compete, say which won.
    winners = [case.fastest(target.ours) for case in target.cases(results, dtype)]
    settings = [name.removeprefix("byoblas ") for name in winners if name and name != target.ours]
    return f"{text} ({settings[0]})" if settings else text


def _speed_up_row(target: Target, results: Results) -> list[str]:
    work, _, clock = target.work.rpartition(": ")
    return [
        work,
        _CLOCKS.get(clock, clock),
        target.peer.removesuffix("*"),
        _bounds(target),
        *(_reached(target, results, dtype) for dtype in DTYPES),
        target.verdict(results),
    ]


def _nanoseconds_row(target: Target, results: Results) -> list[str]:
    times = [time for dtype in DTYPES for time in target.ratios(results, dtype)]
    worst = f"{max(times):,.0f}" if times else "–"
    return [target.work, f"≤ {target.each:,.0f}", worst, target.verdict(results)]


def summary(results: Results) -> str:
    """The versions, and each target whose section ran beside the figure reached."""
    targets = [target for target in TARGETS if results.section(target.section)]
    parts = ["; ".join(f"{name}: {version}" for name, version in results.versions.items())]
    if rows := [_speed_up_row(each, results) for each in targets if each.peer != NANOSECOND]:
        parts += [
            "Over several cases, a speed-up is the geometric mean, with the worst in brackets.",
            table(["Work", "Clock", "Against", "Target", *DTYPES, "Verdict"], rows),
        ]
    if rows := [_nanoseconds_row(each, results) for each in targets if each.peer == NANOSECOND]:
        parts.append(table(["On the host", "Target, ns", "Worst, ns", "Verdict"], rows))
    return "\n\n".join(parts)


def _time(case: Case | None, name: str, peer: str) -> str:
    if case is None or name not in case.microseconds:
        return "–"
    text = f"{case.microseconds[name]:.2f}"
    ratio = case.ratio(peer, name)
    return text if ratio is None or name == case.fastest(peer) else f"{text} ({ratio:.2f}×)"


def _contestants(cases: list[Case]) -> list[str]:
    return list(dict.fromkeys(name for case in cases for name in case.microseconds))


def _by_name(cases: list[Case]) -> dict[str, list[Case]]:
    return {case.name: [each for each in cases if each.name == case.name] for case in cases}


def _handle_times(cases: list[Case]) -> str:
    def cell(runs: list[Case], name: str) -> str:
        times = [run.microseconds[name] for run in runs if name in run.microseconds]
        return ", ".join(f"{1000 * time:.0f}" for time in times) or "–"

    names = _contestants(cases)
    rows = ([case, *(cell(runs, name) for name in names)] for case, runs in _by_name(cases).items())
    return table(["Case", *names], rows)


def _times(cases: list[Case], peer: str) -> str:
    names = _contestants(cases)
    if len(names) <= _MOST_COLUMNS:
        return table(
            ["Case", "Type", *names],
            ([c.name, c.dtype, *(_time(c, name, peer) for name in names)] for c in cases),
        )
    rows = []
    for case, runs in _by_name(cases).items():
        by_type = {run.dtype: run for run in runs}
        for name in _contestants(runs):
            rows.append([case, name, *(_time(by_type.get(dtype), name, peer) for dtype in DTYPES)])
    return table(["Case", "Contestant", *DTYPES], rows)


def _extremes(cases: list[Case]) -> list[Case]:
    ranked = sorted(
        (case for case in cases if case.dtype == DTYPES[0]),
        key=lambda case: -(case.ratio(CUBLASLT, OURS) or 0),
    )
    return ranked[:8] + ranked[8:][-12:]


def _details(name: str, cases: list[Case]) -> list[str]:
    section = SECTIONS[name]
    peer = f"Peer: {section.peer.removesuffix('*')}." if section.peer else ""
    return [
        f"### {section.title}",
        " ".join(filter(None, [f"Section `{name}`.", peer, section.note])),
        _handle_times(cases) if name == "handles" else _times(cases, section.peer),
    ]


def document(results: Results, has_chart: bool) -> str:
    parts = [
        "# Results: appendix",
        "The detail behind [results.md](results.md). [benchmarks.md](benchmarks.md) gives the\n"
        "method, and what limits the missed targets. Shapes are m×n×k, and every ratio is a\n"
        "speed-up: the peer's time over the contestant's.",
    ]
    if has_chart:
        parts.append("![Small GEMMs against cuBLASLt, and stacks against PyTorch](chart.svg)")
    parts += ["## Targets", summary(results)]
    if failures := results.failures():
        parts += [
            "## Failures",
            "\n".join("    " + line for line in "\n".join(failures).split("\n")),
        ]
    parts += ["## Times", "Brackets give the speed-up over the table's peer."]
    for name in SECTIONS:
        if cases := [case for case in results.section(name) if case.microseconds]:
            parts += _details(name, _extremes(cases) if name == "sweep" else cases)
    return page(parts)
