"""Every private name of JAX that Tegula uses. A new JAX can break this module and no other."""

import os
from typing import Any

import numpy as np
from jax._src import core, dtypes, source_info_util
from jax._src.lax import lax

# The equations that Tegula traces belong to the user's line that they expand.
source_info_util.register_exclusion(os.path.dirname(__file__) + os.sep)


def source_line(equation: Any) -> tuple[str, int] | None:
    """Return the line of the user's program that made a jaxpr's equation."""
    frame = source_info_util.user_frame(equation.source_info.traceback)
    return (frame.file_name, frame.start_line) if frame else None


def physical_element(dtype: Any) -> tuple[Any, tuple[int, ...]]:
    """Return the plain dtype and the shape in which one element is stored."""
    if not isinstance(dtype, dtypes.ExtendedDType):
        return dtype, ()
    aval = core.physical_element_aval(dtype)
    return aval.dtype, tuple(aval.shape)


def dot_algorithm_dtypes(algorithm: Any, *dtypes: Any) -> tuple[Any, ...]:
    """Return the dtypes in which an algorithm takes a dot's operands and gives its result."""
    return tuple(map(np.dtype, lax.get_algorithm_compute_types(algorithm, *dtypes)))
