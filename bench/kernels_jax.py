"""The kernel workloads in Pallas, and in plain jax.numpy. Each takes the workload's inputs.

JAX's own kernels are called unchanged, with their default block sizes. `interpret=True` lets stock
JAX run them too, and means nothing to Tegula.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas.ops.tpu import megablox, splash_attention

from bench.workloads import LOCAL_WINDOW, NORM_EPSILON

with contextlib.suppress(ImportError):  # JAX 0.12 has dropped its Triton kernels.
    from jax.experimental.pallas.ops.gpu import attention as gpu_attention
    from jax.experimental.pallas.ops.gpu import layer_norm as gpu_layer_norm
    from jax.experimental.pallas.ops.gpu import rms_norm as gpu_rms_norm
    from jax.experimental.pallas.ops.gpu import softmax as gpu_softmax

MATMUL_BLOCK = 256


def blocked_matmul(a: Any, b: Any) -> Any:
    def kernel(a_ref: Any, b_ref: Any, out_ref: Any) -> None:
        @pl.when(pl.program_id(2) == 0)  # type: ignore[untyped-decorator]
        def _() -> None:
            out_ref[...] = jnp.zeros_like(out_ref)

        out_ref[...] += a_ref[...] @ b_ref[...]

    (rows, depth), columns = a.shape, b.shape[1]
    block = (MATMUL_BLOCK, MATMUL_BLOCK)
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((rows, columns), a.dtype),
        grid=tuple(extent // MATMUL_BLOCK for extent in (rows, columns, depth)),
        in_specs=[
            pl.BlockSpec(block, lambda i, j, k: (i, k)),
            pl.BlockSpec(block, lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec(block, lambda i, j, k: (i, j)),
        interpret=True,
    )(a, b)


def softmax(x: Any) -> Any:
    return gpu_softmax.softmax(x, interpret=True)


def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return gpu_layer_norm.layer_norm(x, weight, bias, eps=NORM_EPSILON, interpret=True)


def rms_norm(x: Any, weight: Any, bias: Any) -> Any:
    return gpu_rms_norm.rms_norm(x, weight, bias, eps=NORM_EPSILON, interpret=True)


def attention(q: Any, k: Any, v: Any) -> Any:
    return gpu_attention.mha(q, k, v, None, sm_scale=q.shape[-1] ** -0.5, interpret=True)


def causal(q: Any, k: Any, v: Any) -> Any:
    heads, length, _ = q.shape
    mask = splash_attention.MultiHeadMask([splash_attention.CausalMask((length, length))] * heads)
    return splash_attention.make_splash_mha_single_device(mask, interpret=True)(q, k, v)


def gmm(rows: Any, matrices: Any, group_sizes: Any) -> Any:
    return megablox.gmm(rows, matrices, group_sizes, interpret=True)


def small_add(x: Any, y: Any) -> Any:
    def kernel(x_ref: Any, y_ref: Any, out_ref: Any) -> None:
        out_ref[...] = x_ref[...] + y_ref[...]

    out_shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(kernel, out_shape=out_shape, interpret=True)(x, y)


def _plain_rms_norm(x: Any, weight: Any, bias: Any) -> Any:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + NORM_EPSILON) * weight + bias


def _plain_layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return jax.nn.standardize(x, epsilon=NORM_EPSILON) * weight + bias


def _plain_causal(q: Any, k: Any, v: Any) -> Any:
    scores = q @ k.mT
    return jax.nn.softmax(jnp.where(jnp.tri(q.shape[1], dtype=bool), scores, -jnp.inf)) @ v


def _plain_attention(q: Any, k: Any, v: Any, seen: Any = True) -> Any:
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    return jax.nn.softmax(jnp.where(seen, scores, -jnp.inf)) @ v


def _plain_local(q: Any, k: Any, v: Any) -> Any:
    length = q.shape[2]
    return _plain_attention(q, k, v, jnp.triu(jnp.tri(length, dtype=bool), -LOCAL_WINDOW))


def _plain_paged(q: Any, k_pages: Any, v_pages: Any, lengths: Any, indices: Any) -> Any:
    heads, batch, width = len(k_pages), len(q), q.shape[-1]
    k, v = (x[:, indices].reshape(heads, batch, -1, width) for x in (k_pages, v_pages))
    queries = q.reshape(batch, heads, -1, width).swapaxes(0, 1)
    seen = jnp.arange(k.shape[2]) < lengths[:, None, None]
    return _plain_attention(queries, k, v, seen).swapaxes(0, 1).reshape(q.shape)


PALLAS: dict[str, Callable[..., Any]] = {
    kernel.__name__: kernel
    for kernel in (blocked_matmul, softmax, layer_norm, rms_norm, attention, causal, gmm, small_add)
}

PLAIN: dict[str, Callable[..., Any]] = {
    "blocked_matmul": jnp.matmul,
    "softmax": jax.nn.softmax,
    "layer_norm": _plain_layer_norm,
    "rms_norm": _plain_rms_norm,
    "attention": jax.nn.dot_product_attention,
    "causal": _plain_causal,
    "gmm": jax.lax.ragged_dot,
    "small_add": jnp.add,
    "op_matmul": jnp.matmul,
    "op_softmax": jax.nn.softmax,
    "op_layer_norm": _plain_layer_norm,
    "op_rms_norm": lambda x, weight: _plain_rms_norm(x, weight, 0),
    "op_attention": _plain_attention,
    "op_causal": lambda q, k, v: _plain_causal(q[0] * q.shape[-1] ** -0.5, k[0], v[0])[None],
    "op_gmm": jax.lax.ragged_dot,
    "op_paged": _plain_paged,
    "op_local": _plain_local,
}
