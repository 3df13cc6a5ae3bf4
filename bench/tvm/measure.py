"""Times the libraries of build.py on a card, with only TVM's runtime. Prints lines of JSON.

The peer is TVM's own cuBLAS runtime, which docs/benchmarks.md says how to build.
"""

import argparse
import ctypes
import functools
import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import byoblas.tvm
import numpy as np
import tvm_ffi
from numpy.typing import NDArray
from weights import random_weights

from runtime import Runtime

PEER = "TVM"
CHECKS, ROUNDS, CALLS = 3, 11, 6
PROMPT, STEPS = 32, 16
VOCABULARY = 30000  # Every model has more.

# Of the whole result's length. The sides round in different places, through up to 16 layers.
TOLERANCE = 0.05

# Runs the model once on fixed inputs, waits, and returns its result.
Work = Callable[[], tvm_ffi.Tensor]


class Model:
    """One library's functions, on weights that all variants share."""

    def __init__(
        self, runtime: Runtime, machine: tvm_ffi.Module, weights: tvm_ffi.Array[Any]
    ) -> None:
        self._runtime = runtime
        self._machine = machine
        self._weights = weights
        synchronize = tvm_ffi.get_global_func("runtime.Device_StreamSync")
        self._wait = functools.partial(synchronize, runtime.device, 0)

    def encode(self, seed: int, batch: int, length: int) -> Work:
        call = self._bind("encode", _tokens(seed, batch, length), np.arange(length))
        return lambda: self._finish(call(self._weights))

    def prefill(self, seed: int, length: int) -> Work:
        call = self._prompt(seed, length)
        return lambda: self._finish(call(self._weights)[0])

    def decode(self, seed: int) -> Work:
        """Each seed continues from a longer prompt, so that no cache length is met twice."""
        length = PROMPT + seed * STEPS
        _, prompt_cache = self._prompt(seed, length)(self._weights)
        steps = [
            self._bind("decode", token, np.array([length + step]))
            for step, token in enumerate(_tokens(seed, STEPS, 1))
        ]

        def work() -> tvm_ffi.Tensor:
            cache = prompt_cache
            for step in steps:
                logits, cache = step(cache, self._weights)
                last = self._finish(logits)  # A sampler would need them.
            return last

        return work

    def _prompt(self, seed: int, length: int) -> Callable[..., Any]:
        last = np.array([length - 1])
        return self._bind("prefill", _tokens(seed, length), np.arange(length), last)

    def _bind(self, function: str, *indices: NDArray[Any]) -> Callable[..., Any]:
        tensors = (self._runtime.upload(array.astype("int32")) for array in indices)
        return functools.partial(self._machine[function], *tensors)

    def _finish(self, result: tvm_ffi.Tensor) -> tvm_ffi.Tensor:
        self._wait()
        return result


@dataclass(frozen=True)
class Case:
    title: str
    prepare: Callable[[Model, int], Work]
    calls: int = 1  # Of the model, in each run of its work.


def _prefill(length: int, name: str = "Llama 1B") -> Case:
    return Case(f"{name}, prefill of {length}", lambda model, seed: model.prefill(seed, length))


def _encode(batch: int, length: int, name: str = "BERT base") -> Case:
    return Case(f"{name}, {batch}×{length}", lambda m, seed: m.encode(seed, batch, length))


CASES = {
    "llama": [
        Case("Llama 1B, decode", Model.decode, STEPS),
        *map(_prefill, (1, 16, 17, 64, 128, 256, 512, 1024)),
    ],
    "bert": [*(_encode(1, n) for n in (1, 16, 32, 64, 128, 256, 512)), _encode(16, 512)],
    "llama_q4": [
        Case("Llama 1B in q4f16_1, decode", Model.decode, STEPS),
        *(_prefill(length, "Llama 1B in q4f16_1") for length in (16, 512)),
    ],
    "distilbert": [_encode(1, 16, "Imported DistilBERT")],
    "gpt2": [_encode(1, 16, "Imported GPT-2")],
    "smollm2": [_encode(1, 16, "Imported SmolLM2")],
}


def _tokens(seed: int, *shape: int) -> NDArray[Any]:
    return np.random.default_rng(seed).integers(VOCABULARY, size=shape)


def _fault(runtime: Runtime, case: Case, variants: dict[str, Model]) -> str | None:
    """New inputs each time show up a stale CUDA graph."""
    for seed in range(CHECKS):
        results = {
            name: runtime.download(case.prepare(model, seed)()).astype("float32")
            for name, model in variants.items()
        }
        for name, result in results.items():
            difference = np.linalg.norm(result - results[PEER]) / np.linalg.norm(results[PEER])
            if not difference < TOLERANCE:
                return f"{name} differs from {PEER} by {difference:.1%}"
    return None


def _microseconds(case: Case, variants: dict[str, Model]) -> dict[str, float]:
    """Of one call: the median of rounds in which the variants take turns."""
    samples: dict[str, list[float]] = {name: [] for name in variants}
    runs = max(CALLS // case.calls, 1)
    for seed in range(CHECKS, CHECKS + ROUNDS):
        case.prepare(variants[PEER], seed)()  # Fills TVM's pool of memory, which all share.
        # The card's clock depends on what ran just before, so the order changes.
        for name in np.random.default_rng(seed).permutation(list(variants)):
            work = case.prepare(variants[name], seed)
            start = time.perf_counter()
            for _ in range(runs):
                work()
            samples[name].append(1e6 * (time.perf_counter() - start) / (runs * case.calls))
    return {name: statistics.median(times) for name, times in samples.items()}


def _load(runtime: Runtime, folder: Path, models: list[str]) -> dict[str, dict[str, Any]]:
    """Each model's machines. A module keeps the cuBLAS runtime that was there as it loaded."""
    machines: dict[str, dict[str, Any]] = {model: {} for model in models}

    def add(variant: str, side: str, models: list[str]) -> None:
        for model in models:
            for suffix, title in (("", variant), ("_graphs", f"{variant}, graphs")):
                # A file that is loaded twice would share its state.
                with tempfile.TemporaryDirectory() as temporary:
                    copy = Path(temporary, "model.so")
                    shutil.copyfile(folder / f"{model}_{side}{suffix}.so", copy)
                    machines[model][title] = runtime.load(copy)

    add(PEER, "peer", models)
    byoblas.tvm.install()
    add(
        "install()", "peer", [model for model in models if model != "llama_q4"]
    )  # It has no cuBLAS.
    add("offload", "offload", models)
    return machines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the one that build.py wrote")
    parser.add_argument("libraries", type=Path, help="the folder of libtvm_runtime.so")
    parser.add_argument("cublas_runtime", type=Path, help="a library with TVM's cublas_json")
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    runtime = Runtime(arguments.libraries, "cuda")
    ctypes.CDLL(str(arguments.cublas_runtime.absolute()), ctypes.RTLD_GLOBAL)

    for name, machines in _load(runtime, arguments.folder, arguments.models).items():
        shapes = json.loads((arguments.folder / f"{name}.json").read_text())
        weights = tvm_ffi.Array([runtime.upload(w) for w in random_weights(shapes, "float16")])
        variants = {title: Model(runtime, machine, weights) for title, machine in machines.items()}
        for case in CASES[name]:
            record: dict[str, Any] = {"section": "tvm", "dtype": "float16", "case": case.title}
            if fault := _fault(runtime, case, variants):
                record["error"] = fault
            else:
                record["microseconds"] = _microseconds(case, variants)
            print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
