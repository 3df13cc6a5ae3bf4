"""Models of transformers, through torch.export and TVM's importer."""

# mypy: allow-subclassing-any
import functools
from collections.abc import Callable
from typing import Any

import torch
import transformers
import tvm
from models import Shapes
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program

LENGTH = 16

# Six layers of each.
CONFIGS: dict[str, Callable[[], Any]] = {
    "distilbert": transformers.DistilBertConfig,
    "gpt2": lambda: transformers.GPT2Config(n_layer=6, use_cache=False),
    "smollm2": lambda: transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=6,
        num_attention_heads=9,
        num_key_value_heads=3,
        use_cache=False,
    ),
}


class _Masked(torch.nn.Module):
    """TVM cannot compile the code with which transformers makes a mask, so this gives it one."""

    def __init__(self, model: Any, is_causal: bool) -> None:
        super().__init__()
        self.model = model
        mask = torch.full((1, 1, LENGTH, LENGTH), -1e4 * is_causal, dtype=model.dtype).triu(1)
        self.register_buffer("mask", mask)

    def forward(self, tokens: Any, positions: Any) -> Any:
        return self.model(tokens, attention_mask=self.mask, position_ids=positions[None])[0]


def _product(node: Any, importer: Any) -> Any:
    """The importer's own gives f32, whatever the model's type, and all that follows is then f32."""
    *bias, a, b = importer.retrieve_args(node)
    product = importer.block_builder.emit(relax.op.matmul(a, b))
    return importer.block_builder.emit(product + bias[0]) if bias else product


def _power(node: Any, importer: Any) -> Any:
    """On CUDA, TVM's `power` of a negative number is NaN."""
    x, exponent = importer.retrieve_args(node)
    return importer.block_builder.emit(functools.reduce(relax.op.multiply, [x] * int(exponent)))


def load(name: str) -> tuple[tvm.IRModule, Shapes]:
    """The function `encode` in f16, and the shapes of its parameters."""
    model = transformers.AutoModel.from_config(
        CONFIGS[name](), attn_implementation="eager", dtype=torch.float16
    )
    tokens = torch.zeros(1, LENGTH, dtype=torch.int32)
    with torch.no_grad():
        masked = _Masked(model.eval(), is_causal=name != "distilbert")
        exported = torch.export.export(masked, (tokens, torch.arange(LENGTH, dtype=torch.int32)))
    converters = dict.fromkeys(("mm.default", "addmm.default", "bmm.default"), _product)
    mod = from_exported_program(
        exported,
        keep_params_as_input=True,
        unwrap_unit_return_tuple=True,
        custom_convert_map=converters | {"pow.Tensor_Scalar": _power},
    )
    mod, values = relax.frontend.detach_params(mod)
    given = dict(zip(mod["main"].params[2:], values["main"], strict=True))
    buffers = {var: value for var, value in given.items() if not var.name.startswith("p_")}
    shapes = {var.name: list(value.shape) for var, value in given.items() if var not in buffers}
    encode = mod["main"].bind_params(buffers).with_attr("global_symbol", "encode")
    return relax.transform.BundleModelParams()(tvm.IRModule({"encode": encode})), shapes
