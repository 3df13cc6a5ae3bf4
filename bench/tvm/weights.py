"""Seeded weights that keep a model's activations near 1."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Drawing a billion numbers is slow, so they repeat, with a period that divides no size.
_PERIOD = 1_000_003
# A scale serves 32 codes, which lie about 4.6 from their zero point.
_SCALE_OF_CODES = 32**-0.5 / 4.6


def random_weights(shapes: dict[str, list[int]], dtype: str) -> Iterator[NDArray[Any]]:
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        count = min(int(np.prod(shape)), _PERIOD)
        if name.endswith(".codes"):
            yield np.resize(random.integers(2**32, size=count, dtype="uint32"), shape)
            continue
        values = random.standard_normal(count, np.float32)
        values *= shape[-1] ** -0.5 if len(shape) > 1 else 0.1
        values *= _SCALE_OF_CODES if name.endswith(".scales") else 1
        values += len(shape) == 1 and name.endswith("weight")
        yield np.resize(values.astype(dtype), shape)
