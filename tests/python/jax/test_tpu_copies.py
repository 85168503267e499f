"""A TPU's copies, semaphores and pipelines."""

import inspect
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from support import cores, run, run_script

X = np.arange(16 * 128, dtype=np.float32).reshape(16, 128)
ANY = pl.BlockSpec(memory_space=pl.ANY)
SEMAPHORE = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)
DMA, REGULAR = pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.REGULAR


def call(kernel, out_shape, *scratch, **options):
    return pl.pallas_call(kernel, out_shape, scratch_shapes=scratch, **options)


def assert_fails(function, *arguments, lines_up, saying):
    line = inspect.currentframe().f_back.f_lineno - lines_up
    with pytest.raises(Exception, match=rf"test_tpu_copies.py:{line}: .*{saying}"):
        run(function, *arguments)


@pytest.mark.compat
def test_copies_of_every_kind():
    rows = np.int32([5, 0, 5, 9])

    def kernel(x_ref, rows_ref, sized, added, gathered, scattered, chosen, semaphore):
        count = rows_ref[0]
        for ref in (sized, added, scattered):
            ref[...] = jnp.ones_like(ref)
        pltpu.async_copy(x_ref.at[pl.ds(2, count)], sized.at[pl.ds(1, count)], semaphore).wait()
        pltpu.sync_copy(x_ref.at[pl.ds(0, count)], added.at[:5], add=True)
        pltpu.sync_copy(x_ref.at[rows_ref], gathered)
        pltpu.sync_copy(x_ref.at[:4], scattered.at[rows_ref[...]], add=True)
        pltpu.sync_copy(pl.select_ref(count, x_ref.at[:8], x_ref.at[8:]).at[:4], chosen)

    got = run(call(kernel, [X, X, X[:4], X, X[:4]], DMA), X, rows)
    sized, added, scattered = np.ones((3, *X.shape), np.float32)
    sized[1:6] = X[2:7]
    added[:5] += X[:5]
    np.add.at(scattered, rows, X[:4])
    for actual, wanted in zip(got, [sized, added, X[rows], scattered, X[8:12]], strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_semaphores_count_signals_and_bytes_along_the_grid():
    def kernel(x_ref, out_ref, counts_ref, regular, copied):
        step = pl.program_id(0)
        rows = pl.ds(8 * step, 8)
        pltpu.async_copy(x_ref.at[rows], out_ref.at[rows], copied)
        pl.semaphore_signal(regular.at[1], 5)
        pl.semaphore_wait(regular.at[1], 2)
        pl.semaphore_wait(regular.at[1], 3, decrement=False)
        pl.semaphore_signal(pltpu.get_barrier_semaphore(), 7)
        # One wait may stand for several copies.
        pl.when(step == 1)(lambda: pltpu.make_async_copy(x_ref, out_ref, copied).wait())
        for i, each in enumerate([regular.at[0], regular.at[1], copied]):
            counts_ref[step, i] = pl.semaphore_read(each)
        counts_ref[step, 3] = pl.semaphore_read(pltpu.get_barrier_semaphore())

    shapes = [X, jax.ShapeDtypeStruct((2, 4), jnp.int32)]
    copy, counts = run(call(kernel, shapes, REGULAR((2,)), DMA, grid=2), X)
    np.testing.assert_array_equal(copy, X)
    np.testing.assert_array_equal(counts, [[0, 3, X[:8].nbytes, 7], [0, 6, 0, 14]])


def test_one_kernel_waits_for_a_copy_that_another_started():
    def start(x_ref, out_ref, semaphore):
        pltpu.async_copy(x_ref, out_ref, semaphore)

    def finish(copy_ref, semaphore, out_ref):
        pltpu.make_async_copy(copy_ref, out_ref, semaphore).wait()

    @jax.jit
    def function(x):
        pending = call(start, [x, DMA(())], in_specs=[ANY], out_specs=[ANY, SEMAPHORE])(x)
        options = {"in_specs": [ANY, SEMAPHORE], "out_specs": ANY, "input_output_aliases": {0: 0}}
        return call(finish, x, **options)(*pending)

    np.testing.assert_array_equal(run(function, pltpu.with_memory_space_constraint(X, pl.ANY)), X)


def test_a_wait_that_nothing_can_satisfy_is_a_located_error():
    def kernel(x_ref, out_ref, semaphore):
        pltpu.async_copy(x_ref.at[:8], out_ref.at[:8], semaphore)
        pltpu.make_async_copy(x_ref, out_ref, semaphore).wait()

    assert_fails(call(kernel, X, DMA), X, lines_up=2, saying="waiting for 8192 .* holds 4096")


@pytest.mark.parametrize(
    ("start", "size", "saying"),
    [(12, 8, "out of range"), (-1, 8, "out of range"), (0, 4, "reads 4 .* writes 8")],
)
def test_a_copy_that_does_not_fit_is_a_located_error(start, size, saying):
    def kernel(x_ref, span_ref, out_ref):
        pltpu.sync_copy(x_ref.at[pl.ds(span_ref[0], span_ref[1])], out_ref)

    assert_fails(call(kernel, X[:8]), X, np.int32([start, size]), lines_up=2, saying=saying)


def test_a_remote_copy_reaches_the_only_device_and_no_other():
    def kernel(x_ref, device_ref, out_ref, sent, arrived):
        logical = pl.DeviceIdType.LOGICAL
        pltpu.async_remote_copy(x_ref, out_ref, sent, arrived, device_ref[0], logical).wait()

    function = jax.jit(call(kernel, X, DMA, DMA))
    np.testing.assert_array_equal(run(function, X, np.int32([0])), X)
    assert_fails(function, X, np.int32([1]), lines_up=4, saying="device 1 does not exist")


def test_devices_that_signal_each_other():
    """They need a process that starts with several."""
    folder = str(Path(__file__).with_name("peers"))
    source = (
        f"import pytest; raise SystemExit(pytest.main([{folder!r}, '-qp', 'no:cacheprovider']))"
    )
    run_script(source, JAX_NUM_CPU_DEVICES=8, TEGULA_PEER_TIMEOUT=10)


@pytest.mark.parametrize("as_primitive", [False, True])
def test_a_pipeline_over_cores_with_ragged_edges(as_primitive):
    def step(a_ref, b_ref, out_ref):
        product = a_ref[...] @ b_ref[...]
        out_ref[...] = jnp.where(pl.program_id(2) == 0, 0, out_ref[...]) + product

    def kernel(*refs):
        pltpu.emit_pipeline(
            step,
            grid=(3, 2, 2),
            in_specs=[
                pl.BlockSpec((16, 128), lambda i, j, k: (i, k), pipeline_mode=pl.Buffered(3)),
                pl.BlockSpec((128, 128), lambda i, j, k: (k, j)),
            ],
            out_specs=pl.BlockSpec((16, 128), lambda i, j, k: (i, j)),
            core_axis_name="core",
            dimension_semantics=(pltpu.PARALLEL, pltpu.ARBITRARY, pltpu.ARBITRARY),
        )(*refs)

    generator = np.random.default_rng(0)
    a, b = (np.float32(generator.integers(-4, 5, shape)) for shape in [(35, 256), (256, 130)])
    mesh = cores(2)
    jax.config.update("jax_use_emit_pipeline_primitive", as_primitive)
    try:
        got = run(pl.kernel(kernel, a @ b, mesh=mesh), a, b)
    finally:
        jax.config.update("jax_use_emit_pipeline_primitive", False)
    np.testing.assert_array_equal(got, a @ b)
