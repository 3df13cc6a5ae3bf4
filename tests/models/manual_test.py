"""Runs the examples of the README and of docs/pytorch.md, which check their own results."""

import re
from pathlib import Path

import pytest
from compiling import DEVICE, fresh_compiler, operators_run_by  # noqa: F401


def examples_of(page):
    text = Path(page).read_text()
    return text, re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)


@pytest.mark.skipif(DEVICE != "cpu", reason="it downloads a model, and runs on the CPU")
def test_the_readmes_pretrained_model_generates_the_same_text():
    _, (example, *_) = examples_of("README.md")
    scope = {}
    exec(example, scope)
    assert "byoblas::fused" in operators_run_by(scope["generate"])


def test_the_manual_does_what_it_shows(tmp_path, monkeypatch, capsys):
    text, examples = examples_of("docs/pytorch.md")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})
    assert capsys.readouterr().out.partition(".")[0] in text
