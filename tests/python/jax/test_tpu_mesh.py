"""pl.kernel and core_map over TensorCores, and the chip that a CPU passes for."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from support import cores, run, stock

X = np.arange(6 * 8 * 128, dtype=np.float32).reshape(6, 8, 128)
BLOCK = pltpu.VMEM((8, 128), jnp.float32)


def test_each_core_has_its_index_its_scratch_and_the_captured_scalars():
    @jax.jit
    def function(x, factor):
        @pl.kernel(out_type=x, mesh=cores(6), scratch_types=[BLOCK])
        def kernel(x_ref, out_ref, block):
            core = lax.axis_index("core")
            pltpu.sync_copy(x_ref.at[core], block)
            block[...] = block[...] * factor + core
            pltpu.sync_copy(block, out_ref.at[lax.axis_size("core") - 1 - core])

        return kernel(x)

    expected = (X * 3 + np.arange(6)[:, None, None])[::-1]
    np.testing.assert_array_equal(run(function, X, 3.0), expected)


@pytest.mark.parametrize("interpret", [False, True])
def test_core_map_changes_only_the_refs_that_it_writes(interpret):
    def body(refs, row):
        @pl.core_map(cores(), interpret=interpret)
        def _():
            pltpu.sync_copy(refs[0].at[row], refs[1].at[0])

    function = jax.jit(lambda x, row: pl.run_state(lambda refs: body(refs, row))((x, -x)))
    source, target = run(function, X, 4)
    np.testing.assert_array_equal(source, X)
    np.testing.assert_array_equal(target, [X[4], *-X[1:]])


def test_cores_pass_blocks_round_a_ring():
    semaphores = [pltpu.SemaphoreType.DMA] * 2

    @pl.kernel(out_type=X[:3], mesh=cores(3), scratch_types=[BLOCK, BLOCK, *semaphores])
    def kernel(x_ref, out_ref, held, received, sent, arrived):
        core = lax.axis_index("core")
        pltpu.sync_copy(x_ref.at[core], held)

        @pl.loop(0, 2)
        def _(_):
            pltpu.core_barrier(pltpu.get_barrier_semaphore(), core_axis_name="core")
            pltpu.async_remote_copy(held, received, sent, arrived, {"core": (core + 1) % 3}).wait()
            held[...] = received[...] * 2 + core

        pltpu.sync_copy(held, out_ref.at[core])

    expected = X[:3]
    for _ in range(2):
        expected = np.roll(expected, 1, axis=0) * 2 + np.arange(3)[:, None, None]
    np.testing.assert_array_equal(run(kernel, X[:3]), expected)


def test_a_barrier_shows_each_core_what_the_others_wrote():
    @pl.kernel(out_type=[X[:2], X[:2]], mesh=cores(2))
    def kernel(x_ref, first_ref, second_ref):
        core = lax.axis_index("core")

        @pl.with_scoped(pltpu.SemaphoreType.REGULAR)
        def exchange(semaphore):
            pltpu.sync_copy(x_ref.at[core], first_ref.at[core])
            pltpu.core_barrier(semaphore, core_axis_name="core")
            pltpu.sync_copy(first_ref.at[1 - core], second_ref.at[core])

        exchange()

    np.testing.assert_array_equal(run(kernel, X[:2])[1], X[1::-1])


def test_cores_that_wait_for_each_other_for_ever_fail_at_the_wait():
    @pl.kernel(out_type=X, mesh=cores(2), scratch_types=[pltpu.SemaphoreType.REGULAR])
    def kernel(out_ref, semaphore):
        pl.semaphore_wait(semaphore)
        pl.semaphore_signal(semaphore, core_index=1 - lax.axis_index("core"))

    line = inspect.currentframe().f_lineno - 3
    with pytest.raises(Exception, match=rf"test_tpu_mesh.py:{line}: waiting for 1"):
        run(kernel)


def test_the_chip_is_described_only_while_tegula_is_on():
    assert pltpu.get_tpu_info().num_cores == jax.devices()[0].num_cores == 1
    with stock():
        assert not hasattr(jax.devices()[0], "num_cores")
        with pytest.raises(ValueError, match="cpu"):
            pltpu.get_tpu_info()


@pytest.mark.parametrize("keeps_both", [False, True])
def test_an_output_that_a_parallel_axis_shares(keeps_both, capsys):
    def kernel(x_ref, out_ref, spare_ref):
        spare_ref[...] = x_ref[...]
        out_ref[...] = spare_ref[...] + 1

    blocks = pl.BlockSpec((None, 8, 128), lambda i: (i, 0, 0))
    function = pl.pallas_call(
        kernel,
        [X, X[0]],
        grid=6,
        in_specs=[blocks],
        out_specs=[blocks, pl.BlockSpec((8, 128), lambda i: (0, 0))],
        compiler_params=pltpu.CompilerParams(["parallel"]),
        debug=True,
    )
    got = run(jax.jit(lambda x: function(x)[: 1 + keeps_both]), X)
    for actual, wanted in zip(got, [X + 1, X[-1]], strict=False):
        np.testing.assert_array_equal(actual, wanted)
    assert ("grid ordered" if keeps_both else "grid parallel") in capsys.readouterr().out
