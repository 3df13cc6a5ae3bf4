"""The project's speed targets, and whether a run meets them."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

from records import DTYPES, Case, Results

OURS = "byoblas"
STABLE = "byoblas stable"
TVM = "TVM's procedure"
CUBLASLT = "cuBLASLt"
EMPTY = "empty kernel"
PYTORCH = "PyTorch*"
ADDMM = "_addmm_activation, out="
VENDOR = "byoblas kernels=0"
BARE = "bare cuBLASLt"
TVM_GRAPHS = "TVM, graphs"
INSTALLED = "install(), graphs"
OFFLOADED = "offload, graphs"
SHORTER = "a row fewer"
NANOSECOND = "ns"  # Stands in for a peer where the target is a time.

# The parts into which the sweep's problems are divided. The batched ones are in another part too.
SWEEP_PARTS: dict[str, Callable[[Case], bool]] = {
    "m ≤ 16": lambda case: case.parameters["m"] <= 16,
    "m = 17–512": lambda case: 16 < case.parameters["m"] <= 512,
    "m > 512": lambda case: case.parameters["m"] > 512,
    "Attention's batched GEMMs": lambda case: case.parameters["batch"] > 1,
    "All": lambda case: True,
}


@dataclass(frozen=True)
class Target:
    """Bounds on a ratio of times: on its geometric mean over some cases, and on each case.

    The ratio is the peer's time over ours and the bounds are floors; for a `cost`, it is ours over
    the peer's and they are ceilings.
    """

    work: str
    section: str
    ours: str
    peer: str
    mean: float | None = None
    each: float | None = None
    cost: bool = False
    case: str | None = None  # By default, all of the section's.
    part: str = "All"  # Of SWEEP_PARTS.
    dtypes: tuple[str, ...] = DTYPES

    def cases(self, results: Results, dtype: str) -> list[Case]:
        """Includes any failure of the whole section."""
        return [
            case
            for case in results.section(self.section)
            if not case.name or (case.dtype == dtype and self._covers(case))
        ]

    def ratio(self, case: Case) -> float | None:
        if self.peer == NANOSECOND:
            name = case.fastest(self.ours)
            return None if name is None else 1000 * case.microseconds[name]
        return case.ratio(self.ours, self.peer) if self.cost else case.ratio(self.peer, self.ours)

    def ratios(self, results: Results, dtype: str) -> list[float]:
        ratios = map(self.ratio, self.cases(results, dtype))
        return [ratio for ratio in ratios if ratio is not None]

    def worst(self, ratios: list[float]) -> float:
        return max(ratios) if self.cost else min(ratios)

    def verdict(self, results: Results) -> str:
        if any(case.errors for dtype in self.dtypes for case in self.cases(results, dtype)):
            return "failed"
        by_type = [self.ratios(results, dtype) for dtype in self.dtypes]
        if not all(by_type):
            return "not run"
        if self.mean is None and self.each is None:
            return ""
        met = all(
            self._within(geometric_mean(ratios), self.mean)
            and self._within(self.worst(ratios), self.each)
            for ratios in by_type
        )
        return "met" if met else "missed"

    def _covers(self, case: Case) -> bool:
        return self.case in (None, case.name) and SWEEP_PARTS[self.part](case)

    def _within(self, ratio: float, bound: float | None) -> bool:
        return bound is None or (ratio <= bound if self.cost else ratio >= bound)


def _call_targets(option: str = "") -> list[Target]:
    """The cost of a call, perhaps with one more option."""
    default, capture = f"{OURS} {option}".strip(), f"{OURS} capture=1 {option}".strip()
    suffix = f", {option}" if option else ""
    beside_bare = [
        ("Repeated pointers", "repeated", default),
        ("New pointers", "fresh", default),
        ("New pointers, capture=1", "fresh", capture),
    ]
    return [
        Target(f"Repeated pointers, capture=1{suffix}: host", "repeated", capture, TVM, 4, 3),
        Target(f"12-layer chain, capture=1{suffix}: wall", "chain", capture, TVM, 2.5),
        *(
            Target(f"{work}{suffix}: host", section, ours, CUBLASLT, each=1.1, cost=True)
            for work, section, ours in beside_bare
        ),
    ]


def _stack(case: str, each: float, ours: str = STABLE, peer: str = PYTORCH) -> Target:
    return Target(f"{case}: wall", "stacks", ours, peer, each=each, case=case)


def _offloaded(case: str, each: float) -> Target:
    work = f"{case}, offload, graphs: wall"
    return Target(work, "tvm", OFFLOADED, TVM_GRAPHS, each=each, case=case, dtypes=("float16",))


TARGETS = [
    Target("The sweep, m ≤ 16: device", "sweep", OURS, CUBLASLT, 1.25, part="m ≤ 16"),
    Target("The sweep, m = 17–512: device", "sweep", OURS, CUBLASLT, 1.1, part="m = 17–512"),
    Target("The sweep, every problem: device", "sweep", OURS, CUBLASLT, each=0.97),
    Target("The sweep's control, kernels=0: device", "sweep", VENDOR, CUBLASLT),
    Target("Gated stacks, m = 17–256: wall", "gated", OURS, BARE, 1.05),
    Target("Gated stacks, m = 17: wall", "gated", OURS, SHORTER, each=1.1, cost=True),
    Target(
        "Whole models in TVM, install(), graphs: wall",
        "tvm",
        INSTALLED,
        TVM_GRAPHS,
        each=0.98,
        dtypes=("float16",),
    ),
    _offloaded("Llama 1B, decode", 1.12),
    _offloaded("Llama 1B, prefill of 16", 1.2),
    _offloaded("Llama 1B, prefill of 128", 1.12),
    _offloaded("BERT base, 1×128", 1.2),
    *(_offloaded(f"Imported {name}, 1×16", 1.4) for name in ("DistilBERT", "GPT-2", "SmolLM2")),
    _offloaded("Llama 1B in q4f16_1, decode", 1.1),
    _offloaded("Llama 1B in q4f16_1, prefill of 16", 2),
    Target("m ≤ 16, stable weights: device", "small", STABLE, CUBLASLT, 1.6, 0.98),
    Target("m ≤ 16, not marked stable: device", "small", OURS, CUBLASLT, 1.3, 0.98),
    Target("m = 256–4096, tuned: device", "large", "byoblas tuned", CUBLASLT, 1.03, 0.98),
    Target("m ≤ 16, untuned: device", "rule", "untuned", "tuned", 1.05, cost=True),
    Target("4096³: wall", "square", OURS, CUBLASLT, each=1.02, cost=True),
    *(
        _stack(f"{model}, m={m}", bound)
        for model, bound in (("GPT-2", 2.5), ("Llama 1B", 1.15), ("Llama 8B", 1))
        for m in (1, 16)
    ),
    _stack("Llama 8B, m=1", 0.93, peer="read only*"),
    *(
        _stack(case, 1.05, ours="byoblas*")
        for case in (
            "GPT-2, m=512",
            "GPT-2, m=512, tanh GELU",
            "Llama 1B, m=512",
            "Llama 8B, m=512",
        )
    ),
    Target("A layer with no marks: device", "marks", OURS, STABLE, each=1.04, cost=True),
    Target("Random lengths: wall", "lengths", OURS, TVM, each=1.8),
    Target("1, 4 and 16 threads: wall", "threads", OURS, EMPTY, each=0.85),
    Target("New pointers: host", "fresh", OURS, EMPTY, each=1.2, cost=True),
    Target("A new length, 32 blocks", "planning", OURS, NANOSECOND, each=500_000, cost=True),
    Target("A cached handle, 1–16 threads", "handles", "cached", NANOSECOND, each=20, cost=True),
    *(
        Target(f"A {ours} handle, 1–16 threads", "handles", ours, NANOSECOND, each=300, cost=True)
        for ours in ("bound cuBLAS", "bound cuDNN", "bound cuSOLVER", "bound cuSPARSE")
    ),
    *_call_targets(),
    *_call_targets("kernels=0"),
    *(
        Target(f"Python, {call}, {result}: host", "python", f"{call}, {result}", ADDMM, each=bound)
        for result, bound in (("out=", 2.5), ("allocating", 1))
        for call in ("graph", "linear")
    ),
    Target("Further shapes, stable weights: device", "further", STABLE, CUBLASLT),
    Target("Further shapes, not marked stable: device", "further", OURS, CUBLASLT),
    Target("[k,n] weights, stable: device", "kn", STABLE, CUBLASLT),
    Target("[k,n] weights, not marked stable: device", "kn", OURS, CUBLASLT),
    Target("Exact GELU: device", "gelu", OURS, "byoblas tanh", cost=True),
    Target("Exact GELU: device", "gelu", OURS, "cuBLASLt tanh", cost=True),
]
