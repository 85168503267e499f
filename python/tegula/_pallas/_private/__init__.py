"""Every private name of JAX that Tegula uses, and what differs between its versions."""

import functools
import importlib
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src import config, core, debugging, dtypes, mesh, source_info_util
from jax._src.export import _export
from jax._src.interpreters import partial_eval
from jax._src.lax import lax, special
from jax._src.pallas import core as pallas_core
from jax._src.pallas import einshape as einshapes
from jax._src.pallas import mpmd, pallas_call, utils
from jax._src.pallas.mosaic import tpu_info
from jax._src.random import core as random_core
from jax._src.random import philox2x32, philox4x32, prng, threefry2x32, threefry4x32
from jax._src.state import types as state_types

# The equations that Tegula traces belong to the user's line that they expand.
source_info_util.register_exclusion(f"{Path(__file__).parents[2]}{os.sep}")


def source_line(equation: Any) -> tuple[str, int] | None:
    """Return the line of the user's program that made a jaxpr's equation."""
    frame = source_info_util.user_frame(equation.source_info.traceback)
    return (frame.file_name, frame.start_line) if frame else None


def primitive_name(equation: Any) -> str:
    """Before JAX 0.12, a few names end as their variables do."""
    return str(equation.primitive.name).removesuffix("_p")


def scan_counts(equation: Any) -> tuple[int, int]:
    """Return how many of a scan's operands are constants, and how many are carried."""
    parameters = equation.params
    if "ft_in" not in parameters:  # Before JAX 0.11.
        return parameters["num_consts"], parameters["num_carry"]
    constants, carried, _ = map(list, parameters["ft_in"].update(equation.invars).unpack())
    return len(constants), len(carried)


def block_layout(mapping: Any) -> Any:
    """Return the tiling and swizzling of a BlockMapping, which has none from JAX 0.11 on."""
    return getattr(mapping, "transforms", ())


def axis_names(grid: Any) -> list[Any]:
    """Return the names of a grid's axes, without those of vmap, which JAX lists from 0.11 on."""
    names = list(grid.grid_names or ())
    if len(names) < len(grid.grid):
        return names
    return [name for axis, name in enumerate(names) if axis not in grid.vmapped_dims]


def allow_in_exports(target: str) -> None:
    """Promise jax.export that a custom call will keep its meaning in later versions."""
    _export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(target)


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
random_bits = prng.random_bits_impl_base
sample_gamma = functools.partial(
    getattr(random_core, "_gamma_impl_local", None) or random_core._gamma_impl, use_vmap=True
)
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


if jax.__version_info__ >= (0, 12):
    SPECIAL_FUNCTIONS |= {
        name: getattr(importlib.import_module(f"jax._src.lax.{module}"), f"_{name}_impl")
        for module, names in [
            ("trig", ("sinpi", "cospi", "tanpi", "asinpi", "acospi", "atanpi", "atan2pi")),
            ("exp_log", ("exp2m1", "log2p1")),
        ]
        for name in names
    }

# Corners in which JAX's own results have changed.
IS_SUBNORMAL_BFLOAT16_TRUE = jax.__version_info__ < (0, 11)
DIGAMMA_OF_ZERO = math.nan if jax.__version_info__ < (0, 11) else -math.inf
DIGAMMA_OF_NEGATIVE_ZERO = DIGAMMA_OF_ZERO if jax.__version_info__ < (0, 12) else math.inf


def sample_poisson(keys: Any, rates: Any, dtype: Any) -> Any:
    return random_core._poisson_impl_local(keys, rates, dtype=dtype)


def definition_line(jaxpr: Any) -> tuple[str, int]:
    """Return where the function that was traced to a jaxpr is defined."""
    place = jaxpr.debug_info.func_filename or "<unknown>", jaxpr.debug_info.func_lineno or 0
    if place[1] and source_info_util.is_user_filename(place[0]):
        return place
    # plgpu.kernel wraps the user's function in one of its own.
    return next(_source_lines(jaxpr), place)


def _source_lines(jaxpr: Any) -> Iterator[tuple[str, int]]:
    for equation in jaxpr.eqns:
        if line := source_line(equation):
            yield line
        for inner in core.jaxprs_in_params(equation.params):
            yield from _source_lines(inner)


def trace(function: Callable[..., Any], equation: Any) -> Any:
    """Trace a function of an equation's operands as JAX's lowering would: with the options under
    which the equation was made, and down to primitives that have no `expand` of their own."""
    with equation.ctx.manager:
        jaxpr = jax.make_jaxpr(function)(*(atom.aval for atom in equation.invars))
        return partial_eval.lower_jaxpr2(jaxpr) if jaxpr.is_high else jaxpr


def close_over(jaxpr: Any) -> Any:
    """Return a jaxpr that takes what this one captures as its first parameters."""
    with config.enable_checks(False):  # A check would not know the names of the grid's axes.
        return partial_eval.convert_constvars_jaxpr(jaxpr)


def is_dropped(variable: Any) -> bool:
    return isinstance(variable, core.DropVar)


def reads(equation: Any, ref: Any) -> bool:
    return any(isinstance(x, state_types.ReadEffect) and x.input is ref for x in equation.effects)


def writes(equation: Any, ref: Any) -> bool:
    kinds = (state_types.WriteEffect, state_types.AccumEffect)
    return any(isinstance(x, kinds) and x.input is ref for x in equation.effects)


def is_semaphore(dtype: Any) -> bool:
    return isinstance(dtype, pallas_core.AbstractSemaphoreTy)


def is_symbolic(dimension: Any) -> bool:
    return bool(core.is_symbolic_dim(dimension))


def is_surely_a_size(dimension: Any) -> bool:
    try:
        return bool(dimension >= 0)
    except core.InconclusiveDimensionOperation:
        return False


def has_side_effects(compiler_params: Any) -> bool:
    stated = getattr(compiler_params, "has_side_effects", False)
    return getattr(stated, "value", stated) not in (False, "pure")


stock_pallas_call_lowering = pallas_call._pallas_call_lowering
merge_print_arguments = debugging.merge_callback_args


def are_buffers_poisoned() -> bool:
    return bool(pallas_core.poison_buffers_enabled())


def are_debug_checks_on() -> bool:
    return bool(pallas_core.debug_checks_enabled())


def checkify_errors(tree: Any, leaves: Any) -> list[tuple[Any, str, Any, Any]]:
    """Return whether each check has failed, and its format with the arguments and keywords."""
    error = tree.unflatten(leaves)
    if len(error._pred) != len(error._metadata):
        raise NotImplementedError("checks that checkify has merged")
    errors = []
    for (effect, has_failed), metadata in zip(
        error._pred.items(), error._metadata.values(), strict=True
    ):
        failure = metadata.unflatten(error._payload[effect])
        errors.append((has_failed, failure.fmt_string, failure.args, failure.kwargs))
    return errors


pallas_call_p = pallas_call.pallas_call_p
mpmd_map_p = mpmd.mpmd_map_p
stock_mpmd_map_lowering = mpmd._mpmd_map_lowering
einshape = einshapes._einshape
# From kinds of device to functions that describe them.
tpu_descriptions = tpu_info.registry


def device_mesh(equation: Any) -> dict[Any, int]:
    """Return the extent of each axis of the mesh of devices for which an equation was traced."""
    with equation.ctx.manager:
        return dict(mesh.get_abstract_mesh().shape)


def has_automatic_axes(equation: Any) -> bool:
    with equation.ctx.manager:
        return not mesh.get_abstract_mesh().are_all_axes_manual


def back_end(value: Any) -> str:
    """Return "triton", "mosaic_gpu" or "mosaic" for a back end's parameters or memory spaces."""
    return type(value).__module__.removesuffix(".core").rpartition(".")[2]
