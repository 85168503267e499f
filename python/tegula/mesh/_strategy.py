"""A MirroredStrategy whose sums go round a mesh's rings."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import cross_device_ops, distribute_utils, values

from tegula.mesh import _collectives
from tegula.mesh._mesh import Mesh

# Smaller tensors travel together, since each collective costs a round of waits.
_PACK_ELEMENTS = 1 << 20
_DTYPES = (tf.float16, tf.bfloat16, tf.float32, tf.float64)


def _make_packs(tensors: dict[int, Any]) -> list[list[int]]:
    """Group the keys of tensors whose dtype is the same and whose shape is known."""
    packs: list[list[int]] = []
    filling: dict[Any, tuple[list[int], int]] = {}
    for key, tensor in tensors.items():
        count = tensor.shape.num_elements()
        if count is None or count > _PACK_ELEMENTS:
            packs.append([key])
            continue
        pack, room = filling.get(tensor.dtype, ([], -1))
        if count > room:
            pack, room = [], _PACK_ELEMENTS
            packs.append(pack)
        pack.append(key)
        filling[tensor.dtype] = pack, room - count
    return packs


def _join(tensors: Sequence[Any]) -> Any:
    return tensors[0] if len(tensors) == 1 else tf.concat([tf.reshape(x, [-1]) for x in tensors], 0)


def _split(joined: Any, tensors: Sequence[Any]) -> list[Any]:
    if len(tensors) == 1:
        return [joined]
    parts = tf.split(joined, [math.prod(x.shape) for x in tensors])
    return [tf.reshape(part, x.shape) for part, x in zip(parts, tensors, strict=True)]


def _mirror(tensors: Sequence[Any]) -> Any:
    return distribute_utils.regroup(tensors, wrap_class=values.Mirrored)


class RingCollectives(tf.distribute.ReductionToOneDevice):  # type: ignore[misc]
    """The base class takes what is sparse or no float, or is wanted on other devices."""

    def __init__(self, mesh: Mesh, devices: Sequence[str]) -> None:
        super().__init__()
        self._mesh = mesh
        self._devices = devices

    def reduce_implementation(
        self, reduce_op: Any, per_replica_value: Any, destinations: Any, options: Any
    ) -> Any:
        pairs = [(per_replica_value, destinations)]
        return self.batch_reduce_implementation(reduce_op, pairs, options)[0]

    def batch_reduce_implementation(
        self, reduce_op: Any, value_destination_pairs: Any, options: Any
    ) -> list[Any]:
        results, taken = {}, {}
        for key, (value, destinations) in enumerate(value_destination_pairs):
            if self._takes(value.values, destinations):
                taken[key] = value.values
            else:
                results[key] = super().reduce_implementation(
                    reduce_op, value, destinations, options
                )
        for pack in _make_packs({key: tensors[0] for key, tensors in taken.items()}):
            by_device = list(zip(*(taken[key] for key in pack), strict=True))
            sums = self._sum(by_device, reduce_op == tf.distribute.ReduceOp.MEAN)
            for key, tensors in zip(pack, zip(*sums, strict=True), strict=True):
                results[key] = _mirror(tensors)
        return [results[key] for key in sorted(results)]

    def broadcast_implementation(self, tensor: Any, destinations: Any) -> Any:
        if not self._takes([tensor] * len(self._devices), destinations):
            return super().broadcast_implementation(tensor, destinations)
        blanks = []
        for device in self._devices[1:]:
            with tf.device(device):
                blanks.append(tf.zeros(tf.shape(tensor), tensor.dtype))
        copies = [tensor, *blanks]
        for dim in self._mesh.dim_names:
            copies = self._mesh.broadcast(copies, dim)
        return _mirror(copies)

    def _gather_implementation(self, value: Any, destinations: Any, axis: int, options: Any) -> Any:
        """Replicas may have different numbers of rows, unless their shapes say otherwise."""
        is_even = axis == 0 and all(x.shape.is_fully_defined() for x in value.values)
        if not (is_even and self._takes(value.values, destinations)):
            return super()._gather_implementation(value, destinations, axis, options)
        gathered = value.values
        for dim in reversed(self._mesh.dim_names):
            gathered = self._mesh.all_gather(gathered, dim)
        return _mirror(gathered)

    def _takes(self, tensors: Sequence[Any], destinations: Any) -> bool:
        wanted = cross_device_ops.get_devices_from(destinations)
        return (
            len(tensors) == len(wanted) == len(self._devices)
            and all(x.endswith(name) for x, name in zip(wanted, self._devices, strict=True))
            and all(isinstance(x, tf.Tensor) and x.dtype in _DTYPES for x in tensors)
            and all((x.dtype, x.shape) == (tensors[0].dtype, tensors[0].shape) for x in tensors)
        )

    def _sum(self, by_device: Sequence[Sequence[Any]], is_mean: bool) -> list[list[Any]]:
        joined, results = [], []
        for device, tensors in zip(self._devices, by_device, strict=True):
            with tf.device(device):
                joined.append(_join(tensors))
        sums = self._mesh.all_reduce(joined)
        for device, tensors, total in zip(self._devices, by_device, sums, strict=True):
            with tf.device(device):
                results.append(_split(total / len(sums) if is_mean else total, tensors))
        return results


def convert(mesh: Mesh) -> Any:
    devices = _collectives.find_devices(mesh)
    return tf.distribute.MirroredStrategy(devices, RingCollectives(mesh, devices))
