"""Primitives that move elements, at static and at run-time positions."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from values import compare, dtypes


def counting_up(dtype, *shape):
    return np.arange(np.prod(shape)).reshape(shape).astype(jnp.dtype(dtype))


@dtypes("int32", full="bool uint8 bfloat16 float64 float8_e5m2")
def test_static_moves(dtype):
    functions = [
        lambda x: lax.broadcast_in_dim(x[:, :1, 0], (2, 3, 4, 5), (1, 3)),
        lambda x: jnp.full((2, 3), x[1, 2, 3]),
        lambda x: (
            x.reshape(6, 10),
            lax.reshape(x, (10, 6), (2, 0, 1)),
            x[:1, :1, 2:3].reshape(()),
        ),
        lambda x: (x.transpose(1, 2, 0), x[1:2].squeeze(0), x[:, None]),
        lambda x: (lax.slice(x, (1, 0, 1), (3, 4, 5), (1, 3, 2)), lax.rev(x, (0, 2))),
        lambda x: (jnp.concatenate([x, x[:, :1], x], 1), jnp.stack([x[0], x[2]], -1)),
        lambda x: (jnp.unstack(x, axis=1), jnp.split(x, [1, 4], 2), jnp.tile(x, (2, 1, 3))),
        lambda x: lax.pad(x, x[0, 1, 2], [(1, 2, 0), (-1, 1, 2), (0, -3, 1)]),
        lambda x: lax.pad(x, x[0, 1, 2], [(-4, 3, 0), (0, 0, 0), (2, -6, 0)]),
        lambda x: (jnp.roll(x, 2, 2), jnp.triu(x[0]), jnp.repeat(x, 2, 1)),
    ]
    compare(functions, counting_up(dtype, 3, 4, 5))


def test_iotas():
    names = ["int8", "uint32", "bfloat16", "float32"]
    compare(
        [lambda x: [lax.broadcasted_iota(name, x.shape, 1) for name in names]], np.ones((2, 300))
    )


def test_empty_values():
    functions = [
        lambda x: jnp.concatenate([x[:0] + 1, x, jnp.exp(x[3:])]),
        lambda x: (lax.reduce_sum(x[:0], [0]), lax.reduce_max(x[:0], [0]), jnp.all(x[:0] > 0)),
        lambda x: x[:, :0] @ x[:, :0].T,
        lambda x: lax.pad(x[:0], 7.0, [(1, 1, 1), (0, 0, 0)]),
        lambda x: lax.split(x, [0, 3])[1],
        lambda x: lax.dynamic_update_slice(x, x[:0], (1, 0)),
        lambda x: lax.fori_loop(0, 3, lambda i, c: (c[0] * 2, c[1] + 1), (x[:0], x))[1],
        lambda x: lax.cond(x[0, 1] > 0, lambda: (x[:0], x), lambda: (x[3:], -x))[1],
        lambda x: x.at[jnp.arange(0)].add(1),
        lambda x: jnp.sort(jnp.cumsum(x[:0], 0), 0).sum(),
    ]
    compare(functions, counting_up("float32", 3, 4))


def test_constant_arrays_of_inner_functions():
    table = np.array([[0, -0.0, np.nan, 2, 2, 2]] * 3 + [[1, 2, 3, 4, 5, np.inf]], np.float32)
    functions = [
        jax.jit(lambda x: jnp.where(x > 9, x, table)),
        jax.jit(lambda x: x + np.broadcast_to(np.arange(6, dtype=np.float32), (4, 6))),
        jax.jit(lambda x: (x > 3) ^ np.eye(4, 6, dtype=bool)),
    ]
    compare(functions, counting_up("float32", 4, 6))


@dtypes("int32", full="int8 uint8 uint32 int64")
def test_windows_are_moved_to_fit(dtype):
    def windows(x, starts):
        options = {"allow_negative_indices": False}
        return [
            (
                lax.dynamic_slice(x, (i, j), (2, 3), **options),
                lax.dynamic_update_slice(x, -x[:2, :3], (i, j), **options),
            )
            for i, j in starts
        ]

    starts = np.array([[1, 2], [-1, 100], [3, -100]]).astype(dtype)
    compare([windows], counting_up("float32", 4, 150), starts)


@dtypes("float32", full="bool int8 bfloat16 int64")
def test_gathers(dtype):
    windows = lax.GatherDimensionNumbers((0, 3), (1,), (2, 1))
    functions = [
        lambda x, i: (x[i], x[:, i[0], i[1]], x[i[0, 0], 1:3, i[0]]),
        lambda x, i: [jnp.take(x, i, axis=2, mode=mode) for mode in ("fill", "clip", "wrap")],
        lambda x, i: x.at[i].get(mode="fill", fill_value=1),
        lambda x, i: jnp.take_along_axis(x[0], i, 1),
        lambda x, i: jax.vmap(lambda x, i: x[i], (1, 0), 1)(x, i),
        lambda x, i: lax.gather(x, i.reshape(3, 2, 2), windows, (2, 1, 3), mode="fill"),
        lambda x, i: lax.gather(x, i.reshape(3, 2, 2), windows, (2, 1, 3), mode="clip"),
    ]
    indices = np.array([[0, 2, 1], [-1, 4, 3], [9, -9, 2], [1, 1, 0]], np.int32)
    compare(functions, counting_up(dtype, 3, 4, 5), indices)


@dtypes("float32", full="int8 uint32 bfloat16 float64")
def test_scatters(dtype):
    windows = lax.ScatterDimensionNumbers((1, 2), (), (1, 0))

    def scatter_windows(x, i):
        updates = jnp.ones((6, 2, 3), x.dtype)
        starts = i.reshape(6, 2)
        return [lax.scatter_add(x, starts, updates, windows, mode=m) for m in ("drop", "clip")]

    functions = [
        lambda x, i: (x.at[i[:, 0]].set(x[::-1]), x.at[:, i[0]].set(7, unique_indices=True)),
        lambda x, i: (x.at[i].add(2), x.at[i].subtract(1), x.at[1, i].multiply(2)),
        lambda x, i: (x.at[i, i].min(3), x.at[i, 2].max(9, mode="clip"), x.at[1:3, ::2].set(0)),
        lambda x, i: jax.vmap(lambda x, i: x.at[i].add(1))(x, i),
        lambda x, i: ((x > 7).at[i[0]].max(True), (x > 7).at[i[1]].min(False)),
        scatter_windows,
    ]
    indices = np.array([[0, 2, 1], [-1, 4, 3], [9, -9, 2], [0, 1, 0]], np.int32)
    compare(functions, counting_up(dtype, 4, 5), indices)
