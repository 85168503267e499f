"""Stateless random numbers, which must have the very bits of stock's."""

import numpy as np
from support import tf

from .table import FLOATS, INTEGERS, Known, bad, exact, floats, left, ops, raw, sizes

PHILOX, AUTO_SELECT = 1, 3
SEED = np.int32([-7, 11])
KEY = np.uint64([0xFEDCBA9876543210])
# All four words carry within the first few blocks.
COUNTER = np.uint64([2**64 - 3, 2**32 - 1])


def bits(x):
    return tf.bitcast(x, {2: tf.int16, 4: tf.int32, 8: tf.int64}[x.dtype.size])


def draw(name, seed, key, counter, **attributes):
    """The op that takes a seed, and its successor that takes a key and a counter."""
    second = getattr(raw, f"{name}V2")(key=key, counter=counter, alg=PHILOX, **attributes)
    return [bits(getattr(raw, name)(seed=seed, **attributes)), bits(second)]


def shaped(name, x, *stream, **attributes):
    return draw(name, *stream, shape=tf.shape(x), dtype=x.dtype, **attributes)


exact(
    "uniform",
    lambda *xs: shaped("StatelessRandomUniform", *xs),
    *(floats(3, 1499), SEED, KEY, COUNTER),
    dtypes=FLOATS,
)
exact(
    "uniform full integers",
    lambda *xs: shaped("StatelessRandomUniformFullInt", *xs),
    *(floats(5, 7), np.int64([-(2**40), 2**50 + 1]), KEY, COUNTER),
    dtypes=[*INTEGERS, np.uint32, np.uint64],
)


def between(shape, low, high, *stream):
    return draw("StatelessRandomUniformInt", *stream, shape=shape, minval=low, maxval=high)


for dtype in INTEGERS:
    limits = np.iinfo(dtype)
    for low, high in [(-5, 14), (limits.min + 3, limits.max // 2)]:
        bounds = dtype(low), dtype(high)
        name = f"uniform {dtype.__name__} from {low}"
        exact(name, between, sizes([37], dtype), *bounds, SEED, KEY, COUNTER)
    exact(
        f"key and counter {dtype.__name__}",
        lambda seed: [
            *ops("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg")(seed),
            raw.StatelessRandomGetAlg() + tf.size(seed),
        ],
        dtype([limits.min, 5]),
    )
exact("uniform scalar", lambda seed: bits(tf.random.stateless_uniform([], seed)), SEED)
exact("uniform of nothing", between, sizes([0, 3]), np.int32(1), np.int32(1), SEED, KEY, COUNTER)
exact(
    "uniform scrambled in python",
    lambda seed: bits(tf.random.stateless_uniform([19], seed, alg="philox")),
    Known(SEED),
)
exact(
    "dropout",
    lambda x, seed: tf.nn.experimental.stateless_dropout(x, 0.3, seed),
    floats(5, 3, 37),
    SEED,
    dtypes=FLOATS,
)
exact(
    "two seeds in one cluster",
    lambda seed: [bits(tf.random.stateless_uniform([19], seed + i)) for i in range(2)],
    SEED,
)


def uniform(key, counter, alg=AUTO_SELECT):
    return raw.StatelessRandomUniformV2(shape=[5], key=key, counter=counter, alg=alg)


exact("long counter", uniform, KEY, np.uint64([1, 2, 3]))
bad("short counter", uniform, KEY, COUNTER[:1])
bad("long key", uniform, COUNTER, COUNTER)
bad("long seed", ops("StatelessRandomGetKeyCounter"), np.int32([1, 2, 3]))
bad("empty range", between, sizes([3]), np.int32(1), np.int32(1), SEED, KEY, COUNTER)
bad("negative shape", ops("StatelessRandomUniform"), sizes([2, -1]), SEED)
left("algorithm as an input", uniform, KEY, COUNTER, np.int32(PHILOX))
left("normal", lambda seed: tf.random.stateless_normal([19], seed), SEED)
