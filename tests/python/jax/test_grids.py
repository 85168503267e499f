"""Grids, BlockSpecs, scalar prefetch and scratch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import triton as pltriton
from kernels import kernel_text, like, numbers
from numpy.testing import assert_array_equal
from support import run


def add_one(x_ref, o_ref):
    o_ref[...] = x_ref[...] + 1


@pytest.mark.parametrize("x64", [False, True])
def test_blocks_may_be_squeezed_permuted_and_partial(x64):
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...] + 1000 * pl.program_id(0) + pl.num_programs(2)

    x = numbers((3, 10, 7), np.int64 if x64 else np.int32)
    with jax.enable_x64(x64):
        call = pl.pallas_call(
            kernel,
            jax.ShapeDtypeStruct((10, 3, 7), x.dtype),
            grid=(3, 3, 2),
            in_specs=[pl.BlockSpec((None, 4, 5), lambda b, i, j: (b, i, j))],
            out_specs=pl.BlockSpec((4, pl.Squeezed(), 5), lambda b, i, j: (i, b, j)),
        )
        result = run(call, x)
    assert result.dtype == x.dtype
    assert_array_equal(result, x.transpose(1, 0, 2) + 1000 * np.arange(3)[:, None] + 2)


def test_a_dynamic_grid_is_compiled_once_and_may_be_empty():
    def kernel(_, o_ref):
        o_ref[pl.program_id(1)] += pl.num_programs(1)

    @jax.jit
    def count(n):
        zeros = jnp.zeros(5, jnp.int32)
        return pl.pallas_call(kernel, like(zeros), grid=(2, n), input_output_aliases={0: 0})(zeros)

    for n in (3, 5, 0, -2):
        assert_array_equal(run(count, n), np.where(np.arange(5) < n, 2 * n, 0))


def test_empty_grids_and_arrays():
    def kernel(empty_ref, x_ref, empty_out_ref, o_ref):
        empty_out_ref[...] = empty_ref[...] * 2
        o_ref[...] = x_ref[...] + empty_ref[...].sum(axis=0)

    empty, x = np.zeros((0, 4), np.float32), numbers(4)
    nothing, result = run(pl.pallas_call(kernel, (like(empty), like(x))), empty, x)
    assert nothing.shape == (0, 4)
    assert_array_equal(result, x)
    untouched = pl.pallas_call(add_one, like(x), grid=(3, 0), input_output_aliases={0: 0})
    assert_array_equal(run(untouched, x), x)


def test_named_axes_keep_their_meaning_under_vmap():
    def kernel(x_ref, o_ref):
        place = jax.lax.axis_index("row") * 10 + jax.lax.axis_index("column")
        o_ref[...] = x_ref[...] + place * jax.lax.axis_size("column")

    x = numbers((4, 2, 3), np.int32)
    spec = pl.BlockSpec((1, 1), lambda i, j: (i, j))
    grid = (("row", 2), ("column", 3))
    call = pl.pallas_call(kernel, like(x[0]), grid=grid, in_specs=[spec], out_specs=spec)
    expected = x + 3 * (10 * np.arange(2)[:, None] + np.arange(3))
    assert_array_equal(run(call, x[0]), expected[0])
    assert_array_equal(run(jax.vmap(call), x), expected)


def test_element_blocks_overlap_and_reach_into_padding():
    def kernel(x_ref, o_ref, odd_ref):
        row = pl.program_id(0) * 4 - 1 + jax.lax.broadcasted_iota(jnp.int32, (6, 3), 0)
        x = jnp.where((row >= 0) & (row < 8), x_ref[...], 0)
        o_ref[...] = x[:-2] + x[2:]
        odd_ref[...] = jnp.where(row[::2] >= 0, x_ref[::2], 0)

    x = numbers((8, 3))
    halo = pl.BlockSpec((pl.Element(6, (1, 1)), pl.Element(3)), lambda i: (4 * i, 0))
    rows = [pl.BlockSpec((count, 3), lambda i: (i, 0)) for count in (4, 3)]
    call = pl.pallas_call(kernel, (like(x), like(x[:6])), grid=2, in_specs=[halo], out_specs=rows)
    sums, odd = run(call, x)
    padded = np.pad(x, [(1, 1), (0, 0)])
    assert_array_equal(sums, padded[:-2] + padded[2:])
    assert_array_equal(odd, padded[[0, 2, 4, 4, 6, 8]])


def test_a_padded_output_drops_its_padding():
    def kernel(o_ref):
        o_ref[...] = 10 * pl.program_id(0) + jnp.arange(4)

    spec = pl.BlockSpec((pl.Element(4, (2, 1)),), lambda i: 4 * i)
    call = pl.pallas_call(kernel, like(numbers(5, np.int32)), grid=2, out_specs=spec)
    assert_array_equal(run(call), [2, 3, 10, 11, 12])


def test_bounded_slices_write_only_their_own_rows():
    def kernel(ends_ref, x_ref, o_ref):
        o_ref[...] = x_ref[...] + 100 * (pl.program_id(0) + 1)

    def rows(i, ends_ref):
        return pl.ds(ends_ref[2 - i], ends_ref[3 - i] - ends_ref[2 - i]), 0

    x, ends = numbers((9, 2)), np.array([0, 3, 3, 7], np.int32)
    spec = pl.BlockSpec((pl.BoundedSlice(4), 2), rows)
    grid = pltpu.PrefetchScalarGridSpec(1, grid=3, in_specs=[spec], out_specs=spec)
    call = pl.pallas_call(kernel, like(x), grid_spec=grid, input_output_aliases={1: 0})
    assert_array_equal(run(call, ends, x), x + np.repeat([300, 100, 0], [3, 4, 2])[:, None])


def test_scratch_and_outputs_last_along_ordered_axes():
    def kernel(order_ref, x_ref, running_ref, total_ref, sum_ref):
        @pl.when(pl.program_id(1) == 0)
        def _():
            sum_ref[...] = jnp.zeros_like(sum_ref)
            total_ref[...] = jnp.zeros_like(total_ref)

        sum_ref[...] += x_ref[...]
        running_ref[...] = sum_ref[...]
        total_ref[...] += x_ref[...] * order_ref[pl.program_id(1)]

    x, order = numbers((6, 4, 8)), np.array([2, 0, 3, 1], np.int32)
    grid = pltpu.PrefetchScalarGridSpec(
        1,
        grid=(6, 4),
        in_specs=[pl.BlockSpec((None, None, 8), lambda b, i, order: (b, order[i], 0))],
        out_specs=[
            pl.BlockSpec((None, None, 8), lambda b, i, _: (b, i, 0)),
            pl.BlockSpec((None, 8), lambda b, i, _: (b, 0)),
        ],
        scratch_shapes=[pltpu.VMEM((8,), jnp.float32)],
    )
    parameters = pltpu.CompilerParams(dimension_semantics=("parallel", "arbitrary"))
    call = pl.pallas_call(
        kernel, (like(x), like(x[:, 0])), grid_spec=grid, compiler_params=parameters
    )
    running, total = run(call, order, x)
    assert_array_equal(running, x[:, order].cumsum(axis=1))
    assert_array_equal(total, (x * np.arange(4)[:, None]).sum(axis=1))


def test_the_overhang_of_a_block_keeps_what_the_kernel_writes_there():
    def kernel(x_ref, o_ref):
        exists = 4 * pl.program_id(0) + jnp.arange(4) < 6
        o_ref[...] = jnp.where(exists, x_ref[...], -jnp.inf)
        o_ref[...] -= o_ref[...].max()

    x, spec = -1 - numbers(6), pl.BlockSpec((4,), lambda i: i)
    call = pl.pallas_call(kernel, like(x), grid=2, in_specs=[spec], out_specs=spec)
    assert_array_equal(run(call, x), [0, -1, -2, -3, 0, -1])


@pytest.mark.parametrize("index_map", [lambda i: i, lambda i: 2 * i // 2])
def test_the_overhang_of_a_block_holds_nothing_of_the_one_before(index_map):
    def kernel(x_ref, o_ref):
        x_ref[...] *= 2
        o_ref[...] = jnp.full(4, jnp.nansum(x_ref[...]))

    x, spec = np.ones(6, np.float32), pl.BlockSpec((4,), index_map)
    call = pl.pallas_call(kernel, like(x), grid=2, in_specs=[spec], out_specs=spec, interpret=True)
    assert_array_equal(run(call, x), [8, 8, 8, 8, 4, 4])


@pytest.mark.parametrize(
    ("parameters", "kinds"),
    [
        (None, "parallel ordered ordered"),
        (pltriton.CompilerParams(), "parallel parallel parallel"),
        (pltpu.CompilerParams(("parallel", "arbitrary")), "parallel parallel ordered"),
        (pltpu.CompilerParams((pltpu.PARALLEL, pltpu.PARALLEL)), "parallel parallel parallel"),
        (pltpu.CompilerParams(("arbitrary", "parallel")), "parallel ordered ordered"),
    ],
)
def test_declared_and_vmapped_axes_are_parallel(parameters, kinds):
    x, spec = numbers((5, 2, 3)), pl.BlockSpec((1, 1), lambda i, j: (i, j))
    call = pl.pallas_call(
        add_one,
        like(x[0]),
        grid=(2, 3),
        in_specs=[spec],
        out_specs=spec,
        compiler_params=parameters,
    )
    assert axis_kinds(jax.vmap(call), x) == kinds.split()
    assert_array_equal(run(jax.vmap(call), x), x + 1)


def axis_kinds(call, *arguments):
    lines = kernel_text(call, *arguments).splitlines()
    return [line.split()[1] for line in lines if line.startswith("grid")]


def fill_scratch_once(x_ref, o_ref, scratch_ref):
    @pl.when(pl.program_id(0) == 0)
    def _():
        scratch_ref[...] = x_ref[...]

    o_ref[...] = x_ref[...] + scratch_ref[...]


def add_pairs(x_ref, o_ref, _):
    o_ref[...] = x_ref[...] + jnp.where(pl.program_id(0) % 2, o_ref[...], 0)


@pytest.mark.parametrize(
    ("kernel", "index_map", "expected"),
    [(fill_scratch_once, lambda i: i, [2, 3, 4, 5]), (add_pairs, lambda i: i // 2, [3, 7])],
)
def test_a_declaration_that_the_kernel_refutes_is_ignored(kernel, index_map, expected):
    x = 1 + numbers(4)
    call = pl.pallas_call(
        kernel,
        like(x[: len(expected)]),
        grid=4,
        in_specs=[pl.BlockSpec((1,), lambda i: i)],
        out_specs=pl.BlockSpec((1,), index_map),
        scratch_shapes=[pltpu.VMEM((1,), x.dtype)],
        compiler_params=pltpu.CompilerParams(("parallel",)),
    )
    assert axis_kinds(call, x) == ["ordered"]
    assert_array_equal(run(call, x), expected)


def wait_by_load(cell):
    return pltriton.load(cell, volatile=True)


def wait_by_atomic(cell):
    return pltriton.atomic_add(cell, (), 0)


@pytest.mark.parametrize("read", [wait_by_load, wait_by_atomic])
def test_programs_that_wait_for_each_other_run_in_order(read):
    def kernel(_, o_ref):
        step = pl.program_id(0)
        before = o_ref.at[step]
        seen = jax.lax.while_loop(lambda x: x == 0, lambda _: read(before), jnp.int32(0))
        o_ref[step + 1] = 2 * seen

    x = np.array([1, 0, 0, 0, 0], np.int32)
    call = pl.pallas_call(
        kernel,
        like(x),
        grid=4,
        input_output_aliases={0: 0},
        compiler_params=pltriton.CompilerParams(),
    )
    assert axis_kinds(call, x) == ["ordered"]
    assert_array_equal(run(call, x), [1, 2, 4, 8, 16])


def test_semaphores_start_at_zero_once():
    def kernel(counts_ref, passed_ref, kept_ref):
        pl.semaphore_signal(kept_ref, 2)
        pl.semaphore_signal(passed_ref, 3)
        counts_ref[pl.program_id(0)] = pl.semaphore_read(kept_ref)

    def take(passed_ref, o_ref):
        pl.semaphore_wait(passed_ref, 4)
        o_ref[0] = pl.semaphore_read(passed_ref)

    @jax.jit
    def both():
        semaphore = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)
        counts, passed = pl.pallas_call(
            kernel,
            (like(numbers(3, np.int32)), pltpu.SemaphoreType.REGULAR(())),
            grid=3,
            out_specs=(pl.BlockSpec(memory_space=pltpu.SMEM), semaphore),
            scratch_shapes=[pltpu.SemaphoreType.REGULAR],
        )()
        return counts, pl.pallas_call(take, like(counts[:1]), in_specs=[semaphore])(passed)

    counts, left = run(both)
    assert_array_equal(counts, [2, 4, 6])
    assert_array_equal(left, [5])


@pytest.mark.parametrize(
    ("interpret", "dtype", "padding"),
    [(False, np.float32, 9), (True, np.float32, np.nan), (True, np.int8, -128)],
)
def test_interpret_shows_reads_of_an_overhang(interpret, dtype, padding):
    def kernel(x_ref, o_ref):
        o_ref[...] = pltriton.load(x_ref, mask=jnp.arange(4) != 3, other=9)

    x, spec = numbers(6, dtype), pl.BlockSpec((4,), lambda i: 1)
    call = pl.pallas_call(kernel, like(x[:4]), grid=1, in_specs=[spec], interpret=interpret)
    assert_array_equal(run(call, x), [4, 5, padding, 9])


def test_symbolic_sizes_reach_index_maps_scalars_and_the_kernel():
    def function(scales, x):
        rows = x.shape[0]

        def kernel(scales_ref, x_ref, o_ref):
            o_ref[...] = x_ref[...] * scales_ref[pl.program_id(0)] + rows + scales_ref[-1]

        grid = pltpu.PrefetchScalarGridSpec(
            1,
            grid=(rows,),
            in_specs=[pl.BlockSpec((None, 3), lambda i, _: (rows - 1 - i, 0))],
            out_specs=pl.BlockSpec((None, 3), lambda i, _: (i, 0)),
        )
        return pl.pallas_call(kernel, like(x), grid_spec=grid)(scales, x)

    shapes = [jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), np.float32)]
    shapes.insert(0, jax.ShapeDtypeStruct(shapes[0].shape[:1], np.float32))
    exported = jax.export.export(jax.jit(function))(*shapes)
    for rows in (1, 5):
        scales, x = numbers(rows), numbers((rows, 3))
        expected = x[::-1] * scales[:, None] + rows + scales[-1]
        assert_array_equal(run(exported.call, scales, x), expected)
