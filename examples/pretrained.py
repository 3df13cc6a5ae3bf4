#!/usr/bin/env python3
"""Runs the feed-forward blocks of all-MiniLM-L6-v2 through byoblas, and compares with NumPy.

Each block, with the norm before it and the norm after it, is one graph. Its constants carry the
model's own tensor names, so the command line binds them straight from the model's file.
"""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Weights = dict[str, Array]

EPSILON = 1e-12  # layer_norm_eps in the model's config.json.
NORM_BEFORE, UP, DOWN, NORM_AFTER = (
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
)
# As shares of the largest output. In f32, that is tight enough to tell the two forms of GELU apart.
TOLERANCES = {"float32": 5e-6, "float16": 4e-3}


def read_floats(path: Path) -> Weights:
    """The f32 and f16 tensors of a safetensors file."""
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    tensors = {}
    for name, entry in json.loads(content[8:start]).items():
        if dtype := {"F32": "<f4", "F16": "<f2"}.get(entry.get("dtype")):
            offset = start + entry["data_offsets"][0]
            values = np.frombuffer(content, dtype, math.prod(entry["shape"]), offset)
            tensors[name] = values.reshape(entry["shape"]).astype(np.float64)
    return tensors


def numpy_block(x: Array, weights: Weights, prefix: str) -> Array:
    def norm(h: Array, layer: str) -> Array:
        h = (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + EPSILON)
        return h * weights[f"{prefix}{layer}.weight"] + weights[f"{prefix}{layer}.bias"]

    def linear(h: Array, layer: str) -> Array:
        return h @ weights[f"{prefix}{layer}.weight"].T + weights[f"{prefix}{layer}.bias"]

    x = norm(x, NORM_BEFORE)
    h = linear(x, UP)
    h = h * (1 + np.vectorize(math.erf)(h / math.sqrt(2))) / 2
    return norm(linear(h, DOWN) + x, NORM_AFTER)


def graph_block(width: int, weights: Weights, prefix: str, dtype: str) -> str:
    """The same block in the format of docs/graph-format.md, computed in `dtype`."""
    nodes: list[dict[str, Any]] = []

    def node(op: str, name: str, *inputs: int, **attrs: Any) -> int:
        nodes.append({"op": op, "name": name, "inputs": [[i, 0] for i in inputs], "attrs": attrs})
        return len(nodes) - 1

    def kernel(name: str, *inputs: int, **attrs: Any) -> int:
        return node("kernel", f"byoblas.{name}", *inputs, **attrs)

    def constant(name: str) -> int:
        shape = weights[prefix + name].shape
        stored = node("const", prefix + name, shape=[shape], dtype=["float32"])
        return stored if dtype == "float32" else kernel("cast", stored, dtype=[dtype])

    def norm(h: int, layer: str) -> int:
        weight, bias = constant(f"{layer}.weight"), constant(f"{layer}.bias")
        return kernel("layer_norm", h, weight, bias, epsilon=EPSILON)

    def linear(h: int, layer: str) -> int:
        product = kernel("matmul", h, constant(f"{layer}.weight"), transpose_b=True)
        return kernel("add", product, constant(f"{layer}.bias"))

    x = norm(node("input", "x", shape=[[-1, width]], dtype=[dtype]), NORM_BEFORE)
    h = kernel("gelu", linear(x, UP))
    y = norm(kernel("add", linear(h, DOWN), x), NORM_AFTER)
    return json.dumps({"nodes": nodes, "heads": [[y, 0]]})


def block_error(args: argparse.Namespace, weights: Weights, prefix: str) -> float:
    """Runs one block on seeded activations; returns its error as a share of the largest output."""
    width = weights[f"{prefix}{UP}.weight"].shape[1]
    x = np.random.default_rng(0).standard_normal((args.tokens, width)).astype(args.dtype)
    with tempfile.TemporaryDirectory() as folder:
        graph, source, result = (Path(folder, n) for n in ("block.json", "x.npy", "y.safetensors"))
        graph.write_text(graph_block(width, weights, prefix, args.dtype))
        np.save(source, x)
        command = [args.byoblas, "run", graph, "--device", args.device, "--tensors", args.model]
        command += ["--input", f"x={source}", "--output", result]
        if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode != 0:
            sys.exit(1)
        actual = read_floats(result)["output0"]
    expected = numpy_block(x.astype(np.float64), weights, prefix)
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the model's model.safetensors")
    parser.add_argument("--byoblas", default="bazel-bin/contrib/cli/byoblas", help="the program")
    parser.add_argument("--device", default="cpu", help="cpu or cuda[:N]")
    parser.add_argument("--dtype", default="float32", choices=TOLERANCES)
    parser.add_argument("--tokens", default=16, type=int)
    args = parser.parse_args()

    weights = read_floats(args.model)
    prefixes = [m[1] for name in sorted(weights) if (m := re.fullmatch(rf"(.*){UP}\.weight", name))]
    if not prefixes:
        sys.exit(f"{args.model} has no tensor named *{UP}.weight, as a BERT model would")
    tolerance = TOLERANCES[args.dtype]
    for prefix in prefixes:
        error = block_error(args, weights, prefix)
        print(f"{prefix}*  {args.device} {args.dtype}: error {error:.1e} of the largest output")
        if not error <= tolerance:
            sys.exit(f"expected an error of at most {tolerance:.0e}")


if __name__ == "__main__":
    main()
