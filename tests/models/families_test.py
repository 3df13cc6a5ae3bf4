"""Models that we did not write give their own results through torch.compile."""

import byoblas
import pytest
import torch
from compiling import DTYPE, assert_close, fresh_compiler, operators_run_by, placed  # noqa: F401
from families import FAMILIES, assert_nothing_was_left, census, inputs_of, make


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_matches_and_leaves_nothing_beside_a_matmul(name):
    # In f16, T5 clamps each residual, which parts its last norms from every matmul.
    dtype = torch.bfloat16 if (name, DTYPE) == ("t5", torch.float16) else DTYPE
    model, inputs = placed(make(name), dtype), placed(inputs_of(name), dtype)
    report = byoblas.torch.report(model, **inputs)
    assert_nothing_was_left(report, census(name, model, inputs))

    compiled = torch.compile(model, backend="byoblas", fullgraph=True)
    assert_close(compiled(**inputs)[0], model(**inputs)[0])
    ran = operators_run_by(lambda: compiled(**inputs))
    assert ran.count("byoblas::fused") == len(report.subgraphs)
    assert not {"aten::mm", "aten::addmm"} & set(ran)


@pytest.mark.parametrize("name", ["llama", "gemma", "phi", "gpt2", "bert"])
def test_the_casts_of_16_bits_hide_nothing(name):
    model, inputs = make(name).bfloat16(), inputs_of(name, length=4)
    assert_nothing_was_left(byoblas.torch.report(model, **inputs), census(name, model, inputs))


def test_names_are_the_models_own_and_static_tokens_are_no_weights():
    model, inputs = placed(make("llama")), placed(inputs_of("llama"))
    torch._dynamo.mark_static_address(inputs["input_ids"])
    names = ["lm_head", "model.layers.0.mlp"]
    for function in (model, model.forward):
        report = byoblas.torch.report(function, leave_out=names, **inputs)
        assert report.matmuls_taken == 15 - 4
    compiled = torch.compile(model, backend="byoblas", options={"leave_out": names})
    compiled(**inputs)
    assert operators_run_by(lambda: compiled(**inputs)).count("aten::mm") == 4


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_one_compilation_serves_every_size_with_one_call_between_attentions(name):
    model = placed(make(name))
    compiled = torch.compile(model, backend="byoblas", dynamic=True, fullgraph=True)
    compiled(**placed(inputs_of(name)))
    with torch.compiler.set_stance("fail_on_recompile"):
        for batch, length in ((3, 7), (5, 2), (2, 33)):
            inputs = placed(inputs_of(name, batch, length))
            assert_close(compiled(**inputs)[0], model(**inputs)[0])
    assert operators_run_by(lambda: compiled(**inputs)).count("byoblas::fused") == 3
