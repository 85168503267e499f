"""Stores an exported program of the current IR version, with inputs and their true results.

Run this once for each new version: python tests/python/jax/exported/make.py
A stored program is never made again, since users hold ones like it.
"""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import triton as pltriton

from tegula._pallas import _ir

WIDTH = 16
BINS = 8


def floats(x):
    half = x / 2 - 0.1
    anywhere = (jnp.exp, jnp.exp2, jnp.expm1, jnp.sin, jnp.cos, jnp.tan, jnp.sinh, jnp.cosh)
    anywhere += (jnp.tanh, jnp.arcsin, jnp.arccos, jnp.arctan, jnp.arcsinh, jnp.arctanh, jnp.cbrt)
    anywhere += (jnp.abs, jnp.sign, jnp.negative, jax.nn.sigmoid, lax.erf, lax.erfc)
    above_one = (
        jnp.log,
        jnp.log1p,
        jnp.sqrt,
        lax.rsqrt,
        jnp.arccosh,
        jnp.floor,
        jnp.ceil,
        jnp.rint,
    )
    binary = (jnp.minimum, jnp.maximum, jnp.arctan2, jnp.power, jnp.divide, lax.rem)
    results = [f(half) for f in anywhere] + [f(4 * x + 2) for f in above_one]
    results += [f(x + 1, half + 2) for f in binary]
    results += [x.astype(dtype).astype(x.dtype) for dtype in (jnp.float16, jnp.bfloat16)]
    return jnp.stack(results)


def integers(x):
    bits = lax.bitcast_convert_type(x, jnp.int32)
    small = (x * 8).astype(jnp.int32) + 1
    results = [bits // small, bits % small, bits << small, bits >> small, ~bits & 0xFF0 | small]
    results += [bits ^ small, lax.population_count(bits), lax.clz(bits), bits * bits]
    results += [bits.astype(dtype).astype(jnp.int32) for dtype in (jnp.int8, jnp.uint16)]
    results += [jnp.where((x < 0.5) != (small <= 2), small, -small), jnp.where(small == 3, 1, 0)]
    return jnp.stack(results)


def shapes(x):
    square = x.T @ x
    mixed = jnp.concatenate([square[::2], square.reshape(WIDTH // 2, -1)[:, 3 : 3 + WIDTH]])
    ramp = lax.broadcasted_iota(jnp.float32, mixed.shape, 1)
    return mixed + ramp + x.max(0) - x.min(0) + x.prod(0) + square.sum(1, keepdims=True)


def control(x):
    y = lax.fori_loop(0, 3, lambda i, y: y * x + i, x)
    y = lax.while_loop(lambda y: y.sum() < 5000, lambda y: 2 * y, y)
    return lax.cond(x[0, 0] < 0.5, lambda: y + 1, lambda: y - 1)


def in_one_block(function, x):
    def kernel(x_ref, out_ref):
        out_ref[...] = function(x_ref[...])

    return pl.pallas_call(kernel, jax.eval_shape(function, x))(x)


def scale_in_place(x):
    """A symbolic grid with a partial block, an alias, and strided accesses."""

    def kernel(x_ref, out_ref):
        out_ref[:, ::2] = 2 * x_ref[:, ::2]
        out_ref[:, 1::2] = 3 * x_ref[:, 1::2]

    block = pl.BlockSpec((8, WIDTH), lambda i: (i, 0))
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=((x.shape[0] + 7) // 8,),
        in_specs=[block],
        out_specs=block,
        input_output_aliases={0: 0},
        compiler_params=pltpu.CompilerParams(dimension_semantics=["parallel"]),
    )(x)


def sum_rows(x, chosen, count):
    """A dynamic ordered grid, prefetched scalars, scratch, a copy and its semaphore."""

    def kernel(chosen_ref, x_ref, out_ref, sum_ref, semaphore):
        @pl.when(pl.program_id(0) == 0)
        def _():
            sum_ref[...] = jnp.zeros_like(sum_ref)

        sum_ref[...] += x_ref[...]
        pltpu.async_copy(sum_ref, out_ref, semaphore).wait()

    grid_spec = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(count,),
        in_specs=[pl.BlockSpec((None, WIDTH), lambda i, chosen: (chosen[i], 0))],
        out_specs=pl.BlockSpec(memory_space=pl.ANY),
        scratch_shapes=[pltpu.VMEM((WIDTH,), x.dtype), pltpu.SemaphoreType.DMA],
    )
    out_shape = jax.ShapeDtypeStruct((WIDTH,), x.dtype)
    return pl.pallas_call(kernel, out_shape, grid_spec=grid_spec)(chosen, x)


def view_as_bytes(x):
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref.reshape(4, 2 * WIDTH).bitcast(jnp.uint8)[::4]

    return pl.pallas_call(kernel, jax.ShapeDtypeStruct((4, 2 * WIDTH), jnp.uint8))(x)


def count_and_gather(chosen):
    """Atomics, a masked gather and a print."""

    def kernel(chosen_ref, counts_ref, gathered_ref, lock_ref):
        chosen = chosen_ref[...]
        counts_ref[...] = jnp.zeros_like(counts_ref)
        pltriton.atomic_add(counts_ref, (chosen,), jnp.ones_like(chosen))
        gathered_ref[...] = pltriton.load(chosen_ref.at[chosen], mask=chosen < 4, other=-1)
        lock_ref[...] = 0
        pltriton.atomic_cas(lock_ref, 0, 7)
        pl.debug_print("first {}", chosen_ref[0])

    out_shapes = [jax.ShapeDtypeStruct(shape, jnp.int32) for shape in ((BINS,), (BINS,), ())]
    return pl.pallas_call(kernel, out_shapes)(chosen)


def with_kernels(x, chosen, count):
    results = [in_one_block(f, x[:8]) for f in (floats, integers, shapes, control)]
    results.append(view_as_bytes(x[:8]))
    return *results, scale_in_place(x), sum_rows(x, chosen, count), *count_and_gather(chosen)


def without_kernels(x, chosen, count):
    return (
        *(f(jnp.asarray(x[:8])) for f in (floats, integers, shapes, control)),
        x[:8].view(np.uint32).astype(np.uint8).reshape(4, -1),
        x * np.resize(np.float32([2, 3]), WIDTH),
        x[chosen[:count]].sum(0),
        np.bincount(chosen, minlength=BINS).astype(np.int32),
        np.where(chosen < 4, chosen[chosen], -1),
        np.int32(7),
    )


def forget_folders():
    """What is stored should name no path of the machine that made it."""
    jax.config.update("jax_traceback_in_locations_limit", 0)
    finish = _ir.Writer.finish
    _ir.Writer.finish = lambda writer: re.sub(r'@ "[^"]*/', '@ "', finish(writer))


def main():
    x = np.random.default_rng(0).random((21, WIDTH), np.float32)
    inputs = x, np.int32([5, 0, 3, 3, 7, 1, 3, 6]), np.int32(5)
    shape = jax.export.symbolic_shape(f"rows, {WIDTH}", constraints=["rows >= 8"])
    forget_folders()
    exported = jax.export.export(jax.jit(with_kernels))(
        jax.ShapeDtypeStruct(shape, x.dtype), *inputs[1:]
    )
    stem = Path(__file__).with_name(f"version_{_ir.VERSION}")
    with stem.with_suffix(".jax").open("xb") as file:
        file.write(exported.serialize())
    np.savez_compressed(stem.with_suffix(".npz"), *inputs, *without_kernels(*inputs))


if __name__ == "__main__":
    main()
