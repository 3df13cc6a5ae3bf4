"""The layouts in which quantisers store one weight."""

from dataclasses import replace

from byoblas._errors import InvalidArgumentError, UnsupportedError
from byoblas._frameworks import Array, dtype_name
from byoblas.formats._arrays import cast, dense, pack, require, unpack, viewed
from byoblas.formats._weight import QuantizedWeight, with_integer_zeros

_WORDS = ("int32", "uint32")

# Where each of eight neighbouring columns lies among the nibbles of an AWQ word.
_AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]


def unsigned_format(bits: int) -> str:
    if bits not in (4, 8):
        raise UnsupportedError(f"{bits}-bit codes are not supported; expected 4 or 8 bits")
    return f"uint{bits}"


def count_groups(k: int, group_size: int) -> int:
    if group_size < 1 and group_size != -1:
        raise InvalidArgumentError(f"expected a positive group size or -1, but got {group_size}")
    return 1 if group_size == -1 else -(-k // group_size)


def refuse_act_order(g_idx: Array | None, group_size: int) -> None:
    """Takes only the indices that put neighbours along k in one group."""
    groups = [] if g_idx is None else g_idx.tolist()
    if any(group != (0 if group_size == -1 else i // group_size) for i, group in enumerate(groups)):
        raise UnsupportedError(
            "act-order is not supported: g_idx scatters each group along k."
            " Quantise without desc_act, or with static groups"
        )


def from_gptq(
    qweight: Array,
    qzeros: Array,
    scales: Array,
    g_idx: Array | None = None,
    *,
    bits: int,
    group_size: int,
    version: int,
) -> QuantizedWeight:
    """GPTQ's tensors, which are transposed into a copy.

    `version` is 2 where the `checkpoint_format` is "gptq_v2", and otherwise 1, whose zeros are
    stored less one. Nothing in the tensors tells the two apart.
    """
    code_format = unsigned_format(bits)
    if version not in (1, 2):
        raise InvalidArgumentError(f"expected GPTQ version 1 or 2, but got {version}")
    require("qweight", qweight, (-1, -1), *_WORDS)
    per_word = 32 // bits
    k, n = qweight.shape[0] * per_word, qweight.shape[1]
    groups = count_groups(k, group_size)
    require("scales", scales, (groups, n))
    require("qzeros", qzeros, (groups, -(-n // per_word)), *_WORDS)
    refuse_act_order(g_idx, group_size)
    if version == 1:
        # The ones were taken from whole words, so a zero of 0 has borrowed from its neighbour.
        qzeros = viewed(qzeros, "int32") + (2**32 - 1) // (2**bits - 1)
    zeros = unpack(qzeros, bits)[:, :n]
    weight = QuantizedWeight(dense(qweight.T), dense(scales.T), None, code_format, (1, group_size))
    return with_integer_zeros(weight, dense(zeros.T))


def from_awq(qweight: Array, qzeros: Array, scales: Array, *, group_size: int) -> QuantizedWeight:
    """The tensors of AWQ's 4-bit GEMM layout, which are reordered into a copy."""
    require("qweight", qweight, (-1, -1), *_WORDS)
    k, words = qweight.shape
    groups = count_groups(k, group_size)
    require("scales", scales, (groups, 8 * words))
    require("qzeros", qzeros, (groups, words), *_WORDS)
    if k % 2 != 0:
        raise UnsupportedError(f"AWQ weights with an odd k are not supported, and this one has {k}")

    def transposed(stored: Array) -> Array:
        return unpack(stored, 4).reshape(-1, 8)[:, _AWQ_PLACES].reshape(-1, 8 * words).T

    weight = QuantizedWeight(
        pack(transposed(qweight), 4), dense(scales.T), None, "uint4", (1, group_size)
    )
    return with_integer_zeros(weight, dense(transposed(qzeros)))


def from_matmul_nbits(
    b: Array,
    scales: Array,
    zero_points: Array | None = None,
    g_idx: Array | None = None,
    *,
    k: int,
    bits: int,
    block_size: int,
) -> QuantizedWeight:
    """The inputs and attributes of ONNX Runtime's MatMulNBits. Only the zeros are copied."""
    code_format = unsigned_format(bits)
    groups = count_groups(k, block_size)
    require("B", b, (-1, groups, block_size * bits // 8), "uint8")
    n = b.shape[0]
    require("scales", scales.reshape(-1), (n * groups,))
    refuse_act_order(g_idx, block_size)
    scale = dense(scales).reshape(n, groups)
    weight = QuantizedWeight(
        dense(b).reshape(n, -1), scale, None, code_format, (1, block_size), 2 ** (bits - 1), k
    )
    if zero_points is None:
        return weight
    if dtype_name(zero_points.dtype) == "uint8":
        require("zero_points", zero_points.reshape(-1), (n * -(-groups * bits // 8),))
        return with_integer_zeros(
            weight, dense(unpack(zero_points.reshape(n, -1), bits)[:, :groups])
        )
    require("zero_points", zero_points.reshape(-1), (n * groups,))
    # These are subtracted before scaling, and ours are added after it.
    zeros = -cast(dense(zero_points).reshape(n, groups), "float32") * cast(scale, "float32")
    return replace(weight, zero=zeros, zero_point=0)


def from_mxfp4(blocks: Array, scales: Array) -> QuantizedWeight:
    """MXFP4 as gpt-oss stores it: [..., n, k / 32, 16] and [..., n, k / 32]. Nothing is copied."""
    require("blocks", blocks, (*scales.shape, 16), "uint8")
    require("scales", scales, tuple(scales.shape), "uint8", "float8_e8m0fnu")
    codes = dense(blocks).reshape(*scales.shape[:-1], -1)
    return QuantizedWeight(codes, viewed(scales, "float8_e8m0fnu"), None, "e2m1", (1, 32))
