"""Runs two Pallas kernels on the CPU: one written here, and JAX's flash attention for TPUs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas.ops.tpu.flash_attention import flash_attention

import tegula.jax  # Without this line, JAX refuses to compile either kernel for a CPU.


def normalize_kernel(x_ref: Any, out_ref: Any) -> None:
    x = x_ref[...]
    out_ref[...] = x * jax.lax.rsqrt(jnp.sum(x * x, axis=1, keepdims=True))


def normalize(x: Any) -> Any:
    rows = pl.BlockSpec((8, x.shape[1]), lambda i: (i, 0))
    grid = (pl.cdiv(len(x), 8),)
    return pl.pallas_call(normalize_kernel, x, grid=grid, in_specs=[rows], out_specs=rows)(x)


def compare(name: str, actual: Any, expected: Any) -> None:
    difference = jnp.abs(actual - expected).max()
    print(f"{name} differs from jax.numpy by at most {difference:.1e}")
    assert difference < 1e-4


x = jax.random.normal(jax.random.key(0), (100, 256))
compare("normalize", normalize(x), x / jnp.linalg.norm(x, axis=1, keepdims=True))

q, k, v = jax.random.normal(jax.random.key(1), (3, 1, 2, 256, 128))
scale = 128**-0.5
expected = jax.nn.softmax(scale * q @ k.mT) @ v
compare("flash_attention", flash_attention(q, k, v, sm_scale=scale), expected)

print("Kernels launched by Tegula:", tegula.stats()["launches"])
