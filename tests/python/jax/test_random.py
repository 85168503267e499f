"""jax.random gives the same bits inside a kernel as outside."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from values import compare

SEEDS = np.array([7, -3], np.int32)
OTHER_GENERATORS = [
    pytest.param(name, marks=pytest.mark.full)
    for name in ("threefry4x32", "philox2x32", "philox4x32")
]


@pytest.mark.parametrize("generator", ["threefry2x32", *OTHER_GENERATORS])
def test_generators(generator):
    def draw(seeds):
        # XLA takes exponential time over some generators if it can fuse one call with the next.
        key = lax.optimization_barrier(random.key(seeds[0], impl=generator))
        key = lax.optimization_barrier(random.fold_in(key, seeds[1]))
        keys = lax.optimization_barrier(random.split(key, 3))
        many = jax.vmap(lambda key: random.bits(key, (5,), jnp.uint8))(keys)
        return random.key_data(keys), many, random.uniform(keys[1], (3, 7))

    compare([draw], SEEDS)


@pytest.mark.full
@pytest.mark.parametrize("is_partitionable", [False, True])
@pytest.mark.parametrize("x64", [False, True])
def test_distributions(is_partitionable, x64):
    def draw(seeds):
        key = random.PRNGKey(seeds[0])
        return (
            random.randint(key, (3, 3), -5, 1000),
            random.bernoulli(key, 0.3, (9,)),
            random.permutation(key, 11),
            random.categorical(key, jnp.zeros((4, 6))),
            random.normal(key, (7,)),
            random.gamma(key, 2.5, (3,)),
        )

    with jax.threefry_partitionable(is_partitionable):
        compare([draw], SEEDS, ulps=32, x64=x64)


def test_an_option_that_is_set_inside_the_kernel():
    def draw(seeds):
        with jax.threefry_partitionable(False):
            return random.bits(random.key(seeds[0]), (6,))

    compare([draw], SEEDS)


def test_arrays_of_keys_move_like_any_other():
    def move(words, i):
        keys = random.wrap_key_data(words)
        moved = [
            keys.T,
            keys[1:, ::2].reshape(-1),
            keys[i[0]],
            keys[i, 1],
            jnp.take(keys, i * 9, axis=0),
            keys.at[i].set(keys[0, 0]),
            jnp.broadcast_to(keys[0], (2, 4)),
            jnp.concatenate([keys, keys[::-1]], 1),
            jnp.where(jnp.arange(4) > i[0], keys[0], keys[1]),
            lax.fori_loop(0, 3, lambda _, keys: keys[::-1], keys),
        ]
        return list(map(random.key_data, moved)), keys == keys[1, 2], keys[:1] != keys[:, :1]

    compare(
        [move], np.arange(24, dtype=np.uint32).reshape(3, 4, 2) % 10, np.array([2, 0], np.int32)
    )
