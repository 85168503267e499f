"""What a case of test_ops.py is: a function of TensorFlow ops, and inputs for it."""

import dataclasses
import inspect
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


# A view alone would be optimized away or left to TensorFlow, so something is computed too.
def moved(name, function, *inputs, **options):
    exact(name, lambda x, *rest: function(-x, *rest), *inputs, **options)


def bad_move(name, function, *inputs):
    bad(name, lambda x, *rest: function(-x, *rest), *inputs)
