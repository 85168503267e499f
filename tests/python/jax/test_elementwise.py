"""Elementwise primitives and conversions give XLA's results, in corner cases too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from values import compare, corner_pairs, corners, dtypes, in_kernel, small_numbers

COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]
LOGIC = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lambda x, y: ~x]
EXTREMES = [lax.min, lax.max, lambda x, y: lax.clamp(x, y, x[::-1, ::-1])]
ARITHMETIC = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lambda x, y: (-x, lax.sign(x), abs(x))]
SHIFTS = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
PLAIN = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64"


def test_bools():
    compare([*COMPARISONS, *LOGIC, *EXTREMES, jnp.add, jnp.multiply], *corner_pairs("bool"))


@dtypes("uint8 int32", full="int8 int16 uint16 uint32 int64 uint64")
def test_integers(dtype):
    others = [
        lax.mulhi,
        jnp.floor_divide,
        jnp.mod,
        lambda x, y: (lax.population_count(x), lax.clz(x)),
        lambda x, y: (lax.square(x), x**0, x**5),
        lambda x, y: lax.select_n(x, x, y, x ^ y),
        lambda x, y: lax.mul(x, y, out_dtype=jnp.float32),
    ]
    compare([*COMPARISONS, *LOGIC, *EXTREMES, *ARITHMETIC, *SHIFTS, *others], *corner_pairs(dtype))


@dtypes("bfloat16 float32", full="float16 float64")
def test_exact_functions_of_floats(dtype):
    others = [
        lax.nextafter,
        lambda x, y: (lax.floor(x), lax.ceil(x), lax.round(x), jnp.round(x)),
        lambda x, y: (lax.is_finite(x), jnp.isnan(x), jnp.signbit(x), jnp.copysign(x, y)),
        lambda x, y: (lax.square(x), x**0, x**-1, pl.reciprocal(x), lax.sqrt(x)),
        lambda x, y: [lax.reduce_precision(x, *bits) for bits in [(5, 2), (8, 0), (3, 60)]],
        lambda x, y: lax.stop_gradient(lax.optimization_barrier(jnp.copy(x))),
    ]
    compare([*COMPARISONS, *ARITHMETIC, *others], *corner_pairs(dtype))


@dtypes("float32", full="float16 bfloat16 float64")
def test_extremes_of_floats(dtype):
    compare(EXTREMES, *corner_pairs(dtype))


@dtypes("float32", full="float16 bfloat16 float64")
def test_rounded_functions_of_floats(dtype):
    names = "rsqrt cbrt exp expm1 log log1p logistic erf erfc erf_inv sin cos tan asin acos atan"
    names += " sinh cosh tanh asinh acosh atanh"
    tiny = float(jnp.finfo(dtype).tiny)
    compare([getattr(lax, name) for name in names.split()], corners(dtype), ulps=16, atol=tiny)
    powers = [lax.pow, lax.atan2, lambda x, y: (x**3, x**-2, lax.pow(x, (y > 1) * 5 - 2))]
    compare(powers, *corner_pairs(dtype), ulps=4, atol=tiny)


def test_functions_that_xla_only_approximates():
    x = np.linspace(-30, 30, 121, dtype=np.float32)
    results = in_kernel(
        lambda x: (lax.exp2(x), triton.approx_tanh(x), pl.reciprocal(x + 31, approx=True)), x
    )
    x = x.astype(np.float64)
    np.testing.assert_allclose(results, [np.exp2(x), np.tanh(x), 1 / (x + 31)], rtol=1e-6)


@dtypes("float32", full="float64")
def test_gamma_functions(dtype):
    x = np.r_[corners(dtype), np.linspace(-20.3, 20.3, 100), 1e-20].astype(dtype)
    compare([lax.lgamma, lax.digamma], x, ulps=64, atol=64 * np.finfo(dtype).eps)


@pytest.mark.full
def test_functions_that_iterate():
    x, y = np.meshgrid(*[np.linspace(0.1, 6, 8, dtype=np.float32)] * 2)
    functions = [lax.igamma, lax.igammac, lambda x, y: lax.betainc(x, y, x / 7)]
    compare([*functions, lambda x, y: lax.bessel_i0e(x)], x, y, ulps=256, atol=1e-6)


@pytest.mark.compat
def test_operands_broadcast():
    functions = [
        lambda x, y: lax.sub(x[:, :1], y[:1]),
        lambda x, y: lax.eq(x[:, :1], y[:1]),
        lambda x, y: lax.lt(x[0, 0], y),
        lambda x, y: lax.clamp(0, x, y[0, 0]),
        lambda x, y: lax.select_n(x[0, 0] > 0, x, y),
        lambda x, y: lax.select_n(x[1, 1], x, y, -y),
    ]
    compare(functions, small_numbers("int32", 3, 5), small_numbers("int32", 3, 5, seed=1))


@dtypes("int32 float32", full=PLAIN.replace(" int32", "").replace(" float32", ""))
def test_conversions(dtype):
    compare([lambda x: [x.astype(other) for other in PLAIN.split()]], corners(dtype), x64=True)


@dtypes("bfloat16", full="float16")
def test_conversions_of_every_half(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(jnp.dtype(dtype))
    compare([lambda x: [x.astype(other) for other in ("bool", "int8", "uint32", "float32")]], every)


@dtypes("int16", full="uint8 int32 uint64")
def test_bitcasts(dtype):
    def bitcast_to_all(x):
        others = [jnp.dtype(name) for name in ["int4", *PLAIN.split()[1:]]]
        columns = [max(other.itemsize // x.itemsize, 1) for other in others]
        parts = [x[:, :count] if count > 1 else x for count in columns]
        return list(map(lax.bitcast_convert_type, parts, others))

    info = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(info.min, info.max, (5, 8), dtype)
    compare([bitcast_to_all], x, x64=True)


@dtypes("int4", full="uint4 int2 uint2")
def test_integers_of_less_than_a_byte(dtype):
    def convert(x, y):
        others = ["int8", "uint32", "bfloat16", "int4", "uint4"]
        return [x.astype(other) for other in others]

    compare([*COMPARISONS, *LOGIC, lax.add, lax.sub, lax.mul, convert], *corner_pairs(dtype))
    numbers = np.nan_to_num(corners("float32"))
    compare([lambda x, y: (x.astype(dtype), y.astype(dtype))], numbers, corners("int32"))


@dtypes(
    "float8_e4m3fn float8_e5m2",
    full="float8_e3m4 float8_e4m3 float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz float4_e2m1fn",
)
def test_floats_of_at_most_a_byte(dtype):
    dtype = jnp.dtype(dtype)
    every = np.arange(2 ** jnp.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    singles = np.r_[halves, np.nextafter(halves, np.float32(0)), corners("float32")]
    singles = singles[~np.isnan(singles)]
    x, y = np.meshgrid(every, every)

    def compute(singles, x, y):
        return (
            singles.astype(dtype),
            x.astype(jnp.float32),
            x + y,
            x * y,
            x < y,
            x.T,
            jnp.isfinite(x),
        )

    with np.errstate(all="ignore"):
        wide_x, wide_y = x.astype(np.float32), y.astype(np.float32)
        sums, products = (wide_x + wide_y).astype(dtype), (wide_x * wide_y).astype(dtype)
        expected = [singles.astype(dtype), wide_x, sums, products, wide_x < wide_y, y]
        expected.append(np.isfinite(wide_x))
    for result, wanted in zip(in_kernel(compute, singles, x, y), expected, strict=True):
        np.testing.assert_array_equal(result.astype(np.float32), wanted.astype(np.float32))


def test_what_has_no_translation_names_its_line():
    def kernel(x_ref, out_ref):
        out_ref[...] = lax.zeta(x_ref[...], x_ref[...])

    line = kernel.__code__.co_firstlineno + 1
    x = jnp.ones(4)
    with pytest.raises(NotImplementedError, match=rf"test_elementwise.py:{line}: .* zeta"):
        jax.block_until_ready(pl.pallas_call(kernel, out_shape=x)(x))
