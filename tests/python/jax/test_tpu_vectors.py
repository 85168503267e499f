"""The operations on values that `pltpu` adds to those of `jax.lax`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from support import run

WORDS = np.random.default_rng(0).integers(0, 2**32, (8, 128), dtype=np.uint32)


def check(function, operands, expected):
    """`function` maps the values of a kernel's inputs to a list of those of its outputs."""

    def kernel(*refs):
        results = function(*(ref[...] for ref in refs[: len(operands)]))
        for ref, result in zip(refs[len(operands) :], results, strict=True):
            ref[...] = result

    for got, wanted in zip(run(pl.pallas_call(kernel, expected), *operands), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_roll_einshape_and_hints():
    def function(x, shift):
        pl.delay(10)
        pltpu.trace_value("shift", shift)
        return [
            pltpu.roll(x, 131, 1),
            pltpu.roll(x, shift, 0),
            pltpu.roll(x, -shift, 1, stride=30, stride_axis=0),
            pltpu.einshape("a(bc)->(ca)b", x, b=4),
        ]

    skewed = np.stack([np.roll(row, 30 * i - 11) for i, row in enumerate(WORDS)])
    regrouped = WORDS.reshape(8, 4, 32).transpose(2, 0, 1).reshape(-1, 4)
    expected = [np.roll(WORDS, 131, 1), np.roll(WORDS, 11, 0), skewed, regrouped]
    check(function, [WORDS, np.int32(11)], expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32])
def test_bitcast_packs_rows(dtype):
    rows = np.ascontiguousarray(WORDS.T).view(dtype).T
    check(
        lambda words, rows: [pltpu.bitcast(words, dtype), pltpu.bitcast(rows, jnp.uint32)],
        [WORDS, rows],
        [rows, WORDS],
    )


@pytest.mark.parametrize(
    ("narrow", "wide"), [(np.int8, np.int32), (np.uint16, np.int32), (jnp.bfloat16, np.float32)]
)
def test_pack_and_unpack(narrow, wide):
    words = WORDS & 0xBFFF_BFFF | 0x0100_0100  # As bfloat16, neither NaN nor subnormal.
    parts = np.moveaxis(words.view(narrow).reshape(8, 128, -1), -1, 0).astype(wide)

    def function(words, parts):
        types = {"packed_dtype": narrow, "unpacked_dtype": wide}
        unpacked = [pltpu.unpack_elementwise(words, index=i, **types) for i in range(len(parts))]
        return [jnp.stack(unpacked), pltpu.pack_elementwise(list(parts), packed_dtype=narrow)]

    check(function, [words, parts], [parts, words])


def test_stochastic_rounding_to_bfloat16_adds_the_low_bits_and_truncates():
    x = np.random.default_rng(1).standard_normal(WORDS.shape, np.float32)
    x[0, :4] = [0, 1, np.inf, -np.inf]
    expected = ((x.view(np.uint32) + (WORDS & 0xFFFF)) >> 16).astype(np.uint16)

    def function(x, bits):
        rounded = pltpu.stochastic_round(x, bits, target_dtype=jnp.bfloat16)
        return [jax.lax.bitcast_convert_type(rounded, jnp.uint16)]

    check(function, [x, WORDS], [expected])


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.float8_e4m3fn])
def test_stochastic_rounding_has_no_bias(dtype):
    def kernel(x_ref, bits_ref, out_ref):
        out_ref[...] = pltpu.stochastic_round(x_ref[...], bits_ref[...], target_dtype=dtype)

    gap = float(jnp.finfo(dtype).eps)
    x = np.full(WORDS.shape, -1 - gap / 4, np.float32)
    got = np.float64(run(pl.pallas_call(kernel, x.astype(dtype)), x, WORDS))
    assert set(got.flat) == {-1, -1 - gap}
    assert abs(got.mean() - x[0, 0]) < gap / 20
