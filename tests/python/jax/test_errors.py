"""What a kernel reports, and which calls Tegula leaves to JAX."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import triton as pltriton
from kernels import like, numbers
from numpy.testing import assert_array_equal
from support import run, run_script, stock

X = numbers((4, 6))


def place(function, offset=0):
    return f"{__file__}:{inspect.getsourcelines(function)[1] + offset}"


def failure(function, *arguments):
    """Gives the message of a launch that fails. Its type depends on how JAX dispatched it."""
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError)) as caught:
        run(function, *arguments)
    return str(caught.value)


def point(x_ref, i):
    return x_ref[i, 0]


def window(x_ref, i):
    return x_ref[0, pl.ds(i, 2, 2)]


def gather(x_ref, i):
    return x_ref[0, i * jnp.arange(3)]


def masked(x_ref, i):
    return pltriton.load(x_ref.at[0, pl.ds(i, 4)], mask=jnp.arange(4) < 3, other=0)


def chained(x_ref, i):
    return x_ref.at[:2][i]


@pytest.mark.parametrize(
    ("read", "good", "bad", "message"),
    [
        (point, 3, 4, "index 4 is out of range for axis 0 of x_ref, whose extent is 4"),
        (point, 0, -1, "index -1 is out of range for axis 0 of x_ref"),
        (window, 3, 4, "the slice ds(4, 2, stride=2) is out of range for axis 1 of x_ref"),
        (gather, 2, 3, "index 6 is out of range for axis 1 of x_ref, whose extent is 6"),
        (gather, -3, -4, "index -8 is out of range for axis 1 of x_ref"),
        (masked, 3, 4, "index 6 is out of range for axis 1 of x_ref"),
        (chained, 1, 2, "index 2 is out of range for axis 0 of x_ref, whose extent is 2"),
    ],
)
def test_an_index_out_of_range_names_its_line(read, good, bad, message):
    def kernel(x_ref, i_ref, o_ref):
        o_ref[...] = read(x_ref, i_ref[...]).sum()

    call = pl.pallas_call(kernel, like(X[0, 0]))
    text = failure(call, X, np.int32(bad))
    assert message in text
    assert place(read, 1) in text
    run(call, X, np.int32(good))


def test_a_block_out_of_range_names_its_index_map():
    def kernel(_, x_ref, o_ref):
        o_ref[...] = x_ref[...]

    def chosen(i, choices_ref):
        return 0, choices_ref[i]

    grid = pltpu.PrefetchScalarGridSpec(1, grid=1, in_specs=[pl.BlockSpec((4, 4), chosen)])
    call = pl.pallas_call(kernel, like(X[:, :4]), grid_spec=grid)
    assert_array_equal(run(call, np.int32([1]), X)[:, :2], X[:, 4:])
    for index in (2, -1, 2**31 - 1):
        text = failure(call, np.int32([index]), X)
        assert f"block index {index} is out of range for axis 1 of x_ref, which has 2" in text
        assert place(chosen) in text


@pytest.mark.parametrize("is_on", [False, True])
def test_debug_checks_run_when_they_are_on(is_on):
    def kernel(x_ref, o_ref):
        pl.debug_check(x_ref[0, 1] < 1, "too large")
        o_ref[...] = x_ref[...]

    with pl.enable_debug_checks(is_on):
        call = pl.pallas_call(kernel, like(X))
        if is_on:
            assert f"{place(kernel, 1)}: too large" in failure(call, X)
        else:
            assert_array_equal(run(call, X), X)


def test_a_check_shows_its_values():
    def kernel(x_ref, o_ref):
        checkify.check(x_ref[1] > 0, "{} is not above {limit}", x_ref[1], limit=x_ref[0])
        o_ref[...] = x_ref[...]

    x = np.int32([0, -5])
    call = pl.pallas_call(kernel, like(x))
    assert "-5 is not above 0" in failure(call, x)
    assert_array_equal(run(call, -x), -x)


def test_prints_come_in_the_order_of_the_grid(capfd):
    def kernel(x_ref, o_ref):
        pl.debug_print("step {} of {}: 100%", pl.program_id(0), 3)

        @pl.when(pl.program_id(0) == 2)
        def _():
            pl.debug_print("x is", x_ref[...])
            jax.debug.print("{last} {0} {word}", x_ref[0, 0] > 0, last=x_ref[0, 1], word="end")

        o_ref[...] = x_ref[...]

    x = np.int32([[7, 8]])
    run(pl.pallas_call(kernel, like(x), grid=3, compiler_params=pltriton.CompilerParams()), x)
    assert capfd.readouterr().out.splitlines() == [
        *(f"step {i} of 3: 100%" for i in range(3)),
        "[0, 0] x is 7",
        "[0, 1] x is 8",
        "8 true end",
    ]


def calls_back(x_ref, o_ref):
    o_ref[...] = jax.pure_callback(np.negative, like(X), x_ref[...])


def negate(x_ref, o_ref):
    o_ref[...] = -x_ref[...]


@pytest.mark.compat
def test_an_unsupported_primitive_names_its_line():
    with pytest.raises(NotImplementedError) as caught:
        pl.pallas_call(calls_back, like(X))(X)
    assert f"{place(calls_back, 1)}: Tegula cannot compile the primitive" in str(caught.value)


def test_interpreted_kernels_fall_back_with_one_warning():
    process = run_script("""
        from support import counting
        from test_errors import *

        with counting() as grown:
            for grid in (1, 2):
                call = pl.pallas_call(calls_back, like(X), grid=grid, interpret=True)
                assert_array_equal(call(X), -X)
        assert (grown["fallbacks"], grown["launches"]) == (2, 0), grown
    """)
    assert process.stderr.count(place(calls_back, 1)) == 1


def test_strict_mode_raises_but_leaves_the_tpu_simulator_alone():
    source = """
        from support import counting
        from test_errors import *

        with pytest.raises(NotImplementedError, match=place(calls_back, 1)):
            pl.pallas_call(calls_back, like(X), interpret=True)(X)
        with counting() as grown:
            simulated = pl.pallas_call(negate, like(X), interpret=pltpu.InterpretParams())
            assert_array_equal(simulated(X), -X)
            with pltpu.force_tpu_interpret_mode():
                assert_array_equal(pl.pallas_call(negate, like(X))(X), -X)
        assert (grown["fallbacks"], grown["launches"]) == (0, 0), grown
    """
    run_script(source, TEGULA_STRICT=1)


def test_other_platforms_are_lowered_as_without_tegula():
    def lower():
        cases = [(["tpu"], False), (["tpu"], True), (["cpu", "tpu"], True)]
        return [
            jax.jit(pl.pallas_call(negate, like(X), interpret=interpret))
            .trace(X)
            .lower(lowering_platforms=tuple(platforms))
            .as_text()
            .count("stablehlo.custom_call")
            for platforms, interpret in cases
        ]

    with stock():
        expected = lower()
    assert lower() == expected == [1, 0, 0]
