"""Collectives on TensorFlow's tensors, by the ops of src/tensorflow/device/collectives.h."""

import enum
import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, execute

import tegula.tensorflow  # noqa: F401
from tegula.mesh._mesh import Mesh

Rings = tuple[tuple[int, ...], ...]


class Kind(enum.IntEnum):
    ALL_REDUCE = 0
    ALL_GATHER = 1
    REDUCE_SCATTER = 2
    BROADCAST = 3


def find_devices(mesh: Mesh) -> tuple[str, ...]:
    """That of each cell."""
    names = [device.name for device in tf.config.list_logical_devices("TEGULA")]
    if len(names) < len(mesh.cores):
        raise ValueError(
            f"the mesh needs {len(mesh.cores)} devices, but TensorFlow has {len(names)} of"
            " Tegula's: see TEGULA_DEVICES, and import tegula.tensorflow before the first op"
        )
    return tuple(mesh.arrange(names[: len(mesh.cores)]))


def _call(op: str, inputs: Sequence[Any], output: Any, dtype: Any = None) -> Any:
    """`dtype` is the op's attribute T."""
    tensors = [tf.convert_to_tensor(x) for x in inputs]
    if tf.executing_eagerly():
        pair = ("T", dtype.as_datatype_enum) if dtype else None
        return execute.execute(op.encode(), 1, tensors, pair, context.context())[0]
    attributes = {"T": tf.compat.v1.AttrValue(type=dtype.as_datatype_enum)} if dtype else {}
    graph = tf.compat.v1.get_default_graph()
    return graph.create_op(op, tensors, [output], attrs=attributes).outputs[0]


def _shape_result(flat: Any, like: Any, kind: Kind, size: int, place: int) -> Any:
    shape = tf.shape(like)
    if kind in (Kind.ALL_REDUCE, Kind.BROADCAST):
        return tf.reshape(flat, shape)
    if kind == Kind.ALL_GATHER:
        return tf.reshape(flat, tf.concat([shape[:1] * size, shape[1:]], 0))
    return tf.reshape(flat, tf.concat([[size], shape[:1] // size, shape[1:]], 0))[place]


def _build(
    kind: Kind, values: list[Any], devices: tuple[str, ...], rounds: tuple[Rings, ...], root: int
) -> list[Any]:
    size = len(rounds[0][0])
    places = {cell: place for ring in rounds[0] for place, cell in enumerate(ring)}
    dtype = values[0].dtype
    carried = tf.int64 if dtype == tf.int32 else dtype
    tickets = []
    # An offer that no op takes is never freed, so none is made until every value is there.
    with tf.control_dependencies(values):
        for cell, value in enumerate(values):
            slot = (size, places[cell]) if kind == Kind.ALL_GATHER else (1, 0)
            with tf.device(devices[cell]):
                tickets.append(
                    _call("TegulaOffer", [tf.cast(value, carried), *slot], tf.int32, carried)
                )
    done = None
    for rings in rounds:
        with tf.device("/device:CPU:0"), tf.control_dependencies([] if done is None else [done]):
            table = [[tickets[cell] for cell in ring] for ring in rings]
            done = _call("TegulaCollect", [table, int(kind), root], tf.int32)
    results = []
    for cell, value in enumerate(values):
        with tf.device(devices[cell]):
            flat = tf.cast(_call("TegulaTake", [tickets[cell], done], carried, carried), dtype)
            results.append(_shape_result(flat, value, kind, size, places[cell]))
    return results


def _check(kind: Kind, values: Sequence[Any], size: int) -> None:
    first = values[0]
    if any(x.dtype != first.dtype or not x.shape.is_compatible_with(first.shape) for x in values):
        found = ", ".join(f"{x.dtype.name}{x.shape}" for x in values)
        raise ValueError(f"values must have one dtype and one shape, not {found}")
    if first.dtype.is_complex or not (first.dtype.is_numeric or first.dtype.is_bool):
        raise ValueError(f"values must be real numbers or bool, not {first.dtype.name}")
    if kind in (Kind.ALL_GATHER, Kind.REDUCE_SCATTER) and first.shape.rank == 0:
        raise ValueError("values must have a first axis")
    if kind == Kind.REDUCE_SCATTER and first.shape.rank and (first.shape[0] or 0) % size:
        raise ValueError(f"the first axis of values, {first.shape[0]}, must divide among {size}")


def collect(
    name: str, mesh: Mesh, values: Sequence[Any], dim: str | int | None, root: int = 0
) -> list[Any]:
    """With no `dim`, it goes round the rings of each dimension, from the last."""
    kind, devices = Kind[name.upper()], find_devices(mesh)
    if len(values) != math.prod(mesh.shape):
        raise ValueError(f"values must have one tensor for each of {len(devices)} cells")
    tensors = []
    for value, device in zip(values, devices, strict=True):
        with tf.device(device):
            tensors.append(tf.convert_to_tensor(value))
    is_whole = dim is None and kind == Kind.ALL_REDUCE
    dims: Sequence[Any] = range(len(mesh.shape))[::-1] if is_whole else [dim]
    rounds = tuple(tuple(map(tuple, mesh.rings(x))) for x in dims)
    _check(kind, tensors, len(rounds[0][0]))
    if root not in range(len(rounds[0][0])):
        raise ValueError(f"root must be from 0 to {len(rounds[0][0]) - 1}, not {root!r}")
    return _build(kind, tensors, devices, rounds, int(root))
