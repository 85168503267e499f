"""JAX's arrays. Concrete ones are lent at once, and a trace gets a custom call of src/xla/."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tegula import _xla
from tegula.ops import _gradients, _numpy
from tegula.ops._calls import Array, Call, kind_of


def _is_traced(array: Array) -> bool:
    return isinstance(array, jax.core.Tracer)


def admit(array: Array, name: str) -> Array:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    if not _is_traced(array):
        for device in array.devices():
            if device.platform != "cpu":
                raise _numpy.refuse_device(name, device)
    return array


def lend(array: Array) -> object:
    if len(array.devices()) > 1:
        return _numpy.lend(np.asarray(array))
    return array.__dlpack__()


def _run(call: Call, operands: Sequence[Array]) -> list[Array]:
    results = _numpy.allocate(call, operands)
    call.submit([kind_of(array).lend(array) for array in (*operands, *results)])
    first = operands[0]
    is_placed = getattr(first, "committed", False) and len(first.devices()) == 1
    return [jax.device_put(x, first.device if is_placed else None, may_alias=True) for x in results]


def _check(call: Call, types: Sequence[Any]) -> None:
    """Raise the errors that need no elements while the caller's line is still on the stack."""
    if all(isinstance(extent, int) for each in types for extent in each.shape):
        blanks = [np.broadcast_to(np.zeros((), each.dtype), each.shape) for each in types]
        call.submit([_numpy.lend(blank) for blank in blanks], runs=False)


def _emit(call: Call, operands: Sequence[Array]) -> list[Array]:
    types = [
        jax.ShapeDtypeStruct(shape, _numpy.find_dtype(dtype, operands))
        for shape, dtype in call.results
    ]
    _check(call, [*operands, *types])
    _xla.register()
    function = jax.ffi.ffi_call(_xla.REQUEST_TARGET, types, vmap_method="sequential")
    numbers = np.array(call.numbers + call.counts, np.float64)
    return list(
        function(*operands, name=call.name, form=call.form, device=call.device, numbers=numbers)
    )


def _call(call: Call, operands: Sequence[Array]) -> list[Array]:
    return (_emit if any(map(_is_traced, operands)) else _run)(call, operands)


def _forward(call: Call, operands: Sequence[Array]) -> tuple[list[Array], Any]:
    results = _call(_gradients.for_gradient(call), operands)
    return results[: len(call.results)], (operands, _gradients.kept_results(results))


def _backward(call: Call, residuals: Any, of_results: Sequence[Array]) -> tuple[list[Array]]:
    operands, kept = residuals
    needs = [True] * len(operands)
    return (_gradients.differentiate(apply, call, operands, kept, of_results[0], needs),)


_differentiable = jax.custom_vjp(_call, nondiff_argnums=(0,))
_differentiable.defvjp(_forward, _backward)


def _check_narrowing(call: Call, array: Array) -> None:
    if isinstance(array, np.ndarray) and array.dtype.kind in "iu":
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        if dtype != array.dtype and (array.astype(dtype) != array).any():
            raise ValueError(f"{call.name}: a NumPy operand has integers beyond JAX's {dtype}")


def apply(call: Call, operands: Sequence[Array]) -> Sequence[Array]:
    if not any(map(_is_traced, operands)):
        return _run(call, operands)
    for operand in operands:
        _check_narrowing(call, operand)
    results: Sequence[Array] = _differentiable(call, list(operands))
    return results
