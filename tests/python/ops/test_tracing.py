"""The functions inside the transformations of JAX and PyTorch."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import torch
from reference import assert_close, draw, runs_on
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from tegula import masks, ops


def block(x, weight, bias, experts, ids, sizes):
    x = ops.layer_norm(x, weight, bias, eps=0.01)
    x = ops.attention(x, x[:, :1], x[:, 1:], masks.Local(9, 0), segment_ids=ids, logit_cap=5)
    x = ops.grouped_matmul(ops.gelu(x).reshape(-1, 32), experts, sizes)
    return ops.softmax(ops.matmul(ops.rms_norm(x, weight), experts[0]))[:, 0].sum()


def formula(x, weight, bias, experts, ids, sizes):
    x = reference.layer_norm(x, weight, bias, 0.01)
    seen = (ids[:, None] == ids).tril().triu(-9)
    x = reference.attention(x, x[:, :1], x[:, 1:], seen, logit_cap=5)
    x = reference.grouped_matmul(
        torch.nn.functional.gelu(x).reshape(-1, 32), experts, sizes.tolist()
    )
    return (reference.rms_norm(x, weight) @ experts[0]).softmax(-1)[:, 0].sum()


def draw_block(rng, length):
    """The arguments, and the value and the gradients that they give."""
    shapes = [(2, 2, length, 32), (32,), (32,), (2, 32, 32)]
    reals = [draw(rng, *shape) / 2 for shape in shapes]
    integers = [torch.arange(length).int() // 20, torch.tensor([length, 3 * length]).int()]
    wide = [each.double().requires_grad_() for each in reals]
    value = formula(*wide, *integers)
    return reals, integers, [value, *torch.autograd.grad(value, wide)]


def assert_all_close(actual, expected):
    for each, wanted in zip(actual, expected, strict=True):
        assert_close(torch.as_tensor(each), wanted)


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jit", "eager"])
def test_jax_grad(wrap, rng):
    reals, integers, expected = draw_block(rng, 45)
    arguments = [jnp.asarray(each.numpy()) for each in reals + integers]
    with runs_on(None):
        value, gradients = wrap(jax.value_and_grad(block, (0, 1, 2, 3)))(*arguments)
        actual = [np.array(each) for each in (value, *gradients, wrap(block)(*arguments))]
    assert_all_close(actual, [*expected, expected[0]])


def test_jax_jit_with_a_device_and_vmap(device, rng):
    x = rng.standard_normal((3, 4, 50), np.float32)
    with runs_on(device):
        actual = np.array(jax.jit(jax.vmap(lambda x: ops.softmax(x, device=device), 1, 1))(x))
    np.testing.assert_allclose(actual, jax.nn.softmax(x), rtol=1e-5)


def test_jax_errors():
    x = jnp.ones((4, 3))
    with pytest.raises(ValueError, match="weight has the shape"):
        jax.jit(ops.rms_norm).trace(x, x[:, 0])
    with pytest.raises(Exception, match="group_sizes add up to more than the 4 rows"):
        jax.jit(ops.grouped_matmul)(x, x.T[None], jnp.array([5])).block_until_ready()
    with pytest.raises(NotImplementedError, match="no gradient of paged attention"):
        pages = jnp.ones((1, 1, 4, 3))
        jax.grad(lambda q: ops.paged_attention(q, pages, pages, [4], [[0]]).sum())(x[None])


def test_jax_with_several_devices():
    source = """if True:
        import jax, numpy as np
        jax.config.update("jax_num_cpu_devices", 2)
        from tegula import ops
        mesh = jax.sharding.Mesh(jax.devices(), "rows")
        rows = jax.P("rows")
        x = np.random.default_rng(0).standard_normal((4, 9), np.float32)
        sharded = jax.device_put(x, jax.NamedSharding(mesh, rows))
        mapped = jax.shard_map(ops.softmax, mesh=mesh, in_specs=rows, out_specs=rows)
        for function in (ops.softmax, jax.jit(ops.softmax), jax.jit(mapped)):
            np.testing.assert_allclose(function(sharded), jax.nn.softmax(x), rtol=1e-5)
        assert ops.softmax(jax.device_put(x, jax.devices()[1])).device == jax.devices()[1]
    """
    subprocess.run([sys.executable, "-c", source], check=True)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.full)])
def test_torch_compile_with_gradients(backend, rng):
    compiled = torch.compile(block, fullgraph=True, dynamic=True, backend=backend)
    for length in (45, 50):
        reals, integers, expected = draw_block(rng, length)
        with (
            runs_on(None),
            torch.compiler.set_stance("fail_on_recompile" if length == 50 else "default"),
        ):
            value = compiled(*[each.requires_grad_() for each in reals], *integers)
        with runs_on(None):
            assert_all_close([value, *torch.autograd.grad(value, reals)], expected)


@pytest.mark.full
def test_the_first_call_may_be_inside_torch_compile():
    source = """if True:
        import torch, tegula
        from tegula import masks, ops
        def function(x, key):
            y = ops.attention(x, x, x, masks.Causal() & masks.Chunked(4)).transpose(1, 2)
            z = ops.paged_attention(x[:, :, 0], x, x, [7], [[0]])
            return ops.softmax(y), z, ops.uniform(key, (2, 3), torch.bfloat16)
        arguments = torch.randn(1, 1, 9, 32), torch.tensor(5)
        actual = torch.compile(function, fullgraph=True)(*arguments)
        assert tegula.stats()["launches"] >= 4
        torch.testing.assert_close(actual, function(*arguments))
    """
    subprocess.run([sys.executable, "-c", source], check=True)


def test_torch_func_grad_and_second_gradients(rng):
    x = draw(rng, 3, 9).requires_grad_()
    gradient = torch.func.grad(lambda x: ops.softmax(x)[:, 0].sum())(x)
    assert_close(gradient, torch.func.grad(lambda x: x.softmax(-1)[:, 0].sum())(x.double()))
    with pytest.raises(NotImplementedError, match="no gradient of softmax gradient"):
        gradient.sum().backward()


def test_a_mask_may_follow_a_dynamic_length(rng):
    def decode(q, k):
        return ops.attention(q, k, k, masks.Local(None, k.shape[2] - q.shape[2]))

    compiled = torch.compile(decode, fullgraph=True, dynamic=True, backend="aot_eager")
    for length in (9, 13, 70):
        q, k = draw(rng, 1, 2, 3, 32), draw(rng, 1, 2, length, 32)
        with torch.compiler.set_stance("fail_on_recompile" if length > 9 else "default"):
            assert torch.equal(compiled(q, k), decode(q, k))


def test_other_transforms_of_torch_are_right_or_refused(rng):
    x, y = draw(rng, 3, 9), draw(rng, 9, 4)
    assert torch.equal(make_fx(lambda x: ops.softmax(x))(2 * x)(x), ops.softmax(x))
    gradient = torch.func.grad(lambda x: ops.matmul(x, y).sum())(x)
    assert_close(gradient, y.double().sum(1).expand(3, 9))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        ops.softmax(forward_ad.make_dual(x, x))
    with pytest.raises(TypeError, match="eps"):
        ops.rms_norm(x, eps=torch.ones((), requires_grad=True))
    ops.softmax(x.requires_grad_()).sgn().sum().backward()
    assert not x.grad.any()


def test_jit_does_not_narrow_integers_silently():
    x, ids = jnp.ones((1, 1, 2, 32)), np.array([0, 2**32])
    with pytest.raises(ValueError, match="beyond JAX's int32"):
        jax.jit(lambda x: ops.attention(x, x, x, segment_ids=ids))(x)
