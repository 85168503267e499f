"""Elementwise ops."""

from functools import partial

import numpy as np
from support import tf

from .table import (
    FLOATS,
    HALVES,
    bad,
    bools,
    exact,
    floats,
    good,
    integers,
    left,
    ops,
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
    "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign",
    "IsNan IsInf IsFinite",
]:
    exact(names, ops(names), REALS, dtypes=FLOATS)
for names in [
    "Add AddV2 Sub Mul RealDiv Div Maximum Minimum SquaredDifference",
    "FloorDiv FloorMod DivNoNan MulNoNan",
    "Pow Atan2",
    "Equal NotEqual Less LessEqual Greater GreaterEqual",
]:
    exact(names, ops(names), *PAIRS, dtypes=FLOATS)
exact("Erf Erfc", ops("Erf Erfc"), REALS, dtypes=without(FLOATS, np.float64))
# TensorFlow gives NaN at infinity.
exact("Erf Erfc of doubles", ops("Erf Erfc"), REALS[~np.isinf(REALS)], dtypes=[np.float64])
exact("Rint", ops("Rint"), REALS, dtypes=without(FLOATS, *HALVES))
exact("Mod TruncateMod", ops("Mod TruncateMod"), *PAIRS, dtypes=without(FLOATS, *HALVES))
for dtype in [np.int32, np.int64]:
    dividends, divisors = integers(9, 1, dtype=dtype), dtype([-4, -3, -1, 1, 2, 3, 7])
    for names in [
        "AddV2 Sub Mul Maximum Minimum Less Equal BitwiseAnd BitwiseOr BitwiseXor",
        "Div TruncateDiv FloorDiv FloorMod Mod TruncateMod",
    ]:
        exact(f"{names} {dtype.__name__}", ops(names), dividends, divisors)
exact("integer unary", ops("Neg Abs Sign Square Invert Relu Relu6"), integers(37))
exact("logic", ops("LogicalAnd LogicalOr Equal NotEqual"), bools(5, 1), bools(19))
exact("not", ops("LogicalNot"), bools(37))
exact("python equality", lambda x: [x == 2, x != 0], integers(3, 11))
exact("powers", lambda x: [tf.pow(x, p) for p in (3.0, 4.0, -2.0, -3.0, 1.5, 7.0)], REALS)
exact("integer power", lambda x: tf.pow(x, 3), integers(19))
exact("unary chain", lambda x: tf.tanh(tf.nn.relu(-tf.exp(x) + 0.0) + tf.sqrt(tf.abs(x))), REALS)
exact("leaky slope", lambda x: tf.nn.leaky_relu(x, 1.5), REALS)
exact("broadcast both ways", tf.add, floats(3, 1, 5), floats(4, 1))
exact("broadcast rank 8", tf.add, floats(2, 3, 1, 1, 2, 2, 3, 2), floats(2, 3, 2, 2, 1, 1, 1, 1))
exact("broadcast empty", tf.add, floats(0, 1), floats(1, 5))
exact("scalars", lambda a, b: a * b + a, floats(), floats())
good("add n", lambda *xs: tf.add_n(xs), floats(3, 7), floats(3, 7), floats(3, 7))
exact("bias", tf.nn.bias_add, floats(2, 3, 19), floats(19))
exact("bias first", partial(tf.nn.bias_add, data_format="NCHW"), floats(2, 3, 4, 5), floats(3))
exact("where", tf.where, bools(3, 1), with_nan(floats(17)), floats(3, 17))
exact("select", ops("Select"), bools(3, 9), floats(3, 9), floats(3, 9))
exact("select rows", ops("Select"), bools(3), integers(3, 9), integers(3, 9))
exact("select scalar", ops("Select"), np.bool_(False), floats(3, 9), floats(3, 9))
DTYPES = [tf.bool, tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64]
exact("cast floats", lambda x: [tf.cast(x, to) for to in DTYPES], 30 * np.abs(floats(37)))
exact("cast negative floats", lambda x: tf.cast(x, tf.int32), 5 * floats(37))
for source in [integers(37, low=-999, high=999), integers(37, dtype=np.uint8), bools(37)]:
    targets = [to for to in [*DTYPES, tf.float32] if to != source.dtype]
    exact(f"cast {source.dtype}", lambda x, all=targets: [tf.cast(x, to) for to in all], source)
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
left("integer powers", tf.pow, integers(5), integers(5, low=0, high=4))
left("complex", tf.exp, np.complex64([1, 2]))
