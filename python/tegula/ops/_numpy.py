"""NumPy's arrays, and all that can be made one without a device."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from tegula.ops._calls import Array, Call

_DLPACK_HOST = 1
_ALIGNMENT = 64  # For whole cache lines, and because JAX takes over only such memory.
_BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])


def refuse_device(name: str, place: object) -> ValueError:
    return ValueError(f"{name} is on {place}, but must be in the host's memory: copy it to the CPU")


def admit(array: "Array", name: str) -> "Array":
    if isinstance(array, np.ndarray):
        return array
    if hasattr(array, "__dlpack_device__"):
        if (kind := array.__dlpack_device__()[0]) != _DLPACK_HOST:
            raise refuse_device(name, f"a device of DLPack's type {int(kind)}")
        return np.from_dlpack(array)
    if hasattr(array, "__cuda_array_interface__"):
        raise refuse_device(name, "a GPU")
    if not isinstance(array, int | float | list | tuple | range | np.generic):
        raise TypeError(f"{name} must be an array, not {type(array).__name__}")
    return np.asarray(array)


def lend(array: "Array") -> object:
    """Through the buffer protocol, since NumPy's DLPack has no bfloat16."""
    if array.dtype.kind in "biufc":
        return array
    if array.dtype.name == "bfloat16":
        return array.view(_BFLOAT16_BITS)
    return np.broadcast_to(np.complex64(0), array.shape)  # The library will refuse the dtype.


def find_dtype(dtype: int | str, operands: Sequence["Array"]) -> Any:
    if dtype == "bfloat16":
        import ml_dtypes  # noqa: F401

    return np.dtype(operands[dtype].dtype if isinstance(dtype, int) else dtype)


def allocate(call: "Call", operands: Sequence["Array"]) -> list["Array"]:
    results = []
    for shape, like in call.results:
        dtype = find_dtype(like, operands)
        if dtype.hasobject:
            dtype = np.dtype(np.complex64)
        memory = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % _ALIGNMENT
        results.append(np.ndarray(shape, dtype, memory, start))
    return results


def apply(call: "Call", operands: Sequence["Array"]) -> list["Array"]:
    results = allocate(call, operands)
    call.submit([lend(array) for array in (*operands, *results)])
    return results
