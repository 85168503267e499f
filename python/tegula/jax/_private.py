"""Every private name of JAX that Tegula uses. A new JAX can break this module and no other."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import core, dtypes, source_info_util
from jax._src.lax import lax, special
from jax._src.pallas import utils
from jax._src.random import core as random_core
from jax._src.random import philox2x32, philox4x32, threefry2x32, threefry4x32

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


def key_generator(dtype: Any) -> Any:
    """Return the functions `seed`, `split`, `fold_in` and `random_bits` of a dtype of keys."""
    return dtype._impl


# How JAX says these primitives in simpler ones.
sample_gamma = functools.partial(random_core._gamma_impl, use_vmap=True)
BLOCK_CIPHERS: dict[str, Callable[..., Any]] = {
    "threefry2x32": functools.partial(threefry2x32._threefry2x32_lowering, use_rolled_loops=False),
    "threefry4x32": threefry4x32._threefry4x32_lowering,
    "philox2x32": philox2x32._philox2x32_lowering,
    "philox4x32": philox4x32._philox4x32_lowering,
}
SPECIAL_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "erf_inv": utils.erf_inv_lowering_helper,
    "bessel_i0e": special.bessel_i0e_impl,
    **{
        name: special._up_and_broadcast(getattr(special, f"{name}_impl"))
        for name in ("igamma", "igammac", "igamma_grad_a", "regularized_incomplete_beta")
    },
}
