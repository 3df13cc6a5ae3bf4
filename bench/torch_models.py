"""One of transformers' models, compiled one way and timed. whole_models.py gives each a process."""

import copy
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import byoblas
import torch
import transformers
from torch_cases import Case, Side

CACHE, PROMPT = 256, 128
VOCABULARY = 30000  # Every model has more.
STEPS = 30

# Of the whole result's length. The sides round in different places, through up to 28 layers.
TOLERANCES = {"float32": 1e-4, "bfloat16": 0.05}

_MODELS: dict[str, Callable[[], Any]] = {
    "Llama 1B": lambda: transformers.LlamaConfig(
        vocab_size=128256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    ),
    "Qwen3 0.6B": lambda: transformers.Qwen3Config(
        hidden_size=1024,
        intermediate_size=3072,
        num_hidden_layers=28,
        num_attention_heads=16,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    ),
    "GPT-2": transformers.GPT2Config,
    "BERT base": transformers.BertConfig,
}


def versions() -> dict[str, str]:
    return {
        "card": torch.cuda.get_device_name(),
        "byoblas": byoblas.version(),
        "PyTorch": str(torch.__version__),
        "transformers": transformers.__version__,
    }


def _decoded(model: Any, quantized: Any) -> Any:
    """Gives the float model the values of the other's codes, as PyTorch's operators find them."""
    for name, layer in quantized.named_modules():
        if isinstance(layer, byoblas.torch.QuantizedLinear):
            codes = torch.stack([layer.codes & 15, layer.codes >> 4], -1).flatten(1)
            scales = layer.scale.repeat_interleave(layer.block[1], -1)
            values = (codes.to(scales.dtype) - 8) * scales
            model.get_submodule(name).weight = torch.nn.Parameter(values)
    return model


class _Step:
    """One call of a model, on inputs that stay where they are."""

    def __init__(self, model: Any, case: Case) -> None:
        seeded = torch.Generator().manual_seed(1)
        tokens = torch.randint(VOCABULARY, (case.batch, PROMPT + case.length), generator=seeded)
        self.arguments: dict[str, Any] = {"input_ids": tokens[:, PROMPT:].contiguous().cuda()}
        self._cache = None
        if case.length == 1:
            self._cache = transformers.StaticCache(model.config, max_cache_len=CACHE)
            model(tokens[:, :PROMPT].cuda(), past_key_values=self._cache)
            self.arguments["past_key_values"] = self._cache
        elif model.can_generate():
            self.arguments["use_cache"] = False

    def rewind(self) -> None:
        """Each call moves on through the cache, all of which attention reads wherever it is."""
        for layer in self._cache.layers if self._cache else ():
            layer.cumulative_length.fill_(PROMPT)


class Contestant:
    def __init__(self, case: Case, side: Side) -> None:
        torch.set_grad_enabled(False)
        torch.manual_seed(0)
        config = _MODELS[case.model]()
        is_encoder = isinstance(config, transformers.BertConfig)
        family = transformers.AutoModel if is_encoder else transformers.AutoModelForCausalLM
        with torch.device("cuda"):
            model = reference = family.from_config(config, dtype=getattr(torch, case.dtype)).eval()
        if side.quantizes:
            model = byoblas.torch.quantize(copy.deepcopy(model), leave_out=side.leave_out)
            reference = _decoded(reference, model)
        expected = reference(**_Step(reference, case).arguments)[0].float()

        self._step = step = _Step(model, case)
        backend = byoblas.torch.backend if side.backend == "byoblas" else side.backend
        compiled = torch.compile(model, backend=backend, mode=side.mode, fullgraph=True)
        self._call: Callable[[], Any] = lambda: compiled(**step.arguments)[0]
        for _ in range(3):
            self._check(self._call, expected, TOLERANCES[case.dtype])
        self._graph = None
        if side.mode != "reduce-overhead":
            self._graph = graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                result = self._call()
            result.fill_(torch.nan)
            self._check(lambda: graph.replay() or result, expected, TOLERANCES[case.dtype])

    def _check(self, call: Callable[[], Any], expected: Any, tolerance: float) -> None:
        self._step.rewind()
        difference = float((call().float() - expected).norm() / expected.norm())
        if not difference < tolerance:
            raise ValueError(f"it differs from eager PyTorch by {difference:.2%}")

    def turn(self) -> dict[str, float]:
        """Wall µs of a step: in a CUDA graph, and as it is called."""
        ways = {"graph": self._graph.replay} if self._graph else {}
        return {name: self._time(call) for name, call in (ways | {"call": self._call}).items()}

    def _time(self, call: Callable[[], Any]) -> float:
        self._step.rewind()
        for _ in range(STEPS // 3):  # The card has been idle, or has run something else.
            call()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(STEPS):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / STEPS * 1e6

    def profile(self) -> dict[str, tuple[float, float]]:
        """For each kernel, its launches and its µs in one step. Kernels that overlap share their
        time, since each is charged from when the one before it ended."""
        call = self._graph.replay if self._graph else self._call
        self._step.rewind()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            for _ in range(STEPS):
                call()
            torch.cuda.synchronize()
        kernels = [e for e in profiler.events() if e.device_type == torch.autograd.DeviceType.CUDA]
        kernels.sort(key=lambda event: event.time_range.end)
        launches: Counter[str] = Counter(event.name for event in kernels)
        times = dict.fromkeys(launches, 0.0)
        ended = kernels[0].time_range.start
        for event in kernels:
            times[event.name] += event.time_range.end - ended
            ended = event.time_range.end
        return {name: (launches[name] / STEPS, times[name] / STEPS) for name in launches}
