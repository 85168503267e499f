"""A TPU core's random generator.

The hardware's algorithm is not published, so the bits are our own: Threefry, keyed by the seed, of
the number of words that have been drawn since.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.random import threefry2x32_p

from tegula._pallas import _refs
from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Program, Step, rule
from tegula._pallas._refs import Ref


def _state(program: Program) -> tuple[Ref, Ref]:
    """Return the key, and the counter of the next word, which is 0 until there is a seed."""
    key = _refs.lasting(program, "the generator's key", "u32", (2,))
    return key, _refs.lasting(program, "the generator's counter", "u64", ())


@rule("prng_seed")
def _seed(step: Step, *seeds: Tile) -> None:
    key, counter = _state(step.program)
    [words] = step.expand(_mix, *seeds)
    _refs.write(key, (), words)
    _refs.write(counter, (), step.writer.constant(1, "u64"))


def _mix(*seeds: jax.Array) -> jax.Array:
    key = [jnp.uint32(0)] * 2
    for seed in seeds:
        is_key = jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key)
        words = (jax.random.key_data(seed) if is_key else seed).ravel()
        for i in range(words.size):
            word = lax.index_in_dim(words, i, keepdims=False)
            high = word >> 32 if word.dtype.itemsize == 8 else jnp.uint32(0)
            key = threefry2x32_p.bind(*key, high.astype("uint32"), word.astype("uint32"))
    return jnp.stack(key)


@rule("prng_random_bits")
def _random_bits(step: Step, *, shape: Any) -> Any:
    writer, count = step.writer, math.prod(shape)
    key, counter = _state(step.program)
    first = _refs.read(counter)
    writer.check(first.differs(0), "random bits are drawn before pltpu.prng_seed")
    _refs.write(counter, (), first + count)
    counters = writer.iota("u64", [count], 0) + first
    halves = [(counters >> 32).cast("u32"), counters.cast("u32")]
    operands = [*(_refs.read(key.at([i])).broadcast([count]) for i in range(2)), *halves]
    words = jax.ShapeDtypeStruct((count,), jnp.uint32)
    high, low = step.program.run(jax.make_jaxpr(threefry2x32_p.bind)(*[words] * 4), operands)
    return (high ^ low).bitcast("i32").reshape(shape)


@rule("prng_split")
def _unwrap_key(step: Step, key: Tile) -> list[Tile]:
    return [key.part(1, i, 1).reshape(()) for i in range(key.shape[1])]


@rule("prng_join")
def _wrap_key(step: Step, *words: Tile, impl: Any) -> Tile:
    return step.writer.concatenate([word.cast("u32").reshape((1, 1)) for word in words], 1)
