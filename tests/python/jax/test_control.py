"""Branches, loops, calls and local refs in kernels, and JAX's transformations around them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kernels import like, numbers
from numpy.testing import assert_allclose, assert_array_equal
from support import run, run_script


def assert_same_in_a_kernel(function, *cases):
    def kernel(argument_refs, result_refs):
        results = function(*(ref[...] for ref in argument_refs))
        for ref, result in zip(result_refs, jax.tree.leaves(results), strict=True):
            ref[...] = result

    shapes = jax.tree.leaves(jax.eval_shape(function, *cases[0]))
    call = pl.pallas_call(kernel, [like(shapes)])
    for arguments in cases:
        (results,) = run(call, arguments)
        jax.tree.map(assert_array_equal, results, jax.tree.leaves(jax.jit(function)(*arguments)))


def test_branches():
    def function(i, x):
        branches = [lambda x, n=n: (x * n, jnp.int32(n)) for n in range(5)]
        nested = lax.cond(i > 1, lambda: lax.cond(i > 3, lambda: x, lambda: -x), lambda: x + 1)
        return lax.switch(i, branches, x), nested

    assert_same_in_a_kernel(function, *[(np.int32(i), numbers(3)) for i in range(-1, 7)])


@pytest.mark.parametrize("x64", [False, True])
def test_loops(x64):
    def collatz(n):
        def step(state):
            return jnp.where(state[0] % 2 == 1, 3 * state[0] + 1, state[0] // 2), state[1] + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]

    def function(n, x):
        def step(carry, row):
            return 2 * carry + row, (carry - row, row.sum())

        return (
            lax.fori_loop(0, 4, lambda i, x: x + i, x),
            lax.fori_loop(2, n, lambda i, pair: (pair[1], pair[0] + i), (x, -x)),
            lax.scan(step, x[0], x),
            lax.scan(step, x[0], x, reverse=True, unroll=2),
            lax.scan(step, x[0], x[:0]),
            collatz(n),
            jax.vmap(collatz)(n + jnp.arange(3)),
        )

    with jax.enable_x64(x64):
        assert_same_in_a_kernel(function, *[(np.int32(n), numbers((4, 3))) for n in (0, 7)])


def test_calls_and_derivatives_inside_a_kernel():
    @jax.custom_jvp
    def forward(x):
        return 2 * x

    @jax.custom_vjp
    def backward(x):
        return 3 * x

    forward.defjvps(lambda tangent, *_: 5 * tangent)
    backward.defvjp(lambda x: (backward(x), None), lambda _, cotangent: (7 * cotangent,))

    def function(x):
        def loss(x):
            return jax.checkpoint(lambda x: forward(x) * jax.jit(backward)(x))(x).sum()

        here = lax.platform_dependent(x, cpu=jnp.negative, default=jnp.square)
        return loss(x), jax.grad(loss)(x), here

    assert_same_in_a_kernel(function, (numbers(4),))


def test_local_refs():
    def kernel(x_ref, scoped_ref, state_ref, new_ref):
        def reverse(rows_ref):
            @pl.loop(0, 4)
            def _(i):
                rows_ref[3 - i] = x_ref[i]

            return rows_ref[...]

        def accumulate(total_ref):
            lax.scan(lambda _, i: (jax.ref.addupdate(total_ref, ..., x_ref[i]), ()), None, order)

        order = jnp.arange(4)
        scoped_ref[...] = pl.run_scoped(reverse, pltpu.VMEM((4, 3), jnp.float32))
        state_ref[...] = pl.run_state(accumulate)(jnp.ones(3))
        local_ref = jax.new_ref(x_ref[...])
        local_ref[1] = local_ref[2]
        new_ref[...] = jax.freeze(local_ref)

    x = numbers((4, 3))
    expected = (x[::-1], 1 + x.sum(axis=0), x[[0, 2, 2, 3]])
    jax.tree.map(assert_array_equal, run(pl.pallas_call(kernel, like(expected)), x), expected)


def multiply(x, y):
    def kernel(x_ref, y_ref, o_ref):
        o_ref[...] = jnp.sin(x_ref[...]) * y_ref[...]

    spec = pl.BlockSpec((4,), lambda i: i)
    return pl.pallas_call(kernel, like(x), grid=2, in_specs=[spec] * 2, out_specs=spec)(x, y)


def test_vmap_and_jvp_of_a_call():
    x, y = numbers((3, 7, 2)), numbers((2, 7))
    mapped = jax.jit(jax.vmap(jax.vmap(multiply, (1, 0)), (0, None)))
    assert_allclose(run(mapped, x, y), np.sin(x.transpose(0, 2, 1)) * y, rtol=1e-5)
    value, tangent = run(jax.jvp, multiply, (y[0], y[1]), (y[1], y[0]))
    assert_allclose(value, np.sin(y[0]) * y[1], rtol=1e-5)
    assert_allclose(tangent, np.cos(y[0]) * y[1] ** 2 + np.sin(y[0]) * y[0], rtol=1e-5)


def test_a_custom_vjp_of_calls():
    function = jax.custom_vjp(multiply)
    function.defvjp(
        lambda x, y: (multiply(x, y), (x, y)),
        lambda saved, g: (multiply(saved[0] + np.pi / 2, saved[1] * g), multiply(saved[0], g)),
    )
    x, y = numbers(7), 1 + numbers(7)
    dx, dy = run(jax.grad(lambda x, y: function(x, y).sum(), (0, 1)), x, y)
    assert_allclose(dx, np.cos(x) * y, atol=1e-5)
    assert_allclose(dy, np.sin(x), atol=1e-5)


def test_shard_map_runs_a_kernel_on_each_device():
    run_script(
        """
        import jax, numpy as np
        from support import run
        from test_control import multiply, numbers, pl

        def locate(x):
            def kernel(o_ref):
                o_ref[0] = 10 * jax.lax.axis_index(("a", "b")) + jax.lax.axis_index("b")

            return multiply(x, x), pl.pallas_call(kernel, jax.ShapeDtypeStruct((1,), np.int32))()

        spec = jax.P(("a", "b"))
        mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["a", "b"])
        sharded = jax.shard_map(locate, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
        x = numbers(28)
        product, places = run(jax.jit(sharded), x)
        np.testing.assert_allclose(product, np.sin(x) * x, rtol=1e-5)
        np.testing.assert_array_equal(places, [0, 11, 20, 31])
        """,
        JAX_NUM_CPU_DEVICES=4,
    )
