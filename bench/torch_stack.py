"""The feed-forward stacks of stacks.cc in PyTorch: eager, under a CUDA graph, and compiled."""

import itertools
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch  # type: ignore[import-not-found, unused-ignore]
from torch import Tensor
from torch.nn import functional  # type: ignore[import-not-found, unused-ignore]

VERSIONS = {"PyTorch": str(torch.__version__)}
DEVICE = "cuda"
EPSILON = 1e-5
WARM_UP_CALLS = 3

Block = tuple[Tensor, ...]  # Norm, up and down weights; then their biases, unless gated.
Forward = Callable[[Tensor, list[Block]], Tensor]


@dataclass(frozen=True)
class Workload:
    """The `parameters` of a case, as the C++ side recorded them."""

    blocks: int
    width: int
    hidden: int
    gated: int
    m: int
    tanh: int
    copies: int
    calls: int
    rounds: int
    lead_in_milliseconds: int


def _uniform(dtype: torch.dtype, *shape: int, mean: float = 0, variance: float = 1) -> Tensor:
    spread = math.sqrt(3 * variance)
    return torch.empty(shape, dtype=dtype, device=DEVICE).uniform_(mean - spread, mean + spread)


def _random_block(work: Workload, dtype: torch.dtype) -> Block:
    up_rows = 2 * work.hidden if work.gated else work.hidden
    biases = () if work.gated else (work.width, work.hidden, work.width)
    return (
        _uniform(dtype, work.width, mean=1, variance=0.02),
        _uniform(dtype, up_rows, work.width, variance=1 / work.width),
        _uniform(dtype, work.width, work.hidden, variance=1 / work.hidden),
        *(_uniform(dtype, size, variance=0.1) for size in biases),
    )


def _gated_branch(x: Tensor, block: Block) -> Tensor:
    norm, up, down = block
    normed = functional.rms_norm(x, norm.shape, norm, EPSILON)
    gate, value = functional.linear(normed, up).chunk(2, dim=-1)
    return functional.linear(functional.silu(gate) * value, down)


def _branch(work: Workload, x: Tensor, block: Block) -> Tensor:
    """What a block adds to x. The biases stand apart, for the compiler to place."""
    if work.gated:
        return _gated_branch(x, block)
    norm, up, down, norm_bias, up_bias, down_bias = block
    normed = functional.layer_norm(x, norm.shape, norm, norm_bias, EPSILON)
    hidden = functional.linear(normed, up) + up_bias
    hidden = functional.gelu(hidden, approximate="tanh" if work.tanh else "none")
    return functional.linear(hidden, down) + down_bias


def _eager_branch(work: Workload, x: Tensor, block: Block) -> Tensor:
    """The same with what cuBLASLt fuses: the biases, and the tanh form of GELU."""
    if work.gated:
        return _gated_branch(x, block)
    norm, up, down, norm_bias, up_bias, down_bias = block
    normed = functional.layer_norm(x, norm.shape, norm, norm_bias, EPSILON)
    if work.tanh:
        hidden = torch._addmm_activation(up_bias, normed, up.t(), use_gelu=True)
    else:
        hidden = functional.gelu(functional.linear(normed, up, up_bias))
    return functional.linear(hidden, down, down_bias)


def _chain(step: Callable[[Tensor, Block], Tensor]) -> Forward:
    def forward(x: Tensor, stack: list[Block]) -> Tensor:
        for block in stack:
            x = step(x, block)
        return x

    return forward


def _compiled(work: Workload, dtype: torch.dtype) -> Forward:
    """One compiled block serves every layer. It is cut where the cut prevents no fusion."""
    options = {"coordinate_descent_tuning": work.m == 1}
    compile_block = torch.compile(fullgraph=True, dynamic=False, options=options)

    def whole_block(x: Tensor, block: Block) -> Tensor:
        return x + _branch(work, x, block)

    def shifted_block(x: Tensor, pending: Tensor, block: Block) -> tuple[Tensor, Tensor]:
        x = x + pending
        return x, _branch(work, x, block)

    # At m = 1 the compiler writes the matmuls itself, and the residual joins the one before it.
    if work.m == 1:
        return _chain(compile_block(whole_block))

    # Otherwise the residual joins the next block's norm.
    step = compile_block(shifted_block)
    nothing = torch.zeros(work.m, work.width, dtype=dtype, device=DEVICE)

    def forward(x: Tensor, stack: list[Block]) -> Tensor:
        pending = nothing
        for block in stack:
            x, pending = step(x, pending, block)
        return x + pending

    return forward


def _plain(forward: Forward, x: Tensor, stack: list[Block]) -> Callable[[], Tensor]:
    return lambda: forward(x, stack)


def _graphed(forward: Forward, x: Tensor, stack: list[Block]) -> Callable[[], Tensor]:
    for _ in range(WARM_UP_CALLS):
        forward(x, stack)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        output = forward(x, stack)
    output.fill_(math.nan)

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay


def _verify(got: Tensor, expected: Tensor, matmuls: int) -> None:
    """By the rule of reference.cc, on every row."""
    typical = expected.square().mean(dim=-1, keepdim=True).sqrt()
    allowed = 4 * torch.finfo(got.dtype).eps * math.sqrt(matmuls) * (expected.abs() + typical)
    wrong = got.numel() - int(((got.double() - expected).abs() <= allowed).sum())
    if wrong:
        raise ValueError(f"{wrong} of {got.numel()} values differ from the f64 reference")


def _leave_card() -> None:
    """Leaves the card idle, and unused memory to the other cases."""
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


class Peer:
    """One case. Constructing it compiles, and loads every kernel, on a stack of one block."""

    def __init__(self, dtype: str, parameters: dict[str, int]) -> None:
        torch.manual_seed(0)
        torch.set_grad_enabled(False)
        torch.cuda.set_stream(torch.cuda.Stream())
        work = self._work = Workload(**parameters)
        self._dtype = getattr(torch, dtype)
        eager = _chain(lambda x, block: x + _eager_branch(work, x, block))
        self._ways = {
            "PyTorch eager": (_plain, eager),
            "PyTorch graph": (_graphed, eager),
            "PyTorch compiled graph": (_graphed, _compiled(work, self._dtype)),
        }
        self.errors: list[str] = []
        # A CUDA graph keeps alive neither its operands nor cuBLAS's workspace, and the end of any
        # graph may free that. So nothing goes until the timing is over.
        self._kept: list[object] = []
        self._enter(blocks=1, copies=1)
        _leave_card()

    def measure(self) -> dict[str, float]:
        """Wall microseconds for one call, by way."""
        microseconds = self._race(self._enter(self._work.blocks, self._work.copies))
        self._kept.clear()
        _leave_card()
        return microseconds

    def _enter(self, blocks: int, copies: int) -> dict[str, Iterator[Callable[[], Tensor]]]:
        """For each way, a rotation through copies of the weights. Drops a way that fails."""
        work = self._work
        x = _uniform(self._dtype, work.m, work.width)
        stacks = [[_random_block(work, self._dtype) for _ in range(blocks)] for _ in range(copies)]
        expected = x.double()
        for block in stacks[0]:
            expected = expected + _branch(work, expected, tuple(p.double() for p in block))
        rotations: dict[str, Iterator[Callable[[], Tensor]]] = {}
        for name, (bind, forward) in list(self._ways.items()):
            try:
                calls = [bind(forward, x, stack) for stack in stacks]
                self._kept.append((x, stacks, calls))
                _verify(calls[0](), expected, 2 * blocks)
                rotations[name] = itertools.cycle(calls)
            except Exception as error:
                self.errors.append(f"{name}: {type(error).__name__}: {error}")
                del self._ways[name]
        return rotations

    def _race(self, rotations: dict[str, Iterator[Callable[[], Tensor]]]) -> dict[str, float]:
        def run_calls(name: str) -> float:
            torch.cuda.synchronize()
            start = time.perf_counter()
            for call in itertools.islice(rotations[name], self._work.calls):
                call()
            torch.cuda.synchronize()
            return (time.perf_counter() - start) * 1e6 / self._work.calls

        def run_round(name: str) -> float:
            settled = time.perf_counter() + self._work.lead_in_milliseconds / 1e3
            while time.perf_counter() < settled:
                run_calls(name)
            return run_calls(name)

        samples: dict[str, list[float]] = {name: [] for name in rotations}
        order, shuffler = list(rotations), random.Random(0)
        for _ in range(1 + self._work.rounds):
            shuffler.shuffle(order)
            for name in order:
                samples[name].append(run_round(name))
        if self._work.lead_in_milliseconds:
            time.sleep(1.5)  # As kRest in stacks.cc.
        return {name: statistics.median(times[1:]) for name, times in samples.items()}
