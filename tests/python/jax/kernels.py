"""Small tools for writing and inspecting test kernels."""

import math
import re

import jax
import numpy as np


def numbers(shape, dtype=np.float32):
    """Counts from zero, so that each element tells where it came from."""
    shape = shape if isinstance(shape, tuple) else (shape,)
    return np.arange(math.prod(shape)).reshape(shape).astype(dtype)


def like(tree):
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), tree)


def kernel_text(function, *arguments):
    """Gives the tile IR of the one kernel that `function` calls."""
    module = jax.jit(function).lower(*arguments).as_text()
    (text,) = re.findall(r'kernel = "([^"]*)"', module)
    return re.sub(r"\\([0-9A-F]{2})", lambda match: chr(int(match[1], 16)), text)
