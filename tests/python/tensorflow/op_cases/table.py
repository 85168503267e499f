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

# Sets of dtypes, as in the importer's tables. The first of each is the one that always runs.
HALVES = [np.float16, tf.bfloat16.as_numpy_dtype]
FLOATS = [np.float32, np.float64, *HALVES]
INTEGERS = [np.int32, np.int64]
NUMBERS = FLOATS + INTEGERS
ALL_INTEGERS = [*INTEGERS, np.int8, np.int16, np.uint8, np.uint16, np.uint32, np.uint64]
ALL_DTYPES = [*FLOATS, *ALL_INTEGERS, np.bool_]


@dataclasses.dataclass
class Case:
    name: str
    function: object
    inputs: tuple
    ways: object = (KNOWN, UNKNOWN)
    each_element: bool = False  # It has no sums, so even its small elements must be close.
    family: str = ""  # The name of the case that this one repeats in another dtype.
    group: str = ""  # Shared by cases of the same ops, of which only a third run by default.
    rewritten_to: str = ""  # An op that only Grappler makes, and makes of this case.
    is_simplified: bool = True  # By Grappler, which removes some ops before Tegula sees them.
    slack: float = 1  # Multiplies the tolerance, where TensorFlow itself rounds a lot.


@dataclasses.dataclass
class Known:
    """An input whose extents are always known, such as a shape or a filter."""

    value: np.ndarray


@dataclasses.dataclass
class Fixed:
    """A float32 input that stays so in every dtype of a case. It may hold a Known."""

    value: object


GOOD = []  # Tegula runs them.
BAD = []  # Tegula runs them, and stock TensorFlow raises an error on these inputs.
LEFT = []  # Tegula leaves them alone.


def convert(x, dtype):
    """Gives a float32 input another dtype. For integers it is scaled by 4 first."""
    if isinstance(x, Fixed):
        return x.value
    if isinstance(x, Known):
        return Known(convert(x.value, dtype))
    x = np.asarray(x)
    if x.dtype != np.float32:
        return x
    kind = tf.as_dtype(dtype)
    if kind.is_bool:
        return x > 0
    if kind.is_integer:
        x = np.rint(4 * np.nan_to_num(np.abs(x) if kind.is_unsigned else x, posinf=9, neginf=-9))
    # A third of an ulp of float32 shows if float64 is narrowed on the way.
    is_inexact = kind == tf.float64 and x * 16 != np.rint(x * 16)
    return np.asarray(x * (1 + np.float64(2e-8) * is_inexact)).astype(dtype)


def add(cases, name, function, *inputs, dtypes=(np.float32,), **options):
    """Adds a case for each of `dtypes`, which takes the place of float32 in the inputs."""
    for i, dtype in enumerate(dtypes):
        full_name = name if i == 0 else f"{name}, {np.dtype(dtype).name}"
        converted = tuple(convert(x, dtype) for x in inputs)
        cases.append(Case(full_name, function, converted, family=name if i else "", **options))


def without(dtypes, *unwanted):
    return [dtype for dtype in dtypes if dtype not in unwanted]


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
