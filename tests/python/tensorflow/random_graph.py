"""Makes random TensorFlow programs out of the supported ops.

A program is a list of steps, each a function of earlier values. Every step is run eagerly as it is
added, which tells the next one the shapes that it can choose from. No step relies on the extent of
a value's first axis, so a program can also be tried on other batch sizes.
"""

import contextlib
import math

import numpy as np
from support import tf

EXTENTS = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33]
MAX_ELEMENTS = 200_000

STEPS = []


def step(weight):
    """Registers a maker of steps. It takes the program and a value, and gives a function of that
    value followed by the other values that it needs, or None if it does not suit."""

    def register(maker):
        STEPS.extend([maker] * weight)
        return maker

    return register


class Program:
    def __init__(self, seed, is_trained=False):
        """One that is trained has no kink, where rounding could decide which gradient is taken."""
        self.is_trained = is_trained
        self.rng = np.random.default_rng(seed)
        self.values = []
        self.steps = []  # The place of the result, the function, and the places of its arguments.
        self.inputs = {}  # By place.
        self.variables = []
        self.log = []

        rank = self.pick([1, 2, 2, 3, 3, 4, 4, 4])
        shape = [self.pick(EXTENTS) for _ in range(rank)]
        shape[0] = self.pick([0, 1, 1, 2, 2, 3, 5, 6])
        first = self.floats(shape)
        if first.size and not is_trained and self.chance(0.15):
            first.flat[self.rng.integers(first.size)] = np.nan
        self.input(first)
        for _ in range(self.rng.integers(3, 12)):
            self.grow()

        used = {place for _, _, places in self.steps for place in places}
        self.outputs = [at for at, _, _ in self.steps if at not in used or self.chance(0.15)]

    def __call__(self, *inputs):
        values = dict(zip(self.inputs, inputs, strict=True))
        for place, function, places in self.steps:
            values[place] = function(*[values[each] for each in places])
        return [values[place] for place in self.outputs]

    def gradients(self, *inputs):
        """Of a loss that takes in every output, with respect to each float input and variable."""
        sources = [x for x in inputs if x.dtype == tf.float32] + self.variables
        with tf.GradientTape() as tape:
            tape.watch(sources)
            loss = tf.add_n([tf.reduce_sum(tf.sin(y)) for y in self(*inputs)])
        gradients = tape.gradient(loss, sources)
        return [tf.convert_to_tensor(each) for each in gradients if each is not None]

    def grow(self):
        while True:
            recent = self.chance(0.7) and self.steps
            place = self.steps[-1][0] if recent else self.pick([0] + [s[0] for s in self.steps])
            x = self.values[place]
            maker = self.pick(STEPS)
            made = x.shape.rank > 0 and np.prod(x.shape) <= MAX_ELEMENTS and maker(self, x)
            if made:
                break
        function, *others = made if isinstance(made, tuple) else (made,)
        places = [place, *others]
        result = function(*[self.values[each] for each in places])
        self.log.append(f"v{len(self.values)} {result.shape} = {maker.__name__}{places}")
        self.steps.append((len(self.values), function, places))
        self.values.append(result)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def choose(self, trainable, others):
        return self.pick(trainable if self.is_trained else trainable + others)

    def chance(self, probability):
        return self.rng.random() < probability

    def floats(self, shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def input(self, array):
        self.log.append(f"v{len(self.values)} {array.shape} = input")
        self.inputs[len(self.values)] = array
        self.values.append(tf.constant(array))
        return len(self.values) - 1

    def weight(self, shape, fan_in=1):
        """A variable or a constant."""
        array = self.floats(shape) / np.float32(math.sqrt(max(fan_in, 1)))
        if self.chance(0.3):
            return array
        self.variables.append(tf.Variable(array))
        return self.variables[-1]

    def find(self, suits):
        """The place of a float value whose shape suits, or None."""
        places = [
            place
            for place, value in enumerate(self.values)
            if value.dtype == tf.float32 and suits(list(value.shape))
        ]
        return self.pick(places) if places else None

    def partner(self, x):
        """The place of a value, old or new, that broadcasts with x."""

        def broadcasts(shape):
            with contextlib.suppress(ValueError):
                return np.prod(np.broadcast_shapes(shape, x.shape)) <= MAX_ELEMENTS

        if self.chance(0.7):
            return self.find(broadcasts)
        shape = [1 if self.chance(0.3) else extent for extent in x.shape]
        return self.input(self.floats(shape[self.rng.integers(len(shape) + 1) :]))

    def axis(self, x, lowest=0):
        return int(self.rng.integers(lowest, x.shape.rank))


# All are continuous and grow slowly, so that rounding errors stay small.
UNARY = (
    [
        tf.tanh,
        tf.sigmoid,
        tf.nn.gelu,
        tf.nn.silu,
        tf.nn.elu,
        tf.nn.softplus,
        tf.negative,
        lambda x: tf.nn.gelu(x, approximate=True),
        lambda x: tf.math.rsqrt(x * x + 1),
        lambda x: 0.5 * x + 1,
    ],
    [
        tf.nn.relu,
        tf.nn.relu6,
        tf.abs,
        lambda x: tf.exp(-tf.abs(x)),
        lambda x: tf.where(x > 0, x, 0.1 * x),
    ],
)
BINARY = (
    [tf.add, tf.add, tf.subtract, lambda a, b: a * tf.tanh(b), lambda a, b: a + b + a],
    [tf.maximum, tf.minimum, lambda a, b: a / (1 + tf.abs(b))],
)


@step(4)
def unary(p, x):
    return p.choose(*UNARY)


@step(6)
def binary(p, x):
    return p.choose(*BINARY), p.partner(x)


@step(1)
def mask(p, x):
    keep = p.input(p.rng.random(x.shape[p.axis(x) :]) < 0.5)
    return (lambda x, keep, other: tf.where(keep, x, other)), keep, p.partner(x)


def epilogue(p, channels, may_add_first=True):
    bias, scale, activation = p.weight([channels]), p.weight([channels]), p.choose(*UNARY)
    choices = [
        lambda y: y,
        lambda y: activation(y * tf.math.rsqrt(scale * scale + 1) - bias * scale),
        lambda y: y + bias,
        lambda y: activation(tf.nn.bias_add(y, bias)),
    ]
    return p.pick(choices if may_add_first else choices[:2])


@step(4)
def dense(p, x):
    if x.shape.rank < 2:
        return None
    depth, width = x.shape[-1], p.pick([*EXTENTS, x.shape[-1], 70])
    kernel, flipped = p.weight([depth, width], depth), p.weight([width, depth], depth)
    finish = epilogue(p, width)
    product = p.pick(
        [
            lambda x: tf.matmul(x, kernel),
            lambda x: tf.matmul(x, flipped, transpose_b=True),
            lambda x: tf.tensordot(x, kernel, [[x.shape.rank - 1], [0]]),
            lambda x: tf.einsum("...i,ji->...j", x, flipped),
        ]
    )
    return lambda x: finish(product(x))


@step(1)
def gram(p, x):
    if x.shape.rank < 2 or np.prod(x.shape) * max(x.shape[-2:]) > MAX_ELEMENTS:
        return None
    side = p.pick(["transpose_a", "transpose_b"])
    other = p.find(lambda shape: shape == list(x.shape))
    return (lambda a, b: tf.matmul(tf.tanh(a), b, **{side: True}) / 4), other


def window(p, x):
    """Taps, stride and padding."""
    # Stock TensorFlow's gradient of an average over 5 taps of 4 pixels is wrong.
    taps = [p.choose([1, 2, 3, 3, 3], [5]) for _ in range(2)]
    taps = [taps[0]] * 2 if p.chance(0.7) else taps
    fits = taps[0] <= x.shape[1] and taps[1] <= x.shape[2]
    return taps, p.pick([1, 1, 2, 3]), "VALID" if fits and p.chance(0.4) else "SAME"


def is_image(x):
    return x.shape.rank == 4 and 0 not in x.shape[1:]


@step(8)
def convolution(p, x):
    if not is_image(x):
        return None
    taps, stride, padding = window(p, x)
    channels = x.shape[3]
    # Stock TensorFlow has no gradient of a grouped or a dilated convolution.
    groups = p.choose([1], [g for g in (1, 1, 2, 3, channels) if channels % g == 0])
    width = channels if p.chance(0.3) else groups * p.pick(EXTENTS[: 4 if groups > 3 else None])
    dilation = p.choose([1] * 4, [2]) if padding == "SAME" and stride == 1 else 1
    kernel = p.weight([*taps, channels // groups, width], math.prod(taps) * channels // groups)
    # Stock TensorFlow fuses a bias into a grouped convolution, and then cannot run it.
    finish = epilogue(p, width, may_add_first=groups == 1)
    return lambda x: finish(tf.nn.conv2d(x, kernel, stride, padding, dilations=dilation))


@step(3)
def depthwise(p, x):
    if not is_image(x):
        return None
    taps, stride, padding = window(p, x)
    multiplier = p.pick([1, 1, 1, 2])
    kernel = p.weight([*taps, x.shape[3], multiplier], math.prod(taps))
    finish = epilogue(p, x.shape[3] * multiplier)

    def apply(x):
        # Stock TensorFlow leaves the filter's gradient unwritten if the batch is empty.
        used = tf.where(tf.size(x) > 0, kernel, 0.0) if p.is_trained else kernel
        return finish(tf.nn.depthwise_conv2d(x, used, [1, stride, stride, 1], padding))

    return apply


@step(3)
def pool(p, x):
    if not is_image(x):
        return None
    op, arguments = p.choose([tf.nn.avg_pool2d], [tf.nn.max_pool2d]), window(p, x)
    return lambda x: op(x, *arguments)


@step(2)
def upsample(p, x):
    if not is_image(x):
        return None
    taps, width = p.pick([2, 3]), p.pick(EXTENTS)
    kernel = p.weight([taps, taps, width, x.shape[3]], x.shape[3])
    method = p.pick(["nearest", "bilinear", "learned"])

    def apply(x):
        n, rows, columns, _ = tf.unstack(tf.shape(x))
        if method == "learned":
            return tf.nn.conv2d_transpose(x, kernel, [n, 2 * rows, 2 * columns, width], 2)
        return tf.image.resize(x, [2 * rows, 2 * columns], method)

    return apply


@step(3)
def reduction(p, x):
    axes = sorted({p.axis(x) for _ in range(p.pick([1, 1, 2]))})
    op = p.choose([tf.reduce_mean, tf.reduce_sum], [tf.reduce_max, tf.reduce_min])
    if 0 in x.shape[1:] or (0 in axes and op is not tf.reduce_sum):
        return None  # An infinity would not survive rounding alike.
    keeps = len(axes) == x.shape.rank or p.chance(0.5)
    return lambda x: op(x, axes, keeps)


@step(3)
def normalise(p, x):
    axes = sorted({p.pick([x.shape.rank - 1, p.axis(x)]) for _ in range(2)})

    def by_moments(x):
        mean, variance = tf.nn.moments(x, axes, keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 0.1)

    return p.pick(
        [
            by_moments,
            lambda x: x * tf.math.rsqrt(tf.reduce_mean(x * x, axes, True) + 0.1),
            lambda x: x * tf.sigmoid(tf.reduce_mean(x, axes, True)),
            lambda x: tf.nn.softmax(x, axes[0]),
            tf.nn.log_softmax,
        ]
    )


@step(6)
def attention(p, x):
    if x.shape.rank != 3 or x.shape[1] > 70:
        return None
    heads, width, depth = p.pick([1, 2, 3]), p.pick(EXTENTS), x.shape[2]
    projections = [p.weight([depth, heads, width], depth) for _ in range(3)]
    output = p.weight([heads, width, depth], heads * width)
    memory = p.find(lambda shape: len(shape) == 3 and shape[::2] == list(x.shape[::2]))
    keep = p.input(p.rng.random([x.shape[0], 1, 1, p.values[memory].shape[1]]) < 0.7)
    masking = p.pick(["none", "add", "select", "causal"])

    def attend(x, memory, keep):
        queries, keys, values = (
            tf.einsum("btd,dhw->bthw", source, projection)
            for source, projection in zip([x, memory, memory], projections, strict=True)
        )
        logits = tf.einsum("bshw,bthw->bhts", keys, tf.tanh(queries)) / math.sqrt(width)
        if masking == "add":
            logits += -30 * (1 - tf.cast(keep, tf.float32))
        elif masking == "select":
            logits = tf.where(keep, logits, -1e9)
        elif masking == "causal":
            is_seen = tf.range(tf.shape(x)[1])[:, None] >= tf.range(tf.shape(memory)[1])
            logits = tf.where(is_seen, logits, -np.inf)
        mixed = tf.einsum("bhts,bshw->bthw", tf.nn.softmax(logits), values)
        return tf.einsum("bthw,hwd->btd", mixed, output)

    return attend, memory, keep


@step(4)
def concat(p, x):
    axis = p.axis(x)

    def joins(shape):
        return len(shape) == x.shape.rank and all(
            i == axis or extent == x.shape[i] for i, extent in enumerate(shape)
        )

    others = [p.find(joins) for _ in range(p.pick([1, 1, 2]))]
    order = p.rng.permutation(len(others) + 1)
    return (lambda *pieces: tf.concat([pieces[i] for i in order], axis)), *others


@step(1)
def stack(p, x):
    axis = p.axis(x)
    other = p.find(lambda shape: shape == list(x.shape))
    return x.shape.rank < 5 and ((lambda *pieces: tf.stack(pieces, axis + 1)), other)


@step(2)
def pad(p, x):
    amounts = p.rng.integers(0, 3, [x.shape.rank, 2]) * p.rng.integers(0, 2, [x.shape.rank, 1])
    if min(x.shape) > 2 and p.chance(0.3):
        return lambda x: tf.pad(x, amounts, "REFLECT")
    value = p.pick([0, 0, 1.5])
    return lambda x: tf.pad(x, amounts, constant_values=value)


@step(3)
def index(p, x):
    choices = np.s_[:, :, :, :, 1:, :-1, ::2, ::-1, :3, -2:, -2::-2]
    key = tuple(p.pick(choices) for _ in x.shape)
    return lambda x: x[key]


@step(1)
def gate(p, x):
    if x.shape.rank < 2 or x.shape[-1] % 2:
        return None

    def apply(x):
        values, gates = tf.split(x, 2, -1)
        return values * tf.sigmoid(gates)

    return apply


@step(2)
def transpose(p, x):
    order = p.rng.permutation(x.shape.rank)
    return lambda x: tf.transpose(x, order)


@step(3)
def reshape(p, x):
    axis = p.axis(x)
    extent = x.shape[axis]
    factor = p.pick([f for f in (1, 2, 3, 4) if extent % f == 0]) if axis > 0 else 1
    merges = axis + 1 < x.shape.rank and (x.shape.rank > 4 or p.chance(0.5))

    def apply(x):
        shape = tf.unstack(tf.shape(x))
        if merges:
            shape[axis : axis + 2] = [shape[axis] * shape[axis + 1]]
        else:
            shape[axis : axis + 1] = [shape[axis] // factor, factor]
        return tf.reshape(x, shape)

    return (merges or x.shape.rank < 5) and apply


@step(1)
def tile(p, x):
    multiples = [p.pick([1, 1, 2]) for _ in x.shape]
    return lambda x: tf.tile(x, multiples)


@step(2)
def gather(p, x):
    axis = p.axis(x)
    if x.shape[axis] == 0:
        return None
    indices = p.input(p.rng.integers(0, x.shape[axis], [p.pick(EXTENTS[:6])], np.int32))
    return (lambda x, indices: tf.gather(x, indices, axis=axis)), indices


@step(1)
def cond(p, x):
    first, second = p.choose(*UNARY), p.choose(*UNARY)

    def apply(x, choice):
        return tf.cond(choice, lambda: first(x) + x, lambda: second(x) * 2)

    return apply, p.input(np.asarray(p.chance(0.5)))


@step(1)
def loop(p, x):
    if x.shape.rank < 2:
        return None
    kernel, activation = p.weight([x.shape[-1]] * 2, x.shape[-1]), p.choose(*UNARY)

    def apply(x, count):
        def advance(i, state):
            return i + 1, tf.ensure_shape(activation(tf.matmul(state, kernel)) + x, x.shape)

        return tf.while_loop(lambda i, _: i < count, advance, [0, x])[1]

    return apply, p.input(np.asarray(p.pick([0, 1, 3]), np.int32))
