"""byoblas.formats on NumPy's arrays. oracles_test.py compares it with other people's decoders."""

import pickle

import byoblas
import ml_dtypes
import numpy as np
import pytest
from byoblas import formats

FLOATS = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}


def graph_of(weight, k, **options):
    b = byoblas.Builder()
    return b.build(weight.linear(b, b.input("x", "float32", [-1, k]), "w", "float32", **options))


def values_of(weight, k):
    return graph_of(weight, k)(np.eye(k, dtype="float32")).swapaxes(-1, -2)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("float32")


@pytest.mark.parametrize("format", ["uint4", "int4", "uint8", "int8"])
@pytest.mark.parametrize(("k", "group"), [(64, 32), (45, 16), (7, -1), (5, 128)])
def test_integers_are_within_half_a_step(format, k, group):
    weight = normal(2, 5, k)
    for symmetric in [True, False] if format.startswith("uint") else [True]:
        quantized = formats.quantize(weight, format, group, symmetric=symmetric)
        steps = np.repeat(quantized.scale, k if group == -1 else group, -1)[..., :k]
        assert (abs(values_of(quantized, k) - weight) <= 0.5001 * steps).all()
        assert steps.max() <= abs(weight).max() / (2 ** (int(format[-1]) - 1) - 1)


@pytest.mark.parametrize("format", FLOATS)
def test_floats_round_as_ml_dtypes_does(format):
    weight = normal(6, 96) ** 3
    quantized = formats.quantize(weight, format, 32)
    steps = np.repeat(quantized.scale, 32, -1)
    expected = (weight / steps).astype(FLOATS[format]).astype("float32") * steps
    np.testing.assert_array_equal(values_of(quantized, 96), expected)


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16])
def test_a_group_of_zeros_stays_so(dtype):
    quantized = formats.quantize(np.zeros((3, 64), dtype), group_size=32)
    assert quantized.scale.dtype == dtype
    assert not values_of(quantized, 64).any()


def test_operands_may_be_inputs_and_survive_a_pickle_as_constants():
    x, weight = normal(3, 64), formats.quantize(normal(8, 64), group_size=32, symmetric=False)
    expected = pickle.loads(pickle.dumps(graph_of(weight, 64)))(x)
    np.testing.assert_array_equal(
        graph_of(weight, 64, inputs=True)(x, *weight.operands.values()), expected
    )
    np.testing.assert_allclose(expected, x @ values_of(weight, 64).T, atol=1e-5)


def test_layouts_that_our_kernels_read_are_not_copied():
    blocks, scales = np.zeros((4, 2, 16), "uint8"), np.full((4, 2), 127, "uint8")
    floats = np.ones(8, "float16")
    for weight, scale in [
        (formats.from_mxfp4(blocks, scales), scales),
        (formats.from_matmul_nbits(blocks, floats, k=50, bits=4, block_size=32), floats),
    ]:
        assert np.shares_memory(weight.codes, blocks) and np.shares_memory(weight.scale, scale)


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32}
GROUP = {"targets": ["Linear"], "weights": {"num_bits": 4, "strategy": "group", "group_size": 32}}
COMPRESSED = {"quant_method": "compressed-tensors", "config_groups": {"group_0": GROUP}}
SCATTERED = np.arange(64, dtype="int32") % 2


def load(config, **changes):
    tensors = {
        "qweight": np.zeros((8, 16), "int32"),
        "qzeros": np.full((2, 2), 0x77777777, "int32"),
        "scales": np.ones((2, 16), "float16"),
        "g_idx": np.arange(64, dtype="int32") // 32,
    } | changes
    return formats.from_checkpoint(
        {f"up.{key}": value for key, value in tensors.items()}, "up", config
    )


def test_symmetric_zeros_become_a_zero_point_that_depends_on_the_version():
    assert (load(GPTQ).zero, load(GPTQ).zero_point) == (None, 8)
    assert load(GPTQ | {"checkpoint_format": "gptq_v2"}).zero_point == 7


def test_a_zero_of_0_borrows_from_its_neighbour_in_version_1():
    stored = np.full((2, 2), 0x12348503 - 0x11111111, "int32")
    assert load(GPTQ, qzeros=stored).zero[:8, 0].tolist() == [3, 0, 5, 8, 4, 3, 2, 1]


def test_of_several_patterns_the_first_in_the_alphabet_counts():
    groups = {
        name: {"targets": [f"re:{name}"], "weights": {"num_bits": 8, "strategy": strategy}}
        for name, strategy in [("up", "tensor"), (".*", "channel")]
    }
    tensors = {"weight": np.ones((4, 8), "int8"), "weight_scale": np.ones((4, 1), "float32")}
    assert load(COMPRESSED | {"config_groups": groups}, **tensors).block == (1, -1)


def test_fp8_scales_may_be_a_channels():
    scale = np.array([[1], [2], [3]], "float32")
    weight = load(
        {"quant_method": "fp8"}, weight=np.ones((3, 4), FLOATS["e4m3"]), weight_scale=scale
    )
    np.testing.assert_array_equal(values_of(weight, 4), scale.repeat(4, 1))


def test_mxfp4_is_found_in_a_checkpoint():
    tensors = {
        "up_blocks": np.full((2, 1, 16), 0x33, "uint8"),
        "up_scales": np.array([[127], [129]], "uint8"),
    }
    weight = formats.from_checkpoint(tensors, "up", {"quant_method": "mxfp4"})
    assert values_of(weight, 32).tolist() == [[1.5] * 32, [6] * 32]


@pytest.mark.parametrize("fuse", ["0", "1"])
def test_sums_that_only_the_factor_brings_into_range_stay_finite(fuse):
    sixes, scale = np.full((2, 32), 0x77, "uint8"), np.full((2, 4), 448, FLOATS["e4m3"])
    weight = formats.QuantizedWeight(sixes, scale, None, "e2m1", (1, 16), factor=2.0**-12)
    b = byoblas.Builder()
    y = weight.linear(b, b.input("x", "float16", [1, 64]), "w", "float16")
    assert b.build(y, options={"fuse": fuse})(np.ones((1, 64), "float16")).tolist() == [[42, 42]]


def test_a_pattern_overrides_the_settings_of_its_layers():
    dynamic = {"+:down": {"group_size": 16}, "+:u.": {"group_size": 32}}
    assert load(GPTQ | {"group_size": 128, "dynamic": dynamic}).block == (1, 32)


@pytest.mark.parametrize(
    ("config", "changes", "words"),
    [
        (GPTQ, {"g_idx": SCATTERED}, "act-order"),
        (GPTQ | {"bits": 3}, {}, "3-bit"),
        (GPTQ | {"checkpoint_format": "marlin"}, {}, "'marlin'"),
        ({"quant_method": "awq", "version": "GEMV", "group_size": 32}, {}, "'gemv'"),
        ({"quant_method": "bitsandbytes"}, {}, "'bitsandbytes'"),
        (COMPRESSED, {"weight_g_idx": SCATTERED}, "act-order"),
        (COMPRESSED | {"transform_config": {"config_groups": {"u": {}}}}, {}, "rotated"),
        (COMPRESSED | {"sparsity_config": {"format": "sparse-24-bitmask"}}, {}, "sparse-24"),
    ],
)
def test_what_cannot_be_taken_is_refused_by_name(config, changes, words):
    with pytest.raises(byoblas.UnsupportedError, match=f"^up: .*{words}"):
        load(config, **changes)


@pytest.mark.parametrize(
    ("config", "changes", "words"),
    [
        (GPTQ | {"group_size": 16}, {}, r"scales: expected the shape \[4, 16\], but got \[2, 16\]"),
        (GPTQ | {"group_size": 0}, {}, "a positive group size"),
        (
            GPTQ,
            {"qweight": np.zeros((8, 16), "float32")},
            "expected int32 or uint32, but got float32",
        ),
        (GPTQ, {"qzeros": None}, "no tensor up.qzeros"),
        ({"bits": 4}, {}, "no 'quant_method'"),
    ],
)
def test_tensors_that_do_not_fit_say_what_was_expected(config, changes, words):
    with pytest.raises(byoblas.InvalidArgumentError, match=f"^up: .*{words}"):
        load(config, **changes)


@pytest.mark.parametrize("weight", [np.full((2, 2), np.nan), np.ones(4), np.ones((2, 2), "int8")])
def test_quantize_refuses_what_is_no_matrix_of_finite_floats(weight):
    with pytest.raises(byoblas.InvalidArgumentError, match="expected a"):
        formats.quantize(weight)
