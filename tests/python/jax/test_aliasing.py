"""input_output_aliases, and kernels that write to their inputs."""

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

ROWS = pl.BlockSpec((2, 4), lambda i, *_: (i, 0))
X = numbers((6, 4))


def in_place(kernel, grid=3, source=ROWS, target=ROWS, **options):
    return pl.pallas_call(
        kernel,
        like(X),
        grid=grid,
        in_specs=[source],
        out_specs=target,
        input_output_aliases={0: 0},
        **options,
    )


def double(x_ref, o_ref):
    o_ref[...] = 2 * x_ref[...]


def double_in_a_branch(x_ref, o_ref):
    pl.when(pl.program_id(0) >= 0)(lambda: double(x_ref, o_ref))


def clear_then_add(x_ref, o_ref):
    o_ref[...] = jnp.ones_like(o_ref)
    o_ref[...] += x_ref[...]


def swap_rows_in_a_loop(x_ref, o_ref):
    @pl.loop(0, 2)
    def _(i):
        o_ref[i] = x_ref[1 - i]


@pytest.mark.parametrize("kernel", [double, double_in_a_branch])
def test_a_donated_array_is_updated_where_it_is(kernel):
    x = jnp.array(X) + 0
    address = x.unsafe_buffer_pointer()
    result = jax.jit(in_place(kernel), donate_argnums=0)(x)
    assert result.unsafe_buffer_pointer() == address
    assert_array_equal(result, 2 * X)
    assert "scratch" not in kernel_text(in_place(kernel), X)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [(clear_then_add, X + 1), (swap_rows_in_a_loop, X[[1, 0, 3, 2, 5, 4]])],
)
def test_an_input_block_is_a_snapshot(kernel, expected):
    x = jnp.array(X)
    assert_array_equal(run(in_place(kernel), x), expected)
    assert_array_equal(x, X)


def test_a_revisit_sees_the_same_snapshot():
    assert_array_equal(run(in_place(double, grid=(3, 4)), X), 2 * X)


def test_an_input_with_other_blocks_than_its_output_keeps_its_values():
    backwards = pl.BlockSpec((2, 4), lambda i: (2 - i, 0))
    result = run(jax.jit(lambda x: in_place(double, source=backwards)(x + 1)), X)
    assert_array_equal(result, 2 * (X + 1)[[4, 5, 2, 3, 0, 1]])


def test_an_array_may_be_both_aliased_and_read():
    def kernel(_, x_ref, o_ref):
        o_ref[...] = x_ref[...]

    specs = [ROWS, pl.BlockSpec((2, 4), lambda i: (2 - i, 0))]
    call = pl.pallas_call(
        kernel, like(X), grid=3, in_specs=specs, out_specs=ROWS, input_output_aliases={0: 0}
    )
    result = run(jax.jit(lambda x: call(*[x + 1] * 2)), X)
    assert_array_equal(result, (X + 1)[[4, 5, 2, 3, 0, 1]])


def test_refs_to_main_memory_are_one_array():
    on_a_gpu = in_place(clear_then_add, compiler_params=pltriton.CompilerParams())
    assert_array_equal(run(on_a_gpu, X), np.full_like(X, 2))
    anywhere = pl.BlockSpec(memory_space=pl.ANY)
    assert_array_equal(run(in_place(clear_then_add, (), anywhere, anywhere), X), np.full_like(X, 2))


@pytest.mark.parametrize("aliases", [{}, {1: 0}])
def test_writing_an_input_changes_no_array_of_the_caller(aliases):
    def kernel(scalars_ref, x_ref, o_ref):
        scalars_ref[0] += 1
        x_ref[...] *= 3
        o_ref[0] = x_ref[0] + scalars_ref[0]
        if not aliases:
            o_ref[1] = x_ref[1] / 3

    grid = pltpu.PrefetchScalarGridSpec(1, grid=3, in_specs=[ROWS], out_specs=ROWS)
    call = pl.pallas_call(kernel, like(X), grid_spec=grid, input_output_aliases=aliases)
    scalars, x, expected = jnp.zeros(1, jnp.int32), jnp.array(X), X.copy()
    expected[::2] = 3 * X[::2] + np.arange(1, 4)[:, None]
    assert_array_equal(run(call, scalars, x), expected)
    assert_array_equal(x, X)
    assert_array_equal(scalars, [0])

    result, doubled = run(jax.jit(lambda x: (call(scalars, 2 * x / 2), 2 * x / 2)), x)
    assert_array_equal(result, expected)
    assert_array_equal(doubled, X)


def test_a_kernel_updates_a_ref_that_it_closes_over():
    @jax.jit
    def function(x):
        total_ref = jax.new_ref(x)

        def kernel(x_ref, o_ref):
            total_ref[...] += x_ref[...]
            o_ref[...] = -x_ref[...]

        return pl.pallas_call(kernel, like(x))(x), total_ref[...]

    negated, total = run(function, X)
    assert_array_equal(negated, -X)
    assert_array_equal(total, 2 * X)
