"""Kernels under shard_map that copy to and signal other host devices."""

import concurrent.futures

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu.all_gather import all_gather
from support import cores, counting, run, run_script

DMA, REGULAR = pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.REGULAR


def make_mesh(*shape):
    devices = np.array(jax.devices()[: np.prod(shape)]).reshape(shape)
    return jax.sharding.Mesh(devices, ("x", "y")[: len(shape)])


def spread(function, mesh):
    rows = P(mesh.axis_names)
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    )


def numbers(*shape):
    return np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)


def call(kernel, *scratch, **options):
    return lambda x: pl.pallas_call(
        kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), scratch_shapes=scratch, **options
    )(x)


def neighbour(step, axis="x"):
    return (lax.axis_index(axis) + step) % lax.axis_size(axis)


def send(source, destination, semaphores, device, **options):
    return pltpu.async_remote_copy(
        source, destination, semaphores.at[0], semaphores.at[1], device, **options
    )


def permute(step, axis="x", **options):
    def kernel(x_ref, out_ref, semaphores):
        out_ref[...] = jnp.zeros_like(out_ref)  # With no barrier after it.
        send(x_ref, out_ref, semaphores, {axis: neighbour(step, axis)}).wait()

    return call(kernel, DMA((2,)), **options)


@pytest.mark.parametrize("count", [4, 8])
@pytest.mark.parametrize("space", [pltpu.VMEM, pl.ANY])
def test_the_all_gather_of_jax(count, space):
    mesh, x = make_mesh(count), numbers(count * 16, 128)
    with counting() as grown:
        result = all_gather(x, mesh=mesh, axis_name="x", memory_space=space).block_until_ready()
    assert (grown["launches"], grown["fallbacks"]) == (count, 0)
    expected = spread(lambda x: lax.all_gather(x, "x", tiled=True), mesh)(x)
    for ours, theirs in zip(result.addressable_shards, expected.addressable_shards, strict=True):
        np.testing.assert_array_equal(ours.data, theirs.data)


@pytest.mark.parametrize("count", [3, 4, 8])
def test_a_ring_all_reduce(count):
    """A step of the grid is one round the ring. The receiver says when a slot is free again."""

    def kernel(x_ref, out_ref, slots, semaphores, free):
        step = pl.program_id(0)

        @pl.when(step == 0)
        def _():
            out_ref[...] = slots[0] = x_ref[...]

        pl.semaphore_signal(free, device_id=(neighbour(-1),))
        pl.semaphore_wait(free)
        send(slots.at[step % 2], slots.at[1 - step % 2], semaphores, (neighbour(1),)).wait()
        out_ref[...] += slots[1 - step % 2]

    scratch = pltpu.VMEM((2, 8, 128), jnp.float32), DMA((2,)), REGULAR
    mesh, x = make_mesh(count), numbers(count * 8, 128)
    function = spread(call(kernel, *scratch, grid=(count - 1,)), mesh)
    expected = spread(lambda x: lax.psum(x, "x"), mesh)(x)
    for _ in range(50):
        np.testing.assert_array_equal(run(function, x), expected)


@pytest.mark.parametrize(
    ("shape", "axis"), [((4,), "x"), ((8,), "x"), ((2, 4), "x"), ((2, 4), "y")]
)
def test_a_permutation(shape, axis):
    mesh, x = make_mesh(*shape), numbers(64, 128)
    pairs = [(i, (i + 1) % mesh.shape[axis]) for i in range(mesh.shape[axis])]
    function, expected = (
        spread(permute(1, axis), mesh),
        spread(lambda x: lax.ppermute(x, axis, pairs), mesh)(x),
    )
    for _ in range(50):
        np.testing.assert_array_equal(run(function, x), expected)


def test_blocks_and_logical_ids():
    def kernel(x_ref, out_ref, semaphores):
        other = 7 - lax.axis_index(("x", "y"))
        send(x_ref, out_ref, semaphores, other, device_id_type=pl.DeviceIdType.LOGICAL).wait()

    specs = {
        "in_specs": [pl.BlockSpec((8, 128), lambda i: (i, 0))],
        "out_specs": pl.BlockSpec((8, 128), lambda i: (2 - i, 0)),
    }
    x = numbers(8 * 24, 128)
    result = run(spread(call(kernel, DMA((2,)), grid=(3,), **specs), make_mesh(2, 4)), x)
    np.testing.assert_array_equal(result.reshape(24, -1), x.reshape(24, -1)[::-1])


def test_a_block_that_is_elsewhere_on_the_peer_is_refused():
    block = pl.BlockSpec((8, 128), lambda: (lax.axis_index("x"), 0))
    function = spread(permute(1, in_specs=[block], out_specs=block), make_mesh(4))
    with pytest.raises(NotImplementedError, match="whose index may differ"):
        function(numbers(128, 128))


def test_an_aliased_array_keeps_what_no_one_writes():
    def kernel(x_ref, out_ref, semaphores):
        send(x_ref.at[0], out_ref.at[1], semaphores, (neighbour(1),)).wait()

    options = {
        "in_specs": [pl.BlockSpec(memory_space=pl.ANY)],
        "out_specs": pl.BlockSpec(memory_space=pl.ANY),
    }
    x = numbers(4, 3, 128)
    result = run(
        spread(call(kernel, DMA((2,)), input_output_aliases={0: 0}, **options), make_mesh(4)),
        x.reshape(12, 128),
    )
    x[:, 1] = np.roll(x[:, 0], 1, 0)
    np.testing.assert_array_equal(result, x.reshape(12, 128))


def test_the_cores_of_other_devices():
    def exchange(x):
        def body(x_ref, out_ref, slot, semaphores):
            core = lax.axis_index("core")
            send(x_ref.at[core], slot, semaphores, {"x": neighbour(1), "core": 1 - core}).wait()
            pltpu.sync_copy(slot, out_ref.at[core])

        scratch = [pltpu.VMEM((128,), jnp.float32), DMA((2,))]
        return pl.kernel(
            body, jax.ShapeDtypeStruct(x.shape, x.dtype), mesh=cores(2), scratch_types=scratch
        )(x)

    x = numbers(4, 2, 128)
    result = run(spread(exchange, make_mesh(4)), x.reshape(8, 128))
    np.testing.assert_array_equal(result.reshape(x.shape), np.roll(x, 1, 0)[:, ::-1])


def test_independent_kernels_between_products_in_a_loop_and_from_threads():
    def body(_, x):
        same = jnp.eye(256)
        return sum(permute(step)(x * step @ same) @ same for step in (1, 2, 3, 4)) % 64

    def reference(x):
        return sum(np.roll(x * step, 256 * step, 0) for step in (1, 2, 3, 4)) % 64

    function, x = spread(lambda x: lax.fori_loop(0, 2, body, x), make_mesh(8)), numbers(2048, 256)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for i, result in enumerate(pool.map(lambda i: run(function, x + i), range(12))):
            np.testing.assert_array_equal(result, reference(reference(x + i)))


def test_an_exported_program():
    function, x = spread(permute(1), make_mesh(4)), numbers(32, 128)
    placed = jax.device_put(x, jax.NamedSharding(make_mesh(4), P("x")))
    exported = jax.export.export(function)(placed)
    np.testing.assert_array_equal(run(exported.call, placed), np.roll(x, 8, 0))


def test_a_fault_on_one_device_fails_all_with_its_message():
    def kernel(x_ref, out_ref, semaphores):
        send(x_ref, out_ref, semaphores, (lax.axis_index("x") + 1,)).wait()

    with pytest.raises(Exception, match=r"peer 3: .*test_peers.py:\d+: device 4 does not exist"):
        run(spread(call(kernel, DMA((2,))), make_mesh(4)), numbers(32, 128))


def test_waiting_for_peers_that_have_ended():
    def kernel(x_ref, out_ref, semaphore):
        pl.semaphore_signal(semaphore, device_id=(0,))
        pl.when(lax.axis_index("x") == 0)(lambda: pl.semaphore_wait(semaphore, 5))

    with pytest.raises(Exception, match=r"have ended.*waiting for 5 from a semaphore that holds 4"):
        run(spread(call(kernel, REGULAR), make_mesh(4)), numbers(32, 128))


def test_a_peer_that_never_signals_or_never_comes():
    source = """
        import sys
        sys.path.append(%r)
        from test_peers import *

        def kernel(x_ref, out_ref, semaphore):
            pl.semaphore_wait(semaphore)
            pl.semaphore_signal(semaphore, device_id=(neighbour(1),))

        mesh, x = make_mesh(4), numbers(32, 128)
        with pytest.raises(Exception, match="TEGULA_PEER_TIMEOUT has passed.*waiting for 1"):
            run(spread(call(kernel, REGULAR), mesh), x)
        def poll(x_ref, out_ref, semaphore):
            seen = lax.while_loop(lambda seen: seen < 1, lambda _: pl.semaphore_read(semaphore), 0)
            pl.semaphore_signal(semaphore, seen, device_id=(neighbour(1),))

        with pytest.raises(Exception, match="only read semaphores"):
            run(spread(call(poll, REGULAR), mesh), x)
        some = lambda x: lax.cond(lax.axis_index("x") > 0, permute(1), lambda x: x, x)
        with pytest.raises(Exception, match="only 3 of its 4 peers have come within 1 s"):
            run(spread(some, mesh), x)
    """
    run_script(source % __file__.rpartition("/")[0], TEGULA_PEER_TIMEOUT=1)
