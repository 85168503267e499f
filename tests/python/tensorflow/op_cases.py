"""The table of cases for test_ops.py: a function of TensorFlow ops, and inputs for it."""

import dataclasses
import inspect
import itertools
from functools import partial

import numpy as np
from support import tf

raw = tf.raw_ops
rng = np.random.default_rng(0)

# The ways to run a case: whether the extents of its inputs are known when it is traced.
KNOWN, UNKNOWN = True, False


@dataclasses.dataclass
class Case:
    name: str
    function: object
    inputs: tuple
    ways: object = (KNOWN, UNKNOWN)
    each_element: bool = False  # It has no sums, so even its small elements must be close.


@dataclasses.dataclass
class Known:
    """An input whose extents are always known, such as a shape or a filter."""

    value: np.ndarray


GOOD = []  # Tegula runs them.
BAD = []  # Tegula runs them, and stock TensorFlow raises an error on these inputs.
LEFT = []  # Tegula leaves them alone.


def add(cases, name, function, *inputs, **options):
    cases.append(Case(name, function, inputs, **options))


good, bad, left = partial(add, GOOD), partial(add, BAD), partial(add, LEFT)
exact = partial(good, each_element=True)


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def integers(*shape, low=-9, high=10, dtype=np.int32):
    return rng.integers(low, high, shape).astype(dtype)


def bools(*shape):
    return rng.random(shape) < 0.5


def weights(*shape):
    return Known(floats(*shape))


def sizes(value, dtype=np.int32):
    return Known(np.asarray(value, dtype))


def with_nan(x):
    x.flat[x.size // 3] = np.nan
    return x


def ops(names):
    """A function that applies each of the named raw ops to its arguments."""

    def apply(op, arguments):
        return op(**dict(zip(inspect.signature(op).parameters, arguments, strict=False)))

    return lambda *arguments: [apply(getattr(raw, name), arguments) for name in names.split()]


# Elementwise ops.

CORNERS = np.float32(
    [0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 7, 30, -30, np.inf, -np.inf, np.nan]
)
REALS = np.concatenate([CORNERS, 3 * floats(52)])
PAIRS = REALS[:21, None], REALS[:21]

for names in [
    "Neg Abs Sign Floor Ceil Round Rint Square Reciprocal Inv",
    "Sqrt Rsqrt Exp Expm1 Log Log1p",
    "Tanh Sigmoid Erf Erfc Sin Cos Tan",
    "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign",
    "IsNan IsInf IsFinite",
]:
    exact(names, ops(names), REALS)
for names in [
    "Add AddV2 Sub Mul RealDiv Div Maximum Minimum SquaredDifference",
    "FloorDiv FloorMod Mod TruncateMod DivNoNan MulNoNan",
    "Pow Atan2",
    "Equal NotEqual Less LessEqual Greater GreaterEqual",
]:
    exact(names, ops(names), *PAIRS)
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
left("float64", tf.exp, np.float64([1, 2]))
left("cast to half", lambda x: tf.cast(x, tf.float16), floats(3))

# Reductions and products.

REDUCTIONS = [tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min, tf.reduce_mean]
for axes, keep in [(-1, False), (0, True), ((0, 2), False), (None, False), ((1, -1), True)]:
    good(
        f"reduce {axes}",
        lambda x, axes=axes, keep=keep: [reduce(x, axes, keep) for reduce in REDUCTIONS],
        floats(3, 5, 19),
    )
good("reduce nan", lambda x: [reduce(x, 1) for reduce in REDUCTIONS], with_nan(floats(3, 37)))
good("reduce nothing", lambda x: [reduce(x, 1) for reduce in REDUCTIONS], floats(3, 0))
exact("reduce integers", lambda x: [reduce(x, 0) for reduce in REDUCTIONS[:4]], integers(5, 19))
exact("reduce bools", lambda x: [tf.reduce_all(x, 0), tf.reduce_any(x, 1)], bools(3, 4))
exact(
    "arg extremes", lambda x: [tf.argmax(x, 1), tf.argmin(x, 0, tf.int32)], with_nan(floats(5, 37))
)
exact("arg ties", lambda x: [tf.argmax(x, -1), tf.argmin(x, -1)], integers(5, 37))
good(
    "cumsum",
    lambda x: [tf.cumsum(x, 1, *flags) for flags in itertools.product([False, True], repeat=2)],
    floats(3, 7, 2),
    ways=[KNOWN],
)
exact("cumsum of ones", lambda x: tf.cumsum(tf.ones_like(x), -2) + x, integers(2, 40, 3))
good("softmax", ops("Softmax LogSoftmax"), 10 * floats(2, 3, 37))
good(
    "softmax corners",
    tf.nn.softmax,
    np.float32([[-np.inf, 0], [-np.inf] * 2, [np.inf, 0], [np.nan, 0]]),
)
good("softmax first axis", lambda x: tf.nn.softmax(x, 0), floats(5, 3))
good("softmax empty", ops("Softmax LogSoftmax"), floats(3, 0))
for flip_a, flip_b in itertools.product([False, True], repeat=2):
    a, b = floats(13, 21), floats(21, 35)
    good(
        f"matmul {flip_a} {flip_b}",
        partial(tf.matmul, transpose_a=flip_a, transpose_b=flip_b),
        a.T if flip_a else a,
        b.T if flip_b else b,
    )
good("matmul no depth", tf.matmul, floats(3, 0), floats(0, 5))
good("matmul no rows", tf.matmul, floats(0, 4), floats(4, 5))
good("matmul one column", tf.matmul, floats(9, 33), weights(33, 1))
good("batch matmul", ops("BatchMatMul"), floats(2, 3, 5, 7), floats(2, 3, 7, 4))
good("batch matmul broadcast", tf.matmul, floats(2, 1, 5, 7), floats(3, 7, 4))
good(
    "batch matmul adjoint",
    partial(tf.matmul, adjoint_a=True, adjoint_b=True),
    floats(2, 7, 5),
    floats(4, 7),
)
good("tensordot", lambda x, w: tf.tensordot(x, w, [[2], [0]]), floats(2, 5, 7), weights(7, 9))
for equation, *shapes in [
    ("abc,cde->abde", (2, 5, 7), (7, 3, 4)),
    ("aecd,abcd->acbe", (2, 6, 3, 4), (2, 5, 3, 4)),
    ("acbe,aecd->abcd", (2, 3, 5, 6), (2, 6, 3, 4)),
    ("abcd,cde->abe", (2, 5, 3, 4), (3, 4, 7)),
    ("...ij,...jk->...ki", (2, 1, 3, 4), (5, 4, 6)),
    ("ib,jb->ijb", (3, 4), (5, 4)),
    ("ijk,kl->j", (2, 3, 4), (4, 5)),
    ("i,i->", (19,), (19,)),
    ("a...b->b...", (2, 3, 4)),
]:
    good(f"einsum {equation}", partial(tf.einsum, equation), *[floats(*shape) for shape in shapes])

bad("matmul mismatch", tf.matmul, floats(2, 3), floats(4, 5))
bad("batch mismatch", tf.matmul, floats(2, 3, 4), floats(3, 4, 5))
bad("einsum does not broadcast", partial(tf.einsum, "ij,ij->i"), floats(2, 3), floats(1, 3))
bad("arg of nothing", lambda x: tf.argmax(x, 1), floats(2, 0))
left("einsum diagonal", partial(tf.einsum, "ii->i"), floats(3, 3))
left("long cumsum", tf.cumsum, floats(100))

# Shapes. A view alone would be optimized away or left to TensorFlow, so something is computed too.


def moved(name, function, *inputs, **options):
    exact(name, lambda x, *rest: function(-x, *rest), *inputs, **options)


def bad_move(name, function, *inputs):
    bad(name, lambda x, *rest: function(-x, *rest), *inputs)


moved(
    "shape", lambda x: [x, tf.shape(x), tf.size(x, tf.int64), *tf.shape_n([x, x[0]])], floats(2, 3)
)
moved(
    "shape as data",
    lambda x: x / tf.cast(tf.reduce_prod(tf.shape(x)[1:]), tf.float32),
    floats(2, 3, 4),
)
moved("shape arithmetic", lambda x: tf.reshape(x, [tf.shape(x)[0] // 2, 2, -1]), floats(6, 5))
moved(
    "shape concat",
    lambda x: tf.reshape(x, tf.concat([tf.shape(x)[:-1], [2, -1]], 0)),
    floats(3, 5, 6),
)
moved("reshape", lambda x: tf.reshape(tf.transpose(x), [-1, 4]), floats(2, 3, 4))
moved("reshape to an input", tf.reshape, floats(4, 6), sizes([3, -1, 2], np.int64))
moved("reshape empty", tf.reshape, floats(0, 6), sizes([0, -1, 2]))
moved("reshape to scalar", lambda x: tf.reshape(x, []), floats(1, 1))
moved("expand and squeeze", lambda x: tf.squeeze(tf.expand_dims(x, -1), [1]), floats(3, 1, 2))
moved("squeeze all", tf.squeeze, floats(1, 3, 1), ways=[KNOWN])
moved("transpose", lambda x: tf.transpose(x, [2, 0, 3, 1]), floats(2, 19, 21, 3))
moved(
    "identities",
    lambda x: tf.stop_gradient(raw.Snapshot(input=tf.ensure_shape(x, [2, None]))),
    floats(2, 3),
)
moved("broadcast to", tf.broadcast_to, floats(3, 1), sizes([2, 3, 5]))
moved("tile", lambda x: tf.tile(x, [2, 1, 3]), floats(2, 3, 5))
moved("tile by an input", tf.tile, integers(2, 3), sizes([3, 2]))
moved("repeat", lambda x: tf.repeat(x, 2, axis=1), floats(2, 3, 5))
moved("fill", lambda x, shape: tf.fill(shape, x), floats(), sizes([3, 5]))
moved("like", lambda x: [x, tf.zeros_like(x), tf.ones_like(x, tf.bool)], floats(2, 3))
moved("range of an extent", lambda x: x + tf.range(tf.shape(x)[0]), integers(9))
exact("range up", tf.range, sizes(-3), sizes(20), sizes(4))
exact("range down", tf.range, sizes(7), sizes(-5), sizes(-3))
moved("one hot", lambda x: [tf.one_hot(x, 5), tf.one_hot(x, 4, 7, -1, axis=0)], integers(3, 4))
moved(
    "band", lambda x: [tf.linalg.band_part(x, *band) for band in [(-1, 0), (1, 2)]], floats(2, 5, 7)
)
moved("band by inputs", tf.linalg.band_part, floats(5, 7), sizes(2), sizes(-1))

bad_move("reshape mismatch", lambda x: tf.reshape(x, [-1, 4]), floats(2, 3))
bad_move("reshape two unknowns", tf.reshape, floats(1, 1), sizes([-1, -1]))
bad_move("reshape negative", tf.reshape, floats(2, 3), sizes([-2, -3]))
bad_move("squeeze wide", lambda x: tf.squeeze(x, [0]), floats(2, 3))
bad_move("ensure shape", lambda x: tf.ensure_shape(x, [3, None]), floats(2, 3))
bad_move("broadcast to mismatch", tf.broadcast_to, floats(2, 3), sizes([2, 1]))
bad_move("tile negative", tf.tile, floats(2, 3), sizes([1, -1]))
bad_move("fill negative", lambda x, shape: tf.fill(shape, x), floats(), sizes([-2]))
bad_move("band too wide", tf.linalg.band_part, floats(2, 3), sizes(3), sizes(0))
bad("range backwards", tf.range, sizes(3), sizes(1), sizes(1))
bad("range without steps", tf.range, sizes(1), sizes(3), sizes(0))

# Taking apart and putting together.

for text in [
    "1:, :-1, ::2",
    "::-1, 4:0:-2, -100:100",
    "-1, ..., None, 2",
    "None, :, 7:2, -2::-3",
    "..., 100:-100:-1",
    "0, 1, -7",
]:
    key = eval(f"np.s_[{text}]")
    moved(f"index {text}", lambda x, key=key: x[key], floats(3, 5, 7))
moved(
    "index by inputs",
    lambda x, i, j: [x[i], x[:, i:j], x[:, j:i:-1]],
    floats(5, 7),
    sizes(-4),
    sizes(6),
)
moved("index empty", lambda x: [x[1:], x[::-1, :-1]], floats(0, 3))
moved("slice", lambda x: tf.slice(x, [1, 0, 2], [2, -1, 3]), floats(3, 5, 7))
moved("slice by inputs", tf.slice, floats(5, 7), sizes([1, 2]), sizes([-1, 4]))
moved("split", lambda x: tf.split(x, 3, -1), floats(2, 12))
moved("split unevenly", lambda x: tf.split(x, [2, -1, 0, 1], 1), floats(2, 12, 3))
moved("split by an input", lambda x, parts: tf.split(x, parts, num=2), floats(7, 2), sizes([-1, 3]))
moved("unstack", lambda x: tf.unstack(x, 3, axis=1), floats(2, 3, 5))
moved(
    "stack",
    lambda x, y: [tf.stack([x, y, x], axis) for axis in (0, -1)],
    floats(2, 5),
    floats(2, 5),
)
moved("concat", lambda *xs: tf.concat(xs, -1), floats(3, 5), floats(3, 0), floats(3, 17))
exact(
    "concat bytes", lambda *xs: tf.concat(xs, 0), *[integers(n, 5, dtype=np.uint8) for n in (2, 3)]
)
moved("pad", lambda x: tf.pad(x, [[0, 0], [1, 2], [3, 0]]), floats(2, 3, 5))
moved(
    "pad by inputs",
    lambda x, p, c: tf.pad(x, p, constant_values=c),
    floats(2, 3),
    sizes([[1, 0], [2, 3]]),
    floats(),
)
moved("pad empty", lambda x: tf.pad(x, [[1, 1], [0, 2]]), floats(0, 3))
for mode in ["REFLECT", "SYMMETRIC"]:
    moved(f"pad {mode}", partial(tf.pad, paddings=[[2, 1], [0, 4]], mode=mode), floats(3, 5))
moved("reverse", lambda x: tf.reverse(x, [0, -1]), floats(3, 2, 19))
exact("reverse bools", lambda x: tf.reverse(~x, [1]), bools(3, 19))
exact("gather rows", tf.gather, floats(9, 19), integers(2, 5, low=0, high=9))
exact(
    "gather columns",
    partial(tf.gather, axis=-1),
    integers(3, 9),
    integers(21, low=0, high=9, dtype=np.int64),
)
exact(
    "gather batches",
    partial(tf.gather, axis=2, batch_dims=1),
    floats(2, 3, 9, 4),
    integers(2, 5, low=0, high=9),
)
exact("gather one", ops("Gather"), floats(9, 4), np.int32(7))
exact("gather none", tf.gather, floats(0, 4), integers(0))
exact("gather empty rows", tf.gather, floats(3, 0), np.int32([5]))

bad_move("index out of range", lambda x: x[3], floats(3, 2))
bad_move("slice too long", tf.slice, floats(5), sizes([3]), sizes([3]))
bad_move("split with a remainder", lambda x: tf.split(x, 2), floats(5))
bad_move("split too much", lambda x: tf.split(x, [4, -1]), floats(3))
bad_move("unstack mismatch", lambda x: tf.unstack(x, 2), floats(3, 2))
bad_move("stack mismatch", lambda *xs: tf.stack(xs), floats(3), floats(1))
bad_move("concat mismatch", lambda *xs: tf.concat(xs, 0), floats(2, 3), floats(2, 4))
bad_move("pad negative", tf.pad, floats(3), sizes([[-1, 0]]))
bad_move("reflect too far", partial(tf.pad, paddings=[[3, 0]], mode="REFLECT"), floats(3))
bad("gather past the end", tf.gather, floats(4, 3), np.int32([1, 4]))
bad("gather before the start", tf.gather, floats(4, 3), np.int64([-1, 0]))
bad("gather from nothing", tf.gather, floats(0, 3), np.int32([0]))

# Windows and images.


def conv(strides=1, padding="SAME", dilations=1):
    return partial(tf.nn.conv2d, strides=strides, padding=padding, dilations=dilations)


def depthwise(stride=1, padding="SAME", dilations=None):
    strides = [1, stride, stride, 1]
    return partial(tf.nn.depthwise_conv2d, strides=strides, padding=padding, dilations=dilations)


def transposed(x, kernel, shape, strides, padding):
    return tf.nn.conv_transpose(x, kernel, [tf.shape(x)[0], *shape], strides, padding)


EXPLICIT = [[0, 0], [2, 0], [1, 3], [0, 0]]
for name, function, kernel in [
    ("3x3", conv(), (3, 3, 6, 19)),
    ("1x1 strided", conv(2), (1, 1, 6, 19)),
    ("even", conv([2, 3]), (4, 2, 6, 5)),
    ("valid", conv(2, "VALID"), (3, 3, 6, 5)),
    ("explicit", conv(1, EXPLICIT), (3, 3, 6, 5)),
    ("dilated", conv(1, "SAME", [2, 3]), (3, 3, 6, 5)),
    ("grouped", conv(2), (3, 3, 2, 15)),
    ("one channel a group", conv(), (3, 3, 1, 12)),
    ("depthwise", depthwise(), (3, 3, 6, 1)),
    ("depthwise multiplied", depthwise(2, "VALID"), (2, 3, 6, 2)),
    ("depthwise spaced", depthwise(1, "SAME", [2, 3]), (3, 3, 6, 1)),
    ("spaced", partial(tf.nn.atrous_conv2d, rate=2, padding="SAME"), (3, 3, 6, 5)),
    ("spaced valid", partial(tf.nn.atrous_conv2d, rate=3, padding="VALID"), (2, 3, 6, 5)),
]:
    good(f"conv {name}", function, floats(2, 9, 10, 6), weights(*kernel))
good("conv unknown filter", conv(), floats(2, 5, 6, 4), floats(3, 2, 4, 5))
good("conv too small", conv(2, "VALID"), floats(1, 2, 5, 4), weights(3, 3, 4, 5), ways=[UNKNOWN])
good("conv empty batch", conv(), floats(0, 5, 6, 4), weights(3, 3, 4, 5))
good("conv 1d", partial(tf.nn.conv1d, stride=2, padding="SAME"), floats(2, 19, 3), weights(5, 3, 7))
good(
    "conv 1d spaced",
    partial(tf.nn.convolution, padding="SAME", dilations=2),
    floats(2, 19, 3),
    weights(3, 3, 7),
)
good(
    "conv 3d",
    partial(tf.nn.conv3d, strides=[1, 1, 2, 1, 1], padding="SAME"),
    floats(2, 4, 5, 6, 3),
    weights(2, 3, 3, 3, 5),
)
for taps, strides, padding, shape in [
    ((2, 2), 2, "SAME", (8, 10)),
    ((3, 3), 2, "SAME", (7, 10)),
    ((4, 1), [2, 3], "VALID", (11, 13)),
    ((3, 3), 1, "SAME", (4, 5)),
]:
    good(
        f"conv transposed {taps} {strides} {padding}",
        partial(transposed, shape=[*shape, 6], strides=strides, padding=padding),
        floats(2, 4, 5, 3),
        weights(*taps, 6, 3),
    )
good(
    "conv transposed to an input",
    lambda x, kernel, shape: tf.nn.conv2d_transpose(x, kernel, shape, 2),
    floats(2, 4, 5, 3),
    weights(5, 4, 6, 3),
    sizes([2, 7, 10, 6]),
)
good(
    "conv transposed 3d",
    partial(transposed, shape=[4, 3, 4, 2], strides=[2, 1, 1], padding="SAME"),
    floats(1, 2, 3, 4, 3),
    weights(3, 2, 2, 2, 3),
)
for window in [(2, 2, "VALID"), (3, 2, "SAME"), ([2, 3], 1, "SAME"), (1, 2, "VALID")]:
    good(
        f"pool {window}",
        lambda x, window=window: [tf.nn.max_pool2d(x, *window), tf.nn.avg_pool2d(x, *window)],
        floats(2, 7, 10, 19) - 2,
    )
exact(
    "pool corners",
    lambda x: tf.nn.max_pool1d(x, 2, 2, "VALID"),
    CORNERS[None, [14, 4, 4, 14, 13, 13, 14, 14], None],
)
good("pool nan", lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), with_nan(floats(1, 7, 7, 19)))
good(
    "pool 3d",
    lambda x: [pool(x, 3, 2, "SAME") for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d)],
    floats(2, 4, 5, 6, 3),
)
moved(
    "space to batch", lambda x: tf.space_to_batch(x, [2, 3], [[1, 0], [0, 2]]), floats(2, 5, 4, 3)
)
moved(
    "batch to space", lambda x: tf.batch_to_space(x, [2, 3], [[1, 0], [0, 2]]), floats(12, 3, 2, 3)
)
moved(
    "depth and space",
    lambda x: [tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x, 2)],
    floats(2, 4, 6, 12),
)
for corners, centers in [(False, False), (True, False), (False, True)]:
    for op in [raw.ResizeNearestNeighbor, raw.ResizeBilinear]:
        resize = partial(op, align_corners=corners, half_pixel_centers=centers)
        good(
            f"{op.__name__} {corners} {centers}",
            lambda x, size, resize=resize: resize(images=x, size=size),
            floats(2, 6, 9, 5),
            sizes([11, 4]),
        )
good(
    "resize to the same size",
    lambda x: tf.image.resize(x, [4, 5]),
    np.where(bools(2, 4, 5, 3), floats(2, 4, 5, 3), np.float32(-np.inf)),
)
good(
    "resize bytes",
    lambda x: tf.image.resize(x, tf.shape(x)[1:3] * 2),
    integers(1, 3, 4, 3, dtype=np.uint8),
)

bad("conv channels", conv(), floats(1, 5, 5, 3), weights(3, 3, 2, 4))
bad("conv far too small", conv(1, "VALID"), floats(1, 2, 5, 2), weights(5, 3, 2, 4))
bad("depthwise channels", depthwise(), floats(1, 5, 5, 1), weights(3, 3, 2, 1))
bad(
    "transposed size",
    partial(transposed, shape=[12, 8, 2], strides=2, padding="SAME"),
    floats(1, 4, 4, 3),
    weights(3, 3, 2, 3),
)
bad("pool far too small", lambda x: tf.nn.max_pool2d(x, 5, 1, "VALID"), floats(1, 2, 5, 2))
bad_move("space with a remainder", lambda x: tf.space_to_batch(x, [2], [[0, 0]]), floats(1, 5))
bad("resize to nothing", tf.image.resize, floats(1, 2, 2, 1), sizes([0, 2]))
left(
    "pool over channels",
    lambda x: tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
    floats(1, 2, 2, 4),
)
