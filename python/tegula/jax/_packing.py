"""XLA packs elements of less than a byte. A kernel takes and gives them one to a byte."""

from typing import Any

import jax.numpy as jnp
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

# For each packed dtype, an integer of its width and the byte that holds that.
_INTEGERS = {
    jnp.dtype(packed): (jnp.dtype(bits), jnp.dtype(byte))
    for packed, bits, byte in [
        ("int2", "int2", "int8"),
        ("int4", "int4", "int8"),
        ("uint2", "uint2", "uint8"),
        ("uint4", "uint4", "uint8"),
        ("float4_e2m1fn", "uint4", "uint8"),
    ]
}


def unpacked(aval: Any) -> Any:
    return aval.update(dtype=_INTEGERS[aval.dtype][1]) if aval.dtype in _INTEGERS else aval


def unpack(value: Any) -> Any:
    for packed, (bits, byte) in _INTEGERS.items():
        if value.type.element_type == mlir.dtype_to_ir_type(packed):
            integers = stablehlo.bitcast_convert(_type(value, bits), value)
            return stablehlo.convert(_type(value, byte), integers)
    return value


def pack(value: Any, aval: Any) -> Any:
    if aval.dtype not in _INTEGERS:
        return value
    integers = stablehlo.convert(_type(value, _INTEGERS[aval.dtype][0]), value)
    return stablehlo.bitcast_convert(_type(value, aval.dtype), integers)


def _type(value: Any, dtype: Any) -> Any:
    return ir.RankedTensorType.get(value.type.shape, mlir.dtype_to_ir_type(dtype))
