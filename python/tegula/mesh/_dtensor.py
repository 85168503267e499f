"""Meshes for DTensor, and its transport. It knows CPUs, GPUs and TPUs, and no plugin's devices."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.dtensor.python import accelerator_util
from tensorflow.experimental import dtensor

from tegula.mesh._mesh import Mesh


def _device_type() -> str:
    return str(dtensor.preferred_device_type())


def _split_cpu(count: int) -> None:
    """That can be done only before TensorFlow's first op."""
    cpu = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(cpu) or ()) < count:
        with contextlib.suppress(RuntimeError):
            tf.config.set_logical_device_configuration(
                cpu, [tf.config.LogicalDeviceConfiguration()] * count
            )


def convert(mesh: Mesh, use_xla_spmd: bool) -> Any:
    clients = range(len(mesh.topology.clients))
    if dtensor.num_clients() not in (1, len(clients)):
        raise ValueError(
            f"the mesh has {len(clients)} clients, but DTensor has {dtensor.num_clients()}"
        )
    own = clients if dtensor.num_clients() == 1 else [dtensor.client_id()]
    ids = [x for client in own for x in mesh.device_ids(client)]
    if _device_type() == "CPU":
        _split_cpu(len(ids))
    devices = dtensor.local_devices(_device_type())
    if len(devices) < len(ids):
        raise ValueError(
            f"the mesh needs {len(ids)} devices here, but TensorFlow has {len(devices)} of the type"
            f" {_device_type()}: call to_dtensor() before its first op"
        )
    # DTensor takes a client's devices by rising id.
    ordered = sorted(zip(ids, devices, strict=False), key=lambda pair: pair[0])
    return dtensor.Mesh(
        list(mesh.dim_names),
        np.arange(math.prod(mesh.shape)).reshape(mesh.shape),
        [x for x, _ in ordered],
        [device for _, device in ordered],
        mesh_name=mesh.name,
        use_xla_spmd=use_xla_spmd,
    )


class Transport:
    def __init__(self) -> None:
        self.client: int = dtensor.client_id()
        if dtensor.num_clients() > 1 and not accelerator_util.is_initialized():
            dtensor.initialize_accelerator_system()

    def local_devices(self) -> tuple[int, None]:
        own = tf.config.list_logical_devices("TEGULA") if dtensor.num_clients() == 1 else ()
        return len(own or dtensor.local_devices(_device_type())), None

    def gather(self, numbers: Sequence[int]) -> Any:
        """Return a row for each client."""
        count = dtensor.num_clients()
        if count == 1:
            return [numbers]
        cpu = dtensor.local_devices("CPU")[0]
        mesh = dtensor.Mesh(["client"], np.arange(count), [self.client], [cpu], "tegula_clients")
        rows = dtensor.pack([tf.constant([numbers])], dtensor.Layout(["client", "unsharded"], mesh))
        return dtensor.unpack(dtensor.relayout(rows, dtensor.Layout.replicated(mesh, 2)))[0].numpy()
