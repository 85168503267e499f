"""Indexing of refs, views of them, masks and atomics."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton as pltriton
from kernels import like, numbers
from numpy.testing import assert_array_equal
from support import run

X = numbers((5, 6, 7))
ROWS, COLUMNS = np.array([[4], [0], [2]], np.int32), np.array([5, -2], np.int32)


def indexers(i, rows, columns, ds):
    """Each is a chain of indices, in which `i` is 2 but not a constant."""
    return [
        [(i,)],
        [(-1, ..., -2)],
        [(slice(1, 4), i, slice(None, None, 3))],
        [(ds(i, 3), ds(i - 1, 3, 2), i + 1)],
        [(rows, columns)],
        [(slice(None), rows, columns)],
        [(rows, slice(1, 5), columns)],
        [(i, slice(None, None, 2), columns)],
        [(slice(1, None),), (ds(i, 2), slice(None, None, 2)), (1, slice(1, None), ds(i, 2, 3))],
        [(rows[:, 0],), (slice(1, None), i)],
        [(slice(None), columns), (rows, i - 1)],
    ]


def numpy_slice(start, size, step=1):
    return slice(start, start + size * step, step)


def selected(chain):
    array = X
    for index in chain:
        array = array[index]
    return array


def viewed(ref, chain):
    for index in chain:
        ref = ref.at[index]
    return ref


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.compat
def test_reads_and_writes_index_as_numpy_does(x64):
    expected = [selected(chain) for chain in indexers(2, ROWS, COLUMNS, numpy_slice)]

    def kernel(x_ref, i_ref, rows_ref, columns_ref, read_refs, written_refs):
        chains = indexers(i_ref[()], rows_ref[...], columns_ref[...], pl.ds)
        for chain, read_ref, written_ref in zip(chains, read_refs, written_refs, strict=True):
            read_ref[...] = viewed(x_ref, chain)[...]
            written_ref[...] = x_ref[...]
            viewed(written_ref, chain)[...] = -read_ref[...]

    with jax.enable_x64(x64):
        call = pl.pallas_call(kernel, like((expected, [X] * len(expected))))
        reads, writes = run(call, X, np.int32(2), ROWS, COLUMNS)
    for read, written, part in zip(reads, writes, expected, strict=True):
        assert_array_equal(read, part)
        assert_array_equal(written, np.where(np.isin(X, part), -X, X))


@pytest.mark.parametrize("block", [(4, 8), (4, 4), (6, 8)], ids=["dense", "strided", "partial"])
def test_a_block_can_be_reshaped_and_transposed(block):
    def kernel(x_ref, flat_ref, turned_ref):
        flat_ref.reshape(2, 1, -1)[:, 0] = x_ref.reshape(-1, 2)[...].reshape(2, -1)
        turned_ref[...] = x_ref.transpose((1, 0))[...]

    x = numbers((8, 8))
    spec = pl.BlockSpec(block, lambda i, j: (i, j))
    call = pl.pallas_call(
        kernel,
        like((x, x)),
        grid=(2, 8 // block[1]),
        in_specs=[spec],
        out_specs=[spec, pl.BlockSpec(block[::-1], lambda i, j: (j, i))],
    )
    same, turned = run(call, x)
    assert_array_equal(same, x)
    assert_array_equal(turned, x.T)


def test_a_bitcast_packs_successive_rows():
    def kernel(narrow_ref, wide_ref, packed_ref, unpacked_ref, stored_ref, patched_ref, float_ref):
        packed_ref[...] = narrow_ref.bitcast(jnp.uint32)[...]
        unpacked_ref[...] = wide_ref.bitcast(jnp.uint8)[1::2]
        stored_ref.bitcast(jnp.uint32)[...] = wide_ref[...]
        patched_ref[...] = wide_ref[...]
        patched_ref.bitcast(jnp.uint8)[1:6] = jnp.zeros((5, 3), jnp.uint8)
        float_ref.bitcast(jnp.uint32)[...] = wide_ref[...]

    def pack(narrow):
        return np.ascontiguousarray(narrow.T).view(np.uint32).T

    narrow = numbers((8, 3), np.uint8) + 40
    wide, patched = pack(narrow), narrow.copy()
    patched[1:6] = 0
    expected = (wide, narrow[1::2], narrow, pack(patched), wide.view(np.float32))
    results = run(pl.pallas_call(kernel, like(expected)), narrow, wide)
    jax.tree.map(assert_array_equal, results, expected)


def test_masks_guard_elements_that_are_out_of_range():
    def kernel(x_ref, start_ref, window_ref, strided_ref, gathered_ref, o_ref, old_ref):
        start, lane = start_ref[()], jnp.arange(8)
        inside = (start + lane >= 0) & (start + lane < 5)
        window_ref[...] = pltriton.load(x_ref.at[pl.ds(start, 8)], mask=inside[:, None], other=-1)
        every_other = x_ref.at[pl.ds(start, 8, 2), 0]
        strided_ref[...] = pltriton.load(every_other, mask=(lane > 0) & (lane < 4), other=-1.0)
        gathered_ref[...] = pltriton.load(x_ref.at[start + lane, 1], mask=inside, other=-1.0 * lane)
        o_ref[...] = x_ref[:, 0]
        pltriton.store(o_ref.at[start + lane], 100.0 + lane, mask=inside & (lane % 2 == 0))
        old_ref[...] = jax.ref.swap(o_ref, pl.ds(0, 2), jnp.zeros(2))

    x = numbers((5, 2))
    expected = (
        np.pad(x, [(2, 1), (0, 0)], constant_values=-1),
        np.float32([-1, 0, 4, 8, -1, -1, -1, -1]),
        np.float32([0, -1, 1, 3, 5, 7, 9, -7]),
        np.float32([0, 0, 104, 6, 106]),
        np.float32([102, 2]),
    )
    results = run(pl.pallas_call(kernel, like(expected)), x, np.int32(-2))
    jax.tree.map(assert_array_equal, results, expected)


def test_addupdate_counts_an_index_each_time_it_appears():
    def kernel(bins_ref, o_ref):
        o_ref[...] = jnp.zeros_like(o_ref)
        jax.ref.addupdate(o_ref, bins_ref[...], jnp.ones(6))
        jax.ref.addupdate(o_ref, slice(1, 3), jnp.full(2, 10.0))

    bins = np.int32([3, 0, 3, 3, 1, 0])
    assert_array_equal(run(pl.pallas_call(kernel, like(numbers(4))), bins), [2, 11, 10, 3])


def test_atomics_combine_parallel_programs():
    operations = [
        (pltriton.atomic_add, np.add),
        (pltriton.atomic_max, np.maximum),
        (pltriton.atomic_min, np.minimum),
        (pltriton.atomic_and, np.bitwise_and),
        (pltriton.atomic_or, np.bitwise_or),
        (pltriton.atomic_xor, np.bitwise_xor),
    ]

    def kernel(x_ref, _, __, o_ref, counts_ref):
        x = x_ref[pl.program_id(0)]
        for row, (atomic, _) in enumerate(operations):
            atomic(o_ref, row, x)
        pltriton.atomic_add(counts_ref, x & 3, jnp.ones(8), mask=x > 0)

    x = np.random.default_rng(0).integers(-999, 999, (500, 8), np.int32)
    initial = (np.full((6, 8), 77, np.int32), np.zeros(4, np.float32))
    call = pl.pallas_call(
        kernel,
        like(initial),
        grid=500,
        input_output_aliases={1: 0, 2: 1},
        compiler_params=pltriton.CompilerParams(),
    )
    combined, counts = run(call, x, *initial)
    assert_array_equal(combined, [f.reduce(x, initial=77) for _, f in operations])
    assert_array_equal(counts, np.bincount(x[x > 0] & 3))


def test_a_lock_of_atomics_guards_a_counter():
    def kernel(_, __, lock_ref, count_ref):
        jax.lax.while_loop(lambda _: pltriton.atomic_cas(lock_ref, 0, 1) == 1, lambda _: 0, 0)
        count_ref[...] += 1
        pltriton.atomic_xchg(lock_ref, (), 0)

    zeros = (np.int32(0), np.int32(0))
    call = pl.pallas_call(
        kernel,
        like(zeros),
        grid=2000,
        input_output_aliases={0: 0, 1: 1},
        compiler_params=pltriton.CompilerParams(),
    )
    assert run(call, *zeros) == (0, 2000)


def test_refs_hold_random_keys():
    def kernel(keys_ref, o_ref):
        o_ref[...] = jax.random.bits(keys_ref[1], (4,), jnp.uint32)

    keys = jax.random.split(jax.random.key(7), 4)
    call = pl.pallas_call(
        kernel,
        like(numbers((2, 4), np.uint32)),
        grid=2,
        in_specs=[pl.BlockSpec((2,), lambda i: i)],
        out_specs=pl.BlockSpec((None, 4), lambda i: (i, 0)),
    )
    assert_array_equal(run(call, keys), [jax.random.bits(keys[i], (4,)) for i in (1, 3)])
