"""Primitives and parameters that the oldest supported JAX does not have."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from numpy.testing import assert_array_equal
from support import cores, needs_jax, run
from values import compare, corner_pairs, corners, dtypes, in_kernel, small_numbers

pytestmark = needs_jax(since=(0, 11))
needs_newest = needs_jax(since=(0, 12))

X = np.arange(16 * 128, dtype=np.float32).reshape(16, 128)
TYPE = jax.ShapeDtypeStruct(X.shape, X.dtype)


@dtypes("float32", full="float16 bfloat16 float64")
def test_logarithms(dtype):
    near_one = (1 + np.linspace(-0.4, 0.4, 81)).astype(jnp.dtype(dtype))
    compare([jnp.log2, jnp.arcsin, jax.grad(lambda x: jnp.arctanh(x).sum())], near_one - 1, ulps=4)
    compare([jnp.log2], np.concatenate([corners(dtype), near_one]), ulps=4)


def test_powers_of_two_have_exact_logarithms():
    exponents = np.arange(-126, 128, dtype=np.float32)
    assert_array_equal(in_kernel(jnp.log2, np.exp2(exponents)), [exponents])


@needs_newest
@dtypes("float32", full="bfloat16 float64")
def test_functions_of_half_turns_and_powers_of_two(dtype):
    names = "sinpi cospi tanpi asinpi acospi atanpi exp2m1 log2p1"
    compare([getattr(lax, name) for name in names.split()], corners(dtype), ulps=8)
    tiny = float(jnp.finfo(dtype).tiny)
    compare([lax.atan2pi], *corner_pairs(dtype), ulps=8, atol=tiny)


@needs_newest
@dtypes("float32 int32", full="bfloat16")
def test_polynomials(dtype):
    functions = [lambda x, y: lax.polynomial(x, [3, y, -2, y[:1]])]
    if dtype != "int32":
        functions.append(lambda x, y: lax.fmuladd(x, y, x[0, 0]))
    compare(functions, small_numbers(dtype, 3, 5), small_numbers(dtype, 3, 5, seed=1))


def test_poisson_draws():
    compare([lambda seed: random.poisson(random.key(seed), jnp.arange(8.0))], np.int32([3])[0])


def test_a_barrier_takes_refs():
    def kernel(x_ref, out_ref):
        x_ref, x = lax.optimization_barrier((x_ref, x_ref[...]))
        out_ref[...] = x + x_ref[...]

    assert_array_equal(run(pl.pallas_call(kernel, TYPE), X), 2 * X)


@needs_newest
def test_what_promises_one_rounding_or_one_order_is_refused():
    with pytest.raises(NotImplementedError, match="the primitive fma"):
        in_kernel(lambda x: lax.fma(x, x, x), X)
    with pytest.raises(NotImplementedError, match="reduction_order"):
        in_kernel(lambda x: lax.reduce_sum(x, [0], reduction_order="linear"), X)


@needs_newest
def test_a_bitcast_along_the_last_axis():
    words = np.random.default_rng(0).integers(0, 2**32, (8, 128), np.uint32)
    halves = words.view(np.uint16)
    got = in_kernel(
        lambda x, y: (pltpu.bitcast(x, np.uint16, -1), pltpu.bitcast(y, np.uint32, -1)),
        words,
        halves,
    )
    assert_array_equal(got[0], halves)
    assert_array_equal(got[1], words)


def test_each_tag_has_its_own_barrier_semaphore():
    def kernel(out_ref):
        pl.semaphore_signal(pltpu.get_barrier_semaphore("first"), 3)
        for i, tag in enumerate(["first", "second", None]):
            out_ref[i] = pl.semaphore_read(pltpu.get_barrier_semaphore(tag))

    assert_array_equal(run(pl.pallas_call(kernel, np.int32([0, 0, 0]))), [3, 0, 0])


@needs_newest
def test_a_local_copy_has_a_semaphore_at_either_end_or_none():
    def kernel(x_ref, out_ref, semaphore):
        pltpu.async_copy(x_ref.at[:8], out_ref.at[8:], src_sem=semaphore).wait()
        pltpu.async_copy(pltpu.annotate(x_ref, no_store=True).at[8:], out_ref.at[:8]).wait()

    copy = pl.pallas_call(kernel, TYPE, scratch_shapes=[pltpu.SemaphoreType.DMA])
    assert_array_equal(run(copy, X), np.roll(X, 8, 0))


@pytest.mark.parametrize("as_primitive", [False, True])
def test_a_pipeline_of_run_time_length_knows_its_place(as_primitive):
    @pl.kernel(out_type=TYPE, mesh=cores(1), scratch_types=[pltpu.SMEM((1,), jnp.int32)])
    def kernel(count_ref, out_ref, count):
        def step(block):
            place = 10 * pl.num_programs(0) + pl.program_id(0) + lax.axis_index("core")
            block[...] = jnp.full(block.shape, place, block.dtype)

        pltpu.sync_copy(count_ref, count)
        rows = pl.BlockSpec((8, 128), lambda i: (i, 0))
        pltpu.emit_pipeline(step, grid=(count[0],), out_specs=rows)(out_ref)

    jax.config.update("jax_use_emit_pipeline_primitive", as_primitive)
    try:
        got = run(kernel, np.int32([2]))
    finally:
        jax.config.update("jax_use_emit_pipeline_primitive", False)
    assert_array_equal(got, np.broadcast_to(np.repeat([20, 21], 8)[:, None], X.shape))


def test_gpu_copies_and_arrivals_obey_predicates():
    def body(x_gmem, flags, out, smem, barrier):
        for half in range(2):
            rows, is_chosen = x_gmem.at[pl.ds(8 * half, 8)], flags[half] != 0
            plgpu.copy_gmem_to_smem(rows, smem.at[:8], barrier, predicate=is_chosen)
            plgpu.barrier_arrive(barrier, predicate=is_chosen)
        plgpu.barrier_wait(barrier)
        plgpu.copy_gmem_to_smem(x_gmem.at[:8], smem.at[8:])
        plgpu.wait_gmem_to_smem(0)
        out[...] = smem[...]

    scratch = plgpu.SMEM(X.shape, X.dtype), plgpu.Barrier(num_arrivals=2)
    copy = plgpu.kernel(body, out_type=TYPE, scratch_types=scratch)
    assert_array_equal(run(copy, X, np.int32([1, 0])), np.tile(X[:8], (2, 1)))
    assert_array_equal(run(copy, X, np.int32([0, 1])), np.roll(X, 8, 0))


@needs_newest
def test_gpu_reductions():
    got = in_kernel(lambda x: (plgpu.sum(x, 1, accumulator_ilp=2), plgpu.max(x, 0)), X)
    assert_array_equal(got[0], X.sum(1))
    assert_array_equal(got[1], X.max(0))


@needs_newest
def test_gpu_products_in_registers_and_stores():
    a, b = small_numbers("float16", 16, 32), small_numbers("float16", 32, 128, seed=1)

    def body(x_gmem, a_gmem, b_gmem, out, barrier):
        plgpu.barrier_arrive_and_wait(barrier)
        plgpu.store(out, plgpu.mma(x_gmem[...], a_gmem[...], b_gmem[...]), optimized=False)

    product = plgpu.kernel(body, out_type=TYPE, scratch_types=[plgpu.Barrier()])
    assert_array_equal(run(product, X, a, b), X + a.astype(np.float64) @ b)
