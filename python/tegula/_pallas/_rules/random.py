"""`jax.random`. A generator is itself written in JAX, so its results are the same to the bit."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from tegula._pallas import _private
from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Step, rule

# Generators by name whose `fold_in` takes a key, where the others take its words.
_FOLDS_INTO_KEYS = frozenset({"pallas_tpu"})


def _generator(step: Step) -> Any:
    return _private.key_generator(step.equation.invars[0].aval.dtype)


def _for_each(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    for _ in range(rank):
        function = jax.vmap(function)
    return function


def _from_words(step: Step, keys: Tile, function: Callable[[jax.Array, int], Any]) -> Any:
    """`function` takes the keys' words, and the number of axes before those of one key."""
    words = step.expand(lambda k: function(jax.random.key_data(k), k.ndim), keys)
    # The TPU's generators give signed words.
    return jax.tree.map(lambda x: x.bitcast(step.dtype), words)


@rule("random_seed")
def _seed(step: Step, seeds: Tile, *, impl: Any) -> Any:
    return step.expand(_for_each(impl.seed, len(seeds.shape)), seeds).bitcast(step.dtype)


@rule("random_split")
def _split(step: Step, keys: Tile, *, shape: Any, out_sharding: Any = None) -> Any:
    def split(words: jax.Array) -> Any:
        return _generator(step).split(words, shape)

    return _from_words(step, keys, lambda words, rank: _for_each(split, rank)(words))


@rule("random_bits")
def _bits(step: Step, keys: Tile, *, out_sharding: Any = None, **parameters: Any) -> Any:
    generate = functools.partial(_private.random_bits, _generator(step), **parameters)
    return _from_words(step, keys, generate)


@rule("random_fold_in")
def _fold_in(step: Step, keys: Tile, messages: Tile) -> Any:
    generator, shape = _generator(step), step.equation.outvars[0].aval.shape

    def fold_in(keys: jax.Array, messages: jax.Array) -> Any:
        keys, messages = jnp.broadcast_to(keys, shape), jnp.broadcast_to(messages, shape)
        keys = keys if generator.name in _FOLDS_INTO_KEYS else jax.random.key_data(keys)
        return _for_each(generator.fold_in, len(shape))(keys, messages)

    return step.expand(fold_in, keys, messages)


@rule("random_gamma")
def _gamma(
    step: Step, keys: Tile, shapes: Tile, *, log_space: bool, out_sharding: Any = None
) -> Any:
    return step.expand(functools.partial(_private.sample_gamma, log_space=log_space), keys, shapes)


@rule("random_poisson")
def _poisson(step: Step, keys: Tile, rates: Tile, *, dtype: Any, out_sharding: Any) -> Any:
    return step.expand(functools.partial(_private.sample_poisson, dtype=dtype), keys, rates)


@rule(*_private.BLOCK_CIPHERS)
def _encrypt(step: Step, *words: Tile) -> Any:
    results = step.expand(_private.BLOCK_CIPHERS[step.equation.primitive.name], *words)
    return [x.broadcast(step.shape) for x in results]


@rule("iota_2x32_shape")
def _count(step: Step, *, shape: Any, out_sharding: Any = None) -> list[Tile]:
    """Return the upper and lower words of each element's position in row-major order."""
    dtype = "u32" if math.prod(shape) < 2**32 else "u64"
    positions = step.writer.full(0, dtype, shape)
    for axis, extent in enumerate(shape):
        positions = positions * extent + step.writer.iota(dtype, shape, axis)
    upper = step.writer.full(0, dtype, shape) if dtype == "u32" else positions >> 32
    return [upper.cast("u32"), positions.cast("u32")]
