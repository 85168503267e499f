"""Elementwise ops."""

from functools import partial

import numpy as np
from support import tf

from .table import (
    ALL_DTYPES,
    ALL_INTEGERS,
    FLOATS,
    HALVES,
    INTEGERS,
    NUMBERS,
    bad,
    bools,
    exact,
    floats,
    good,
    integers,
    left,
    ops,
    raw,
    with_nan,
    without,
)

CORNERS = np.float32(
    [0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 7, 30, -30, np.inf, -np.inf, np.nan]
)
REALS = np.concatenate([CORNERS, 3 * floats(52)])
PAIRS = REALS[:21, None], REALS[:21]

for names in [
    "Neg Abs Sign Floor Ceil Round Square Reciprocal Inv",
    "Sqrt Rsqrt Exp Expm1 Log Log1p",
    "Tanh Sigmoid Sin Cos Tan",
    "Relu Relu6 LeakyRelu Softplus Softsign",
    "Asin Acos Atan Sinh Cosh Asinh Acosh Atanh",
    "IsNan IsInf IsFinite",
]:
    exact(names, ops(names), REALS, dtypes=FLOATS)
for names in [
    "Add AddV2 Sub Mul RealDiv Div Maximum Minimum SquaredDifference",
    "FloorDiv FloorMod TruncateDiv DivNoNan MulNoNan",
    "Xlogy Xlog1py Xdivy",
    "Pow Atan2",
    "Equal NotEqual Less LessEqual Greater GreaterEqual",
]:
    exact(names, ops(names), *PAIRS, dtypes=FLOATS)
exact("Elu Selu", ops("Elu Selu"), REALS)
# TensorFlow's exp(x) - 1 loses the small results.
good("Elu Selu in other floats", ops("Elu Selu"), REALS.clip(-4, 4), dtypes=FLOATS[1:])
exact("Erf Erfc", ops("Erf Erfc"), REALS, dtypes=without(FLOATS, np.float64))
# TensorFlow gives NaN at infinity.
exact("Erf Erfc of doubles", ops("Erf Erfc"), REALS[~np.isinf(REALS)], dtypes=[np.float64])
exact("Rint", ops("Rint"), REALS, dtypes=without(FLOATS, *HALVES))
exact("Mod TruncateMod", ops("Mod TruncateMod"), *PAIRS, dtypes=without(FLOATS, *HALVES))
DIVIDENDS, DIVISORS = floats(9, 1), np.float32([-4, -3, -1, 1, 2, 3, 7]) / 4
for names, dtypes in [
    ("AddV2 Sub Mul Maximum Minimum", ALL_INTEGERS),
    ("Equal NotEqual Less LessEqual Greater GreaterEqual", ALL_INTEGERS),
    ("Add SquaredDifference Div TruncateDiv FloorDiv FloorMod Mod TruncateMod", INTEGERS),
]:
    exact(f"integer {names}", ops(names), DIVIDENDS, DIVISORS, dtypes=dtypes)
exact("integer unary", ops("Neg Abs Sign Square Round Relu Relu6"), floats(37), dtypes=INTEGERS)
exact(
    "integer powers", ops("Pow"), DIVIDENDS, np.float32([0, 1, 2, 5, 19, 70]) / 4, dtypes=INTEGERS
)
exact(
    "bits",
    lambda a, b: [
        ops("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift")(a, b),
        ops("Invert PopulationCount")(a),
    ],
    8 * floats(9, 1),
    np.float32([-3, 0, 1, 7, 8, 31, 32, 63, 64, 100]) / 4,
    dtypes=ALL_INTEGERS,
)
exact(
    "bitcast",
    lambda x: [
        tf.bitcast(x, to)
        for to in [tf.int8, tf.uint8, tf.uint16, tf.int32, tf.uint64]
        if to.size <= x.dtype.size
    ],
    REALS,
    dtypes=without(ALL_DTYPES, np.bool_),
)
exact(
    "bitcast to wider",
    lambda x: [tf.bitcast(x, tf.float64), tf.bitcast(x[:, :2], tf.float32), tf.bitcast(x, tf.half)],
    integers(19, 4, low=-9000, high=9000, dtype=np.int16),
)
exact("sign bit", lambda x: tf.bitcast(x, tf.int32) < 0, REALS)
exact(
    "clip",
    lambda x, low, high: [
        raw.ClipByValue(t=x, clip_value_min=a, clip_value_max=b)
        for a in [low, low[0]]
        for b in [high, high[0]]
    ],
    floats(37),
    floats(37) - 0.5,
    floats(37) + 0.5,
    dtypes=NUMBERS,
)
exact("clip nan", ops("ClipByValue"), REALS, np.float32(-1), np.float32(2))
exact(
    "approximate equality",
    lambda x, y: [raw.ApproximateEqual(x=x, y=y), raw.ApproximateEqual(x=x, y=y, tolerance=0.5)],
    REALS,
    np.roll(REALS, 1),
    dtypes=without(FLOATS, *HALVES),
)
exact(
    "buckets",
    lambda x: [raw.Bucketize(input=x, boundaries=ends) for ends in [[-1, 0, 0, 2.5], [1], []]],
    REALS,
    dtypes=without(NUMBERS, *HALVES),
)
exact(
    "identities",
    lambda x, y: tf.identity_n([tf.where(y, x, x[0]), ~y]),
    floats(19),
    bools(19),
    dtypes=ALL_DTYPES,
)


def plumbing(x, mask):
    constant = tf.constant(np.arange(19).astype(x.dtype.as_numpy_dtype))
    passed = [*ops("Identity StopGradient PreventGradient")(x), constant]
    return [tf.where(mask, each, x[0]) for each in passed], raw.Rank(input=x) + 1


exact("plumbing", plumbing, floats(19), bools(19), dtypes=ALL_DTYPES, is_simplified=False)


def check_numerics(x):
    return -tf.debugging.check_numerics(x, 'a "quoted" 100%s')


exact("check numerics", check_numerics, floats(37), dtypes=FLOATS)
bad("check numerics of nan", check_numerics, with_nan(floats(37)))
bad("check numerics of infinity", check_numerics, np.float32([1, -np.inf]))
bad(
    "check numerics for its effect",
    lambda x: [tf.debugging.check_numerics(-x, ""), 2 * x][1],
    REALS,
)
left("check numerics with braces", lambda x: tf.debugging.check_numerics(x, "{}"), floats(3))
exact("logic", ops("LogicalAnd LogicalOr Equal NotEqual"), bools(5, 1), bools(19))
exact("not", ops("LogicalNot"), bools(37))
exact("python equality", lambda x: [x == 2, x != 0], integers(3, 11))
exact("powers", lambda x: [tf.pow(x, p) for p in (3.0, 4.0, -2.0, -3.0, 1.5, 7.0)], REALS)
exact("integer power", lambda x: tf.pow(x, 3), integers(19))
exact(
    "unary chain",
    lambda x: tf.tanh(tf.nn.relu(-tf.exp(x) + 0.0) + tf.sqrt(tf.abs(x))),
    REALS,
    dtypes=without(FLOATS, HALVES[1]),
    rewritten_to="_UnaryOpsComposition",
)
exact("leaky slope", lambda x: tf.nn.leaky_relu(x, 1.5), REALS)
exact("broadcast both ways", tf.add, floats(3, 1, 5), floats(4, 1))
exact("broadcast rank 8", tf.add, floats(2, 3, 1, 1, 2, 2, 3, 2), floats(2, 3, 2, 2, 1, 1, 1, 1))
exact("broadcast empty", tf.add, floats(0, 1), floats(1, 5))
exact("scalars", lambda a, b: a * b + a, floats(), floats())
good("add n", lambda *xs: tf.add_n(xs), floats(3, 7), floats(3, 7), floats(3, 7), dtypes=NUMBERS)
exact("bias", tf.nn.bias_add, floats(2, 3, 19), floats(19))
exact("bias first", partial(tf.nn.bias_add, data_format="NCHW"), floats(2, 3, 4, 5), floats(3))
exact("where", tf.where, bools(3, 1), with_nan(floats(17)), floats(3, 17), dtypes=ALL_DTYPES)
exact("select", ops("Select"), bools(3, 9), floats(3, 9), floats(3, 9), dtypes=ALL_DTYPES)
exact("select rows", ops("Select"), bools(3), integers(3, 9), integers(3, 9))
exact("select scalar", ops("Select"), np.bool_(False), floats(3, 9), floats(3, 9))


def casts(x):
    return [tf.cast(x, to) for to in ALL_DTYPES if to != x.dtype]


exact("cast", casts, 7 * np.abs(floats(37)), dtypes=ALL_DTYPES)
exact("cast negative floats", lambda x: tf.cast(x, tf.int32), 5 * floats(37), dtypes=FLOATS)
exact("cast wraps", casts, integers(37, low=-999, high=999))
exact(
    "cast rounds to the bit",
    lambda x: [tf.bitcast(tf.cast(x, to), tf.int16) for to in HALVES],
    np.concatenate(
        [
            floats(99),
            1 + np.float32(range(9)) / 2048,
            np.float32([65519, 65520, 1e-7, 3e-8, -np.inf]),
        ]
    ),
    dtypes=[np.float32, np.float64],
)
exact(
    "cast rounds twice",
    lambda x: tf.bitcast(tf.cast(x, tf.half), tf.int16),
    np.float64([1 + 2**-11 + 2**-40] * 19),
)
exact(
    "cast with nothing to truncate",
    lambda x: [raw.Cast(x=x, DstT=to, Truncate=True) for to in [tf.float64, tf.int32]],
    5 * floats(19),
)
for layout, channels in [("NHWC", 5), ("NCHW", 3)]:
    good(
        f"batch norm {layout}",
        lambda *xs, layout=layout: tf.compat.v1.nn.fused_batch_norm(
            *xs, data_format=layout, is_training=False
        )[0],
        floats(2, 3, 4, 5),
        *[np.abs(floats(channels)) for _ in range(4)],
    )

bad("add mismatch", tf.add, floats(2, 3), floats(2, 4))
bad("add n does not broadcast", lambda *xs: tf.add_n(xs), floats(2, 3), floats(1, 3))
bad("bias does not broadcast", tf.nn.bias_add, floats(2, 3), floats(1))
bad("select does not broadcast", ops("Select"), bools(2, 3), floats(2, 3), floats(1, 3))
bad("integer division by zero", ops("FloorDiv"), integers(4), np.int32([1, 2, 0, 3]))
bad("integer remainder by zero", ops("FloorMod"), integers(4), np.int32([0]))
exact("no division by zero", ops("FloorDiv"), integers(0), np.int32([0]))
left("equality of any shapes", lambda a, b: a == b, floats(2), floats(3))
bad("negative integer power", tf.pow, integers(3), np.int32([1, -1, 2]))
bad("clip does not broadcast", ops("ClipByValue"), floats(2, 3), floats(1, 3), floats(2, 3))
bad("bitcast of too few parts", lambda x: tf.bitcast(x, tf.int64), floats(2, 3))
left("truncating cast", lambda x: raw.Cast(x=x, DstT=tf.half, Truncate=True), floats(19))
left("complex", tf.exp, np.complex64([1, 2]))
