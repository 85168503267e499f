"""Traces a kernel of Inductor, and has JAX run the few that Tegula cannot compile.

Inductor's own code sets JAX's options for the whole process. These hold for one call on one thread.
"""

import contextlib
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import torch

from tegula.torch._layouts import Layout
from tegula.torch._private import Source


def options() -> contextlib.AbstractContextManager[Any]:
    context: contextlib.AbstractContextManager[Any] = jax.enable_x64(True)
    return context


def trace(source: Source, layouts: Mapping[int, Layout], sizes: Sequence[Any]) -> Any:
    """Return a closed jaxpr from the operands to the outputs."""
    outputs = [layouts[position] for position in source.outputs]
    function = functools.partial(source.function.__wrapped__, *_describe(outputs), *sizes)
    operands = (layouts[position] for position in source.operands)
    with options():
        types = [jax.ShapeDtypeStruct(tuple(x.shape), _jax_dtype(x.dtype)) for x in operands]
        return jax.make_jaxpr(function)(*types)


def run(source: Source, arguments: Sequence[Any]) -> None:
    outputs = [arguments[position] for position in source.outputs]
    sizes = [arguments[position] for position in source.sizes]
    with options(), jax.default_device(jax.devices("cpu")[0]):
        operands = [_lend(arguments[position]) for position in source.operands]
        results = jax.block_until_ready(source.function(*_describe(outputs), *sizes, *operands))
        for output, result in zip(outputs, jax.tree.leaves(results), strict=True):
            output.detach().copy_(torch.from_dlpack(result))


def _describe(outputs: Iterable[Any]) -> Iterable[tuple[Any, ...]]:
    """Return the shapes, and then the dtypes, of tensors or layouts."""
    return zip(*((tuple(x.shape), _jax_dtype(x.dtype)) for x in outputs), strict=True)


def _jax_dtype(dtype: torch.dtype) -> Any:
    return jnp.dtype(str(dtype).removeprefix("torch."))


def _lend(tensor: torch.Tensor) -> Any:
    return jax.dlpack.from_dlpack(tensor.detach().contiguous())
