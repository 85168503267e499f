"""Kernels in the style of Mosaic GPU: shared memory, barriers, wgmma and pipelines."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas.ops.gpu import ragged_dot_mgpu, transposed_ragged_dot_mgpu
from numpy.testing import assert_allclose, assert_array_equal
from support import needs_jax, run, run_script

X = np.arange(16 * 64, dtype=np.float32).reshape(16, 64)


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def swizzled(dtype):
    tile = (8, 128 // np.dtype(dtype).itemsize)
    return plgpu.TilingTransform(tile), plgpu.SwizzleTransform(128)


def kernel(body, outputs, *scratch, **mesh):
    return plgpu.kernel(body, out_type=jax.tree.map(like, outputs), scratch_types=scratch, **mesh)


def shared(x, **options):
    return plgpu.SMEM(x.shape, x.dtype, **options)


def integers(shape, dtype, seed=0):
    """Small enough that sums of their products are exact."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def assert_all_equal(got, wanted):
    for actual, expected in zip(got, wanted, strict=True):
        assert_array_equal(actual, expected)


def assert_fails(function, *arguments, at, saying):
    """`at` is text that only one earlier line of the calling test has."""
    lines, first = inspect.getsourcelines(inspect.currentframe().f_back)
    line = first + next(number for number, text in enumerate(lines) if at in text)
    with pytest.raises(Exception, match=rf"test_mosaic_gpu.py:{line}: .*{saying}"):
        run(function, *arguments)


def pipelined_matmul(a, b, *, stages=3, tile=64):
    """Each block streams panels of both operands through shared memory into one accumulator."""
    (m, k), n = a.shape, b.shape[1]

    def body(a_gmem, b_gmem, out_gmem, out_smem):
        row, column = lax.axis_index("row"), lax.axis_index("column")

        def panel(index_map):
            layout = swizzled(a.dtype)
            return plgpu.BlockSpec((tile, tile), index_map, transforms=layout, delay_release=1)

        def accumulate(total):
            def step(_, a_smem, b_smem):
                plgpu.wgmma(total, a_smem, b_smem)
                plgpu.wgmma_wait(1)

            panels = [panel(lambda i: (row, i)), panel(lambda i: (i, column))]
            plgpu.emit_pipeline(
                step, grid=(pl.cdiv(k, tile),), in_specs=panels, max_concurrent_steps=stages
            )(a_gmem, b_gmem)
            return total[...]

        out_smem[...] = pl.run_scoped(accumulate, plgpu.ACC((tile, tile), jnp.float32))
        plgpu.commit_smem()
        block = out_gmem.at[pl.ds(row * tile, tile), pl.ds(column * tile, tile)]
        plgpu.copy_smem_to_gmem(out_smem, block)
        plgpu.wait_smem_to_gmem(0)

    return kernel(
        body,
        jax.ShapeDtypeStruct((m, n), jnp.float32),
        plgpu.SMEM((tile, tile), jnp.float32, transforms=swizzled(jnp.float32)),
        grid=(pl.cdiv(m, tile), pl.cdiv(n, tile)),
        grid_names=("row", "column"),
    )(a, b)


def check_matmul(m, k, n, dtype):
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(dtype) for shape in [(m, k), (k, n)])
    wanted = jnp.dot(a, b, preferred_element_type=jnp.float32)
    assert_allclose(run(jax.jit(pipelined_matmul), a, b), wanted, atol=1e-4)


def test_a_pipelined_matmul_in_strict_mode():
    source = """
        from test_mosaic_gpu import *
        check_matmul(256, 448, 128, jnp.float16)
    """
    run_script(source, TEGULA_STRICT=1)


@pytest.mark.compat
def test_a_pipelined_matmul_whose_tiles_overhang():
    check_matmul(100, 200, 72, jnp.bfloat16)


@pytest.mark.parametrize(("dtype", "total"), [(jnp.float16, jnp.float32), (jnp.int8, jnp.int32)])
def test_wgmma_takes_registers_transposes_and_initial_sums(dtype, total):
    a, b = integers((64, 128), dtype), integers((64, 128), dtype, seed=1)
    start = integers((64, 64), total, seed=2)

    def body(a_gmem, b_gmem, start_gmem, first, second, b_smem):
        b_smem[...] = b_gmem[...]
        whole = [()] if jax.__version_info__ < (0, 11) else []
        registers = plgpu.load(a_gmem, *whole, layout=plgpu.Layout.WGMMA, optimized=False)

        def multiply(accumulator):
            plgpu.wgmma(accumulator, registers, b_smem.transpose((1, 0)))

        def restart(accumulator):
            multiply(accumulator)
            accumulator[...] = -accumulator[...] * 3
            multiply(accumulator)
            second[...] = accumulator[...]

        first[...] = pl.run_state(multiply)(plgpu.ACC.init(start_gmem[...]))
        # Each trip must find a new accumulator, at zero.
        pl.loop(0, 2)(lambda _: pl.run_scoped(restart, plgpu.ACC(start.shape, total)))

    got = run(kernel(body, [start, start], shared(b, transforms=swizzled(dtype))), a, b, start)
    product = a.astype(np.float64) @ b.T.astype(np.float64)
    assert_all_equal(got, [start + product, -2 * product])


@needs_jax(before=(0, 11))
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pallas_call_with_swizzled_blocks_and_an_accumulator_for_each_block():
    a, b = integers((128, 192), jnp.float16), integers((192, 128), jnp.float16, seed=1)
    layout = swizzled(jnp.float16)

    def body(a_smem, b_smem, out_smem, accumulator):
        plgpu.wgmma(accumulator, a_smem, b_smem)
        out_smem[...] = accumulator[...].astype(out_smem.dtype)

    matmul = pl.pallas_call(
        body,
        jax.ShapeDtypeStruct((128, 128), jnp.float16),
        grid=(2, 1, 3),
        in_specs=[
            plgpu.BlockSpec((64, 64), lambda i, j, k: (i, k), transforms=layout),
            plgpu.BlockSpec((64, 128), lambda i, j, k: (k, j), transforms=layout),
        ],
        out_specs=plgpu.BlockSpec((64, 128), lambda i, j, k: (i, j), transforms=layout),
        scratch_shapes=[plgpu.ACC((64, 128), jnp.float32)],
        compiler_params=plgpu.CompilerParams(
            dimension_semantics=["parallel", "parallel", "sequential"]
        ),
    )
    assert_array_equal(run(matmul, a, b), a.astype(np.float64) @ b.astype(np.float64))


def test_the_persistent_ragged_dots_of_jax():
    a, b = integers((256, 128), jnp.float16), integers((3, 128, 64), jnp.float16, seed=1)
    sizes = np.int32([100, 0, 156])
    blocks = {"block_m": 64, "block_n": 64, "block_k": 64, "grid_block_n": 1}
    options = {"group_sizes": jnp.asarray(sizes), "max_concurrent_steps": 2, **blocks}
    groups = np.split(a.astype(np.float64), np.cumsum(sizes)[:-1])

    got = run(ragged_dot_mgpu.ragged_dot, a, b, **options)
    assert_array_equal(got, np.concatenate([x @ y for x, y in zip(groups, b, strict=True)]))
    got = run(transposed_ragged_dot_mgpu.transposed_ragged_dot, a, a, **options)
    assert_array_equal(got, [x.T @ x for x in groups])


def test_copies_overhang_the_array_and_no_slice_of_it():
    def body(x_gmem, starts, loaded, stored, smem, barrier):
        stored[...] = jnp.full_like(stored, -1)
        for number in range(2):
            rows = pl.ds(starts[number], 8)
            plgpu.copy_gmem_to_smem(x_gmem.at[:14].at[rows], smem, barrier)
            plgpu.barrier_wait(barrier)
            loaded[number] = smem[...]
            plgpu.copy_smem_to_gmem(smem, stored.at[rows])

    smem = shared(X[:8], transforms=swizzled(X.dtype))
    copy = kernel(body, [X.reshape(2, 8, 64), X], smem, plgpu.Barrier())
    loaded, stored = run(copy, X, np.int32([-3, 12]))
    assert_all_equal(loaded, [np.pad(X[:5], [(3, 0), (0, 0)]), np.pad(X[12:], [(0, 4), (0, 0)])])
    assert_array_equal(stored, np.concatenate([X[:5], np.full((7, 64), -1), X[12:]]))


def test_a_copy_whose_start_wraps_around_writes_nothing():
    def body(_, out, smem):
        root = lax.axis_index("block").astype(jnp.int64) * 2_000_000_011
        smem[...] = jnp.ones_like(smem)
        plgpu.copy_smem_to_gmem(smem, out.at[pl.ds(root * root, 64)])

    with jax.enable_x64():
        copy = kernel(body, X[0], shared(X[0]), grid=(4,), grid_names=("block",))
        assert_array_equal(run(copy, X), np.ones(64))


def test_a_copy_must_keep_its_promise_to_be_in_range():
    def body(x_gmem, start, out, smem, barrier):
        rows, mode = x_gmem.at[pl.ds(start[0], 8)], plgpu.OOBFillMode.PROMISE_IN_BOUNDS
        plgpu.copy_gmem_to_smem(rows, smem, barrier, oob_mode=mode)
        plgpu.barrier_wait(barrier)
        out[...] = smem[...]

    copy = kernel(body, X[:8], shared(X[:8]), plgpu.Barrier())
    assert_array_equal(run(copy, X, np.int32([8])), X[8:])
    assert_fails(copy, X, np.int32([9]), at="plgpu.copy_gmem_to_smem", saying="out of range")


def test_copies_gather_transpose_and_obey_predicates():
    rows = np.int32([9, 0, 99, 3])

    def body(x_gmem, rows_gmem, gathered, transposed, chosen, few, turned, barrier):
        plgpu.copy_gmem_to_smem(x_gmem.at[rows_gmem[...]], few, barrier)
        plgpu.copy_gmem_to_smem(x_gmem, turned.transpose((1, 0)), barrier)
        plgpu.barrier_wait(barrier)
        plgpu.copy_smem_to_gmem(few, gathered, commit_group=False)
        plgpu.copy_smem_to_gmem(turned, transposed)
        plgpu.commit_smem_to_gmem_group()
        for number in range(4):
            plgpu.copy_smem_to_gmem(few.at[number], chosen, rows_gmem[number] == 0)

    scratch = shared(X[:4]), shared(X.T), plgpu.Barrier(num_arrivals=2)
    got = run(kernel(body, [X[:4], X.T, X[0]], *scratch), X, rows)
    assert_all_equal(got, [[X[9], X[0], 0 * X[0], X[3]], X.T, X[0]])


def test_blocks_combine_their_results_by_copies_and_atomics():
    x = np.random.default_rng(0).integers(-(2**20), 2**20, (64, 128), np.int32)
    functions = {
        "add": np.add,
        "min": np.minimum,
        "max": np.maximum,
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
    }

    @jax.jit
    def combine(x):
        x_gmem, totals = jax.new_ref(x), jax.new_ref(jnp.tile(x[0], (2, len(functions), 1)))

        def body(smem):
            smem[...] = x_gmem[lax.axis_index("block") + 1]
            for row, name in enumerate(functions):
                plgpu.copy_smem_to_gmem(smem, totals.at[0, row], reduction_op=name)
                getattr(plgpu, f"atomic_{name}")(totals.at[1, row], smem[...])

        mesh = plgpu.Mesh(grid=(len(x) - 1,), grid_names=("block",))
        pl.core_map(mesh)(lambda: pl.run_scoped(body, plgpu.SMEM(x.shape[1:], x.dtype)))
        return totals[...]

    wanted = [function.reduce(x) for function in functions.values()]
    assert_array_equal(run(combine, x), [wanted, wanted])


def test_a_barrier_completes_once_for_each_wait():
    def body(arrivals, out, barriers):
        @pl.loop(0, 3)
        def _(phase):
            barrier = barriers.at[phase % 2]
            pl.loop(0, arrivals[phase])(lambda _: plgpu.barrier_arrive(barrier))
            plgpu.barrier_wait(barrier)

        out[...] = arrivals[...]

    counts = np.int32([2, 2, 2])
    wait = kernel(body, counts, plgpu.Barrier(num_arrivals=2, num_barriers=2))
    assert_array_equal(run(wait, counts), counts)
    # An early arrival counts towards the barrier's next phase.
    assert_array_equal(run(wait, np.int32([3, 2, 1])), [3, 2, 1])
    at = "plgpu.barrier_wait"
    assert_fails(wait, np.int32([2, 2, 1]), at=at, saying="can never end: it has 1 of 2 arrivals")
    assert_fails(wait, np.int32([3, 1, 2]), at=at, saying="can never end")
    assert_fails(wait, np.int32([2, 4, 2]), at=at, saying="completed more than once")


def test_a_union_holds_one_group_of_refs_at_a_time():
    def body(x_gmem, out, union):
        whole, (half, numbers) = union
        whole[...] = x_gmem[...]
        out[...] = whole[...]
        half[...] = jnp.full(half.shape, 0.5, half.dtype)
        numbers[...] = plgpu.broadcasted_iota(jnp.int32, X.shape, 1, layout=plgpu.Layout.WGMMA)
        out[...] += half[...].astype(X.dtype) * numbers[...].astype(X.dtype)

    union = plgpu.RefUnion(
        shared(X, transforms=swizzled(X.dtype)),
        [plgpu.SMEM(X.shape, jnp.bfloat16), plgpu.SMEM(X.shape, jnp.int32)],
    )
    assert_array_equal(run(kernel(body, X, union), X), X + np.arange(64) / 2)


def test_clusters_warps_and_vmap_each_have_their_index():
    def body(x_gmem, out):
        block = lax.axis_index(("cluster", "member")) + lax.axis_index("warpgroup")

        @plgpu.warp_map
        def _(warp):
            out[block, warp] = x_gmem[warp] + (100 * block).astype(X.dtype)

    mesh = {"grid": (3,), "grid_names": ("cluster",), "cluster": (2,), "cluster_names": ("member",)}
    spread = kernel(body, X[:6, :4], **mesh, num_threads=1, thread_name="warpgroup")
    with jax.enable_checks(True):
        got = run(jax.vmap(spread), X[:2, :4])
    assert_array_equal(got, X[:2, None, :4] + 100 * np.arange(6)[:, None])


def test_what_needs_real_hardware_is_refused():
    def fill(out, *_):
        out[...] = jnp.zeros_like(out)

    def inline(out):
        plgpu.inline_mgpu()(lambda context: None)()

    def wait_in_a_warp(out, barrier):
        plgpu.warp_map(lambda warp: plgpu.barrier_wait(barrier))

    def see_the_tiles(out, smem):
        smem[...] = jnp.zeros_like(smem)
        untile = plgpu.TilingTransform((8, 32)).undo(None)
        out[...] = plgpu.transform_ref(smem, untile)[...]

    def return_from_run_state(out):
        out[...] = pl.run_state(lambda total: total[...] + 1)(plgpu.ACC.init(out[...]))

    across = plgpu.ClusterBarrier(collective_axes=("member",))
    refusals = {
        "more than one warpgroup": kernel(fill, X, num_threads=2, thread_name="warpgroup"),
        "of a cluster": kernel(fill, X, across, cluster=(2,), cluster_names=("member",)),
        "tcgen05": kernel(fill, X, plgpu.TMEM((128, 128), jnp.float32)),
        "inline_mgpu": kernel(inline, X),
        "a wait in one warp": kernel(wait_in_a_warp, X, plgpu.Barrier()),
        "returns a value": kernel(return_from_run_state, X),
    }
    if hasattr(plgpu, "transform_ref"):
        refusals["differ in tiling"] = kernel(see_the_tiles, X, shared(X.reshape(2, 2, 8, 32)))
    for reason, function in refusals.items():
        with pytest.raises(NotImplementedError, match=rf"test_mosaic_gpu.py:\d+: .*{reason}"):
            function()
