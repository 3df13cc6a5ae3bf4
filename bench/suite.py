#!/usr/bin/env python3
"""Runs the GPU benchmark beside its peers, and writes results.jsonl and the pages of results."""

import argparse
import os
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import answers
import chart
import peers
import records
import tables

# The sections that are written in Python.
_SCRIPTS = {"python": "python_calls.py", "tvm": "tvm/measure.py"}


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder to write into")
    parser.add_argument(
        "--sections",
        nargs="+",
        choices=tables.SECTIONS,
        default=list(tables.SECTIONS),
        metavar="NAME",
        help="any of %(choices)s; by default, all",
    )
    parser.add_argument("--no-peers", action="store_true", help="leave PyTorch out")
    parser.add_argument("--exhaustive", action="store_true", help="tune beyond the heuristic")
    parser.add_argument("--seed", type=int, default=0, help="draw other problems for the sweep")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each section")
    parser.add_argument(
        "--binary", type=Path, default=Path("bench/bench"), help="the built //bench"
    )
    parser.add_argument(
        "--tvm",
        nargs=3,
        type=Path,
        metavar=("MODELS", "LIBRARIES", "CUBLAS_RUNTIME"),
        help="what tvm/measure.py takes; without it, the section tvm is left out",
    )
    parser.add_argument("--other-card", type=Path, help="a results.jsonl to quote beside this one")
    parser.add_argument("--report-only", action="store_true", help="reuse OUTPUT/results.jsonl")
    arguments = parser.parse_args()
    needed = arguments.output / "results.jsonl" if arguments.report_only else arguments.binary
    if not needed.is_file():
        parser.error(f"{needed} does not exist")
    return arguments


def _command(section: str, arguments: argparse.Namespace) -> tuple[list[str], dict[str, str]]:
    """What measures a section, and the variables that it needs."""
    binary = arguments.binary.absolute()
    if section not in _SCRIPTS:
        flags = ["--sections", section, "--seed", str(arguments.seed)]
        return [binary, *flags] + ["--exhaustive"] * arguments.exhaustive, {}
    # The package that was built beside the binary, and in the bundle its dependency too.
    sites = [binary.parents[1] / name for name in ("contrib/python/site", "external/tvm_ffi/site")]
    path = os.pathsep.join([*map(str, sites), *sys.path])
    script = [sys.executable, str(Path(__file__).parent / _SCRIPTS[section])]
    return script + ([*map(str, arguments.tvm)] if section == "tvm" else []), {"PYTHONPATH": path}


def _run_section(section: str, arguments: argparse.Namespace, path: Path) -> None:
    """In a process of its own, so that a crash or a lost context spares the other sections."""
    command, variables = _command(section, arguments)
    try:
        with path.open("ab") as file:
            status = subprocess.run(
                command, stdout=file, timeout=arguments.timeout, env=os.environ | variables
            ).returncode
        # Status 1 stands for failures that the binary has recorded itself.
        if status not in (0, 1) or (status == 1 and section in _SCRIPTS):
            records.append(path, {"section": section, "error": f"ended with status {status}"})
    except subprocess.TimeoutExpired:
        records.append(path, {"section": section, "error": f"took over {arguments.timeout:g} s"})


@contextmanager
def _timed(name: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    print(f"{name}: {time.monotonic() - start:.1f} s", flush=True)


def _measure(arguments: argparse.Namespace, path: Path) -> None:
    path.write_text("")
    # These would override the options that the sections set, so the tables must show them.
    overrides = {name: value for name, value in os.environ.items() if name.startswith("BYOBLAS_")}
    records.append(path, {"versions": overrides})
    for section in arguments.sections:
        if (section == "python" and arguments.no_peers) or (section == "tvm" and not arguments.tvm):
            continue
        with _timed(section):
            _run_section(section, arguments, path)
    stacks = [case for case in records.read(path).section("stacks") if case.parameters]
    if stacks and not arguments.no_peers:
        with _timed("PyTorch"):
            for record in peers.measure(stacks):
                records.append(path, record)


def main() -> int:
    arguments = _parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    path = arguments.output / "results.jsonl"
    if not arguments.report_only:
        _measure(arguments, path)
    results = records.read(path)
    has_chart = chart.draw(results, arguments.output / "chart.svg")
    cards = [results, *([records.read(arguments.other_card)] if arguments.other_card else [])]
    pages = {
        "results.md": answers.document(cards),
        "results-appendix.md": tables.document(results, has_chart),
    }
    for name, text in pages.items():
        (arguments.output / name).write_text(text, encoding="utf-8")

    print(f"\n{tables.summary(results)}")
    for section in tables.SECTIONS:
        if failures := results.failures(section):
            print(textwrap.shorten(f"{len(failures)} failed, first {failures[0]}", 230))
    return 1 if results.failures() else 0


if __name__ == "__main__":
    sys.exit(main())
