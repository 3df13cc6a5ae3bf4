#!/usr/bin/env python3
"""Has ONNX Runtime quantise a BERT model to 4 bits, and runs its feed-forward blocks in byoblas.

Each block gets the activations that reach it in ONNX Runtime, and must give what it gives there.
It needs the packages onnxruntime, onnx and onnx-ir, and PyTorch for a GPU.
"""

import argparse
import logging
import sys
from pathlib import Path
from typing import Any

import byoblas
import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

# As shares of the largest output.
TOLERANCES = {"float32": 1e-5, "float16": 4e-3}


def quantized_model(path: Path, block_size: int) -> Any:
    logging.disable(logging.INFO)
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=block_size, is_symmetric=False)
    quantizer.process()
    return quantizer.model.model


class Block:
    """The nodes of one layer's feed-forward block, by the names that PyTorch's exporter gives."""

    def __init__(self, model: Any, layer: int) -> None:
        self._prefix = f"/encoder/layer.{layer}/"
        self._nodes = {node.name: node for node in model.graph.node}
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self.input: str = self._node("intermediate/dense/MatMul_Q4").input[0]
        self.output: str = self._node("output/Add").output[0]

    def graph(self, width: int, dtype: str) -> byoblas.Graph:
        b = byoblas.Builder(self._prefix)
        x = b.input("x", dtype, [-1, width])
        hidden = b.gelu(self._linear(b, x, "intermediate/dense", dtype))
        return b.build(b.add(self._linear(b, hidden, "output/dense", dtype), x))

    def _node(self, name: str) -> Any:
        return self._nodes[self._prefix + name]

    def _arrays(self, node: Any) -> list[Any]:
        stored = [self._constants[name] for name in node.input if name in self._constants]
        return [onnx.numpy_helper.to_array(tensor) for tensor in stored]

    def _linear(self, b: byoblas.Builder, x: byoblas.Value, name: str, dtype: str) -> byoblas.Value:
        matmul = self._node(f"{name}/MatMul_Q4")
        sizes = {attribute.name: attribute.i for attribute in matmul.attribute}
        weight = byoblas.formats.from_matmul_nbits(
            *self._arrays(matmul), k=sizes["K"], bits=sizes["bits"], block_size=sizes["block_size"]
        )
        (bias,) = self._arrays(self._node(f"{name}/Add"))
        return b.add(
            weight.linear(b, x, name, dtype), b.constant(f"{name}.bias", bias.astype(dtype))
        )


def activations(model: Any, names: list[str], tokens: int) -> dict[str, Any]:
    """The values of those tensors in ONNX Runtime, for seeded tokens."""
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    ids = np.random.default_rng(0).integers(2000, 3000, (1, tokens))
    inputs = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    return {name: value[0] for name, value in zip(names, session.run(names, inputs), strict=True)}


def run(graph: byoblas.Graph, x: Any, device: str) -> Any:
    if device == "cpu":
        return graph(x)
    import torch

    return graph(torch.from_numpy(x).to(device)).cpu().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", type=Path, help="such as onnx/model.onnx of Xenova/all-MiniLM-L6-v2"
    )
    parser.add_argument("--device", default="cpu", help="cpu or cuda[:N]")
    parser.add_argument("--dtype", default="float32", choices=TOLERANCES)
    parser.add_argument("--tokens", default=8, type=int)
    parser.add_argument("--block-size", default=32, type=int)
    args = parser.parse_args()

    model = quantized_model(args.model, args.block_size)
    layers = sum(node.name.endswith("intermediate/dense/MatMul_Q4") for node in model.graph.node)
    if layers == 0:
        sys.exit(f"{args.model} has no node named */intermediate/dense/MatMul, as BERT would")
    blocks = [Block(model, layer) for layer in range(layers)]
    values = activations(
        model, [name for block in blocks for name in (block.input, block.output)], args.tokens
    )
    tolerance = TOLERANCES[args.dtype]
    for layer, block in enumerate(blocks):
        x, expected = values[block.input].astype(args.dtype), values[block.output]
        actual = run(block.graph(x.shape[-1], args.dtype), x, args.device)
        error = np.abs(actual - expected).max() / np.abs(expected).max()
        print(f"layer {layer}  {args.device} {args.dtype}: error {error:.1e} of the largest output")
        if not error <= tolerance:
            sys.exit(f"expected an error of at most {tolerance:.0e}")


if __name__ == "__main__":
    main()
