"""The whole models that are timed under torch.compile, and their targets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Side:
    name: str
    backend: str
    mode: str | None = None
    quantizes: bool = False
    leave_out: tuple[str, ...] = ()


INDUCTOR = Side("Inductor", "inductor")
BYOBLAS = Side("byoblas", "byoblas")
AUTOTUNED = Side("Inductor, max-autotune", "inductor", "max-autotune-no-cudagraphs")
FOUR_BITS = Side("byoblas, 4 bits", "byoblas", quantizes=True)
FLOAT_HEAD = Side("byoblas, 4 bits but the head", "byoblas", quantizes=True, leave_out=("lm_head",))
THEIR_TREES = Side("Inductor, reduce-overhead", "inductor", "reduce-overhead")
OUR_TREES = Side("byoblas, reduce-overhead", "byoblas", "reduce-overhead")


@dataclass(frozen=True)
class Contest:
    target: float = 1
    ours: Side = BYOBLAS
    peer: Side = INDUCTOR


@dataclass(frozen=True)
class Case:
    """A length of 1 is a step of decoding, with a static cache."""

    model: str
    batch: int
    length: int
    contests: tuple[Contest, ...] = (Contest(),)
    dtype: str = "bfloat16"

    @property
    def name(self) -> str:
        work = (
            f"decode at batch {self.batch}" if self.length == 1 else f"{self.batch}×{self.length}"
        )
        return f"{self.model}, {work}" + ", f32" * (self.dtype == "float32")

    @property
    def sides(self) -> list[Side]:
        return list(dict.fromkeys(side for c in self.contests for side in (c.peer, c.ours)))


CASES = [
    Case(
        "Llama 1B",
        1,
        1,
        (Contest(1.45), Contest(peer=AUTOTUNED), Contest(1.8, FOUR_BITS), Contest(ours=FLOAT_HEAD)),
    ),
    Case("Llama 1B", 8, 1, (Contest(1.45),)),
    Case("Llama 1B", 32, 1, (Contest(1.25),)),
    Case("Llama 1B", 1, 512),
    Case("Qwen3 0.6B", 1, 1),
    Case("GPT-2", 1, 1, (Contest(1.65), Contest(ours=OUR_TREES, peer=THEIR_TREES))),
    Case("GPT-2", 4, 500),
    Case("BERT base", 1, 128, (Contest(1.3),)),
    Case("BERT base", 16, 512),
    Case("BERT base", 1, 128, dtype="float32"),
]
