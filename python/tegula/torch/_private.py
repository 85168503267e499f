"""Every private name of PyTorch that Tegula uses, and the form of the code that Inductor generates.

The module of a kernel `k` has two functions that matter. `k_main` takes tensors and sizes. It sets
JAX's options and clears its caches for the whole process, lends the tensors to `k_jit_wrapper`, and
copies the results back. Tegula stands in for the first, and compiles the second.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch._inductor.codegen.pallas import MAIN_SUFFIX, PallasKernelWrapper

# What a compiled graph calls for each kernel. The first argument is the kernel's object.
stock_run: Callable[..., Any] = PallasKernelWrapper.run


def set_run(function: Callable[..., Any]) -> None:
    """Graphs look this up at each call, so nothing that Inductor generates or caches changes."""
    PallasKernelWrapper.run = function


@dataclass(frozen=True)
class Source:
    """A kernel as a JAX function. The numbers are positions among the arguments of a call.

    `function` takes the outputs' shapes, their dtypes, each size and each operand, and returns the
    outputs' values. An output is also an operand, since the kernel may leave parts of it alone.
    """

    function: Any
    sizes: tuple[int, ...]
    operands: tuple[int, ...]
    outputs: tuple[int, ...]


def read_source(kernel: Any) -> Source:
    """Raise NotImplementedError if the generated code has another form than the one expected."""
    try:
        main = kernel.kernel_fn
        function = main.__globals__[f"{main.__name__.removesuffix(MAIN_SUFFIX)}jit_wrapper"]
        return _match(function, _parameters(main), _parameters(function))
    except (AttributeError, KeyError, ValueError) as error:
        message = f"Tegula does not know the form of a kernel of Inductor ({error!r})"
        raise NotImplementedError(message) from error


def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)


def _match(function: Any, given: list[str], taken: list[str]) -> Source:
    sizes = [name for name in taken[2:] if "_ptr" not in name]
    operands = [name for name in taken[2:] if "_ptr" in name]
    if taken != ["out_shapes", "out_dtypes", *sizes, *operands]:
        raise ValueError(taken)
    # `out_ptr0_alias` is given the same tensor as `out_ptr0`.
    tensors = [name.removesuffix("_alias") for name in operands]
    outputs = [name for name in given if "out_ptr" in name and not name.endswith("_alias")]
    positions = (tuple(map(given.index, names)) for names in (sizes, tensors, outputs))
    return Source(function, *positions)
