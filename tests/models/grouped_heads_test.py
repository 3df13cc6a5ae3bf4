"""Query heads that share a key head become its rows, but only where that means the same."""

import pytest
import torch
import torch.nn.functional as F
import transformers
from compiling import assert_close, fresh_compiler, placed  # noqa: F401
from families import DECODER
from torch.profiler import ProfilerActivity, profile

BATCH, HEADS, GROUP, LENGTH, WIDTH = 22, 2, 3, 24, 16


def repeated(x):
    batch, heads, length, width = x.shape
    return x[:, :, None].expand(-1, -1, GROUP, -1, -1).reshape(batch, heads * GROUP, length, width)


def tiled(x):
    return x[:, None].expand(-1, GROUP, -1, -1, -1).reshape(BATCH, -1, LENGTH, WIDTH)


def attend(q, k, v, mask, **options):
    return F.scaled_dot_product_attention(q, repeated(k), repeated(v), mask, **options)


def written_later(q, k, v, mask):
    keys, values = repeated(k), repeated(v)
    k.neg_()
    return F.scaled_dot_product_attention(q, keys, values, mask)


def copy_written(q, k, v, mask):
    keys = repeated(k)
    keys[:, 1] = 0
    return F.scaled_dot_product_attention(q, keys, repeated(v), mask)


def heads_first(q, *rest):
    return attend(q.transpose(0, 1).contiguous().transpose(0, 1), *rest).transpose(0, 1)


def operands(tokens=1, mask=(BATCH, 1, 1), length=LENGTH, batch=BATCH):
    q = torch.randn(batch, HEADS * GROUP, tokens, WIDTH)
    k, v = torch.randn(2, batch, HEADS, length, WIDTH)
    return [placed(x.clone()) for x in (q, k, v, torch.randn(*mask, length))]


def heads_attended_by(call):
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as profiler:
        call()
    events = (e for e in profiler.events() if e.name.startswith("aten::_scaled_dot_product"))
    return {event.input_shapes[0][1] for event in events}


# A function, how its operands differ from a step of decoding, and whether its heads are folded.
CASES = {
    "an additive mask": (attend, {}, True),
    "a boolean mask and a scale": (lambda *x: attend(*x[:3], x[3] > -1, scale=0.1), {}, True),
    "a mask of two axes": (attend, {"mask": [1]}, True),
    "no mask": (lambda *x: attend(*x[:3], None), {}, True),
    "two in a row": (lambda q, *rest: attend(attend(q, *rest), *rest), {}, True),
    "a cache that is written after the copy": (written_later, {}, True),
    "a copy that is written": (copy_written, {}, False),
    "a mask for each head": (attend, {"mask": [BATCH, HEADS * GROUP, 1]}, False),
    "two tokens": (attend, {"tokens": 2}, False),
    "too few heads to fill a card": (attend, {"batch": BATCH - 1, "mask": [1]}, False),
    "causal": (lambda *x: attend(*x[:3], None, is_causal=True), {}, False),
    "heads in another order": (
        lambda q, k, v, mask: F.scaled_dot_product_attention(q, repeated(k), tiled(v), mask),
        {},
        False,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_attention_keeps_its_values(name):
    function, differences, is_folded = CASES[name]
    inputs = operands(**differences)
    expected = function(*(x.clone() for x in inputs))
    compiled = torch.compile(function, backend="byoblas", fullgraph=True)
    assert_close(compiled(*inputs), expected)
    assert heads_attended_by(lambda: compiled(*inputs)) == {HEADS if is_folded else HEADS * GROUP}


def test_the_result_keeps_its_layout():
    inputs = operands()
    actual, expected = torch.compile(heads_first, backend="byoblas")(*inputs), heads_first(*inputs)
    assert_close(actual, expected)
    assert actual.stride()[:2] == expected.stride()[:2]


def test_a_cache_may_grow():
    compiled = torch.compile(attend, backend="byoblas", fullgraph=True)
    for length in (5, 6, 19, 32):
        inputs = operands(length=length)
        assert_close(compiled(*inputs), attend(*inputs))
    assert heads_attended_by(lambda: compiled(*inputs)) == {HEADS}


def test_llama_decodes_from_a_static_cache_with_a_padded_prompt():
    # On the CPU, the back end takes at most 16 rows.
    config = transformers.LlamaConfig(**DECODER | {"num_attention_heads": 8})
    model = placed(transformers.LlamaForCausalLM(config).eval())
    tokens = placed(torch.randint(config.vocab_size, (16, 7)))
    mask = torch.ones_like(tokens)
    mask[0, :2] = 0

    def last_step(decode):
        cache = transformers.StaticCache(config, max_cache_len=16)
        model(tokens[:, :6], attention_mask=mask[:, :6], past_key_values=cache, use_cache=True)
        return lambda: decode(tokens[:, 6:], attention_mask=mask, past_key_values=cache)[0]

    compiled = torch.compile(model, backend="byoblas", fullgraph=True)
    assert_close(last_step(compiled)(), last_step(model)())
    assert heads_attended_by(last_step(compiled)) == {config.num_key_value_heads}
