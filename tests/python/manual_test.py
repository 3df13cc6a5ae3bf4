"""Runs the examples of docs/python.md and docs/quantized.md, which check their own results."""

import os
import re
from pathlib import Path

import pytest

ON_CARD = "cuda" in os.environ.get("ARRAY_KINDS", "")
PAGES = "".join(Path("docs", name).read_text() for name in ("python.md", "quantized.md"))
EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGES, re.M | re.S)
RUNNABLE = [example for example in EXAMPLES if ON_CARD or "cuda" not in example]


def test_the_page_has_examples():
    assert len(RUNNABLE) >= 3


@pytest.mark.parametrize("example", RUNNABLE, ids=range(len(RUNNABLE)))
def test_example(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example, {})
