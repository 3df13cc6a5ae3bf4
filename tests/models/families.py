"""Two layers of each of several of transformers' models, with random weights."""

from collections import Counter
from dataclasses import dataclass

import torch
import transformers as T
from transformers.activations import ACT2CLS

BATCH, LENGTH = 2, 5

ENCODER = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
TOKENS = {"vocab_size": 120, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = ENCODER | TOKENS | {"num_key_value_heads": 2, "use_cache": False}
ACTIVATIONS = tuple(kind[0] if isinstance(kind, tuple) else kind for kind in ACT2CLS.values())


@dataclass(frozen=True)
class Family:
    kind: type
    config: dict
    residuals: int = 4
    inputs: tuple = ("input_ids",)


def whisper_sizes(half):
    return {f"{half}_layers": 2, f"{half}_attention_heads": 4, f"{half}_ffn_dim": 96}


FAMILIES = {
    "llama": Family(T.LlamaForCausalLM, DECODER),
    "qwen": Family(T.Qwen3ForCausalLM, DECODER | {"head_dim": 16, "attention_bias": True}),
    "gemma": Family(T.GemmaForCausalLM, DECODER | {"head_dim": 16}),
    "phi": Family(T.Phi3ForCausalLM, DECODER),
    "gpt2": Family(
        T.GPT2LMHeadModel, TOKENS | {"n_embd": 64, "n_layer": 2, "n_head": 4, "use_cache": False}
    ),
    "bert": Family(T.BertModel, ENCODER | TOKENS),
    "t5": Family(
        T.T5Model,
        {"d_model": 64, "d_ff": 96, "d_kv": 16, "num_layers": 2, "num_heads": 4}
        | {"vocab_size": 120, "feed_forward_proj": "gated-gelu", "use_cache": False},
        residuals=10,
        inputs=("input_ids", "decoder_input_ids"),
    ),
    "vit": Family(
        T.ViTModel, ENCODER | {"image_size": 8, "patch_size": 4}, inputs=("pixel_values",)
    ),
    "whisper": Family(
        T.WhisperModel,
        TOKENS
        | {"d_model": 64, "num_mel_bins": 8, "max_source_positions": 6, "use_cache": False}
        | {"decoder_start_token_id": 1, **whisper_sizes("encoder"), **whisper_sizes("decoder")},
        residuals=10,
        inputs=("input_features", "decoder_input_ids"),
    ),
}


def make(name, **config):
    torch.manual_seed(0)
    family = FAMILIES[name]
    model = family.kind(family.kind.config_class(**family.config | config)).eval()
    # Weights of 1 and biases of 0 would hide that one was dropped.
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * (0.3 if parameter.ndim == 1 else 0.05))
    return model


def inputs_of(name, batch=BATCH, length=LENGTH):
    seeded = torch.Generator().manual_seed(batch * length)
    shapes = {"pixel_values": (batch, 3, 8, 8), "input_features": (batch, 8, 12)}
    return {
        key: torch.randn(shapes[key], generator=seeded)
        if key in shapes
        else torch.randint(3, 100, (batch, length), generator=seeded)
        for key in FAMILIES[name].inputs
    }


def kind_of(module):
    name = type(module).__name__
    if isinstance(module, torch.nn.Linear) or name == "Conv1D":
        return "matmul"
    if name.endswith("Norm"):
        return "norm"
    return "activation" if isinstance(module, ACTIVATIONS) else None


def census(name, model, inputs):
    """What the model's own modules do in one call. A bias and a residual are each an `add`."""
    counts = Counter(add=FAMILIES[name].residuals)

    def count(module, *_):
        counts[kind_of(module)] += 1
        counts["add"] += kind_of(module) == "matmul" and module.bias is not None

    hooks = [module.register_forward_hook(count) for module in model.modules() if kind_of(module)]
    model(**inputs)
    for hook in hooks:
        hook.remove()
    return counts


def assert_nothing_was_left(report, expected):
    taken = Counter(operator for call in report.subgraphs for operator in call.operators)
    # No module makes attention's own products, nor the outer product of a rotary embedding.
    assert report.matmuls_taken >= expected["matmul"], report
    assert all("nothing to sum" in left.reason for left in report.left if left.is_matmul), report
    assert taken["rms_norm"] + taken["layer_norm"] == expected["norm"], report
    activations = sum(taken[name] for name in ("gelu", "gelu_tanh", "silu", "relu", "tanh"))
    assert activations == expected["activation"], report
    assert taken["add"] == expected["add"], report
