#!/usr/bin/env python3
"""Times transformers' models under torch.compile, with byoblas and with Inductor alone.

Each side of each case has a process. All compile at once, and then take turns on the card.
"""

import argparse
import multiprocessing
import os
import random
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, wait
from fnmatch import fnmatchcase
from typing import Any

from markup import table
from torch_cases import CASES, Case, Side

ROUNDS = 5

_contestant: Any = None  # Of a worker's process.


def _prepare(case: Case, side: Side) -> dict[str, str]:
    global _contestant
    # The processes already fill the cores, so none of them starts a pool of its own.
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="1")
    import torch_models  # Slow to import, and only workers need it.

    _contestant = torch_models.Contestant(case, side)
    return torch_models.versions()


def _ask(method: str) -> Any:
    return getattr(_contestant, method)()


def _measure(workers: dict[Side, ProcessPoolExecutor]) -> dict[tuple[Side, str], float]:
    """The median µs of each side, for each way of running it."""
    samples = defaultdict(list)
    for _ in range(ROUNDS):
        for side in random.sample(list(workers), len(workers)):
            for way, time in workers[side].submit(_ask, "turn").result().items():
                samples[side, way].append(time)
    return {key: statistics.median(times) for key, times in samples.items()}


def _rows(case: Case, times: dict[tuple[Side, str], float]) -> list[list[str]]:
    rows = []
    for contest in case.contests:
        ours, peer = contest.ours, contest.peer
        if (ours, "call") not in times or (peer, "call") not in times:
            continue
        way = "graph" if (ours, "graph") in times else "call"
        ratio = times[peer, way] / times[ours, way]
        rows.append(
            [
                case.name + ours.name.removeprefix("byoblas"),
                f"{times[ours, way]:.0f}",
                f"{peer.name} {times[peer, way]:.0f}",
                f"{ratio:.2f}×",
                f"{contest.target:g}×" + ", missed" * (ratio < contest.target),
                f"{times[peer, 'call'] / times[ours, 'call']:.2f}×" if way == "graph" else "",
            ]
        )
    return rows


def _profile(case: Case, side: Side, worker: ProcessPoolExecutor) -> str:
    kernels = sorted(worker.submit(_ask, "profile").result().items(), key=lambda item: -item[1][1])
    rows = ([name[:80], f"{count:g}", f"{time:.1f}"] for name, (count, time) in kernels)
    return table([f"{case.name}: {side.name}", "Launches", "µs"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=["*"], help="names, with wildcards")
    parser.add_argument("--sides", nargs="+", default=["*"], help="names, with wildcards")
    parser.add_argument("--profile", action="store_true", help="also list each side's kernels")
    arguments = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    workers = {
        (case, side): ProcessPoolExecutor(1, context)
        for case in CASES
        if any(fnmatchcase(case.name, pattern) for pattern in arguments.cases)
        for side in case.sides
        if any(fnmatchcase(side.name, pattern) for pattern in arguments.sides)
    }
    prepared = {key: worker.submit(_prepare, *key) for key, worker in workers.items()}
    wait(prepared.values())
    ready: dict[Case, dict[Side, ProcessPoolExecutor]] = defaultdict(dict)
    versions = {}
    for (case, side), result in prepared.items():
        if error := result.exception():
            print(f"{case.name}: {side.name} failed: {error.__cause__ or error}", file=sys.stderr)
        else:
            ready[case][side], versions = workers[case, side], result.result()

    print("; ".join(f"{name}: {version}" for name, version in versions.items()), end="\n\n")
    rows = [row for case, sides in ready.items() for row in _rows(case, _measure(sides))]
    columns = ["Model", "byoblas, µs", "Peer, µs", "Speed-up", "Target", "Without CUDA graphs"]
    print(table(columns, rows), flush=True)
    for case, sides in ready.items() if arguments.profile else ():
        for side, worker in sides.items():
            print(f"\n{_profile(case, side, worker)}", flush=True)
    return int(any(result.exception() for result in prepared.values()))


if __name__ == "__main__":
    sys.exit(main())
