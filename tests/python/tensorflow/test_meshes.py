"""`tegula.mesh` with TensorFlow, whose devices are set when a process starts."""

from pathlib import Path

import clients
import devices
import pytest
from support import run_script
from test_device_mode import needs_device_mode, run_tests


@needs_device_mode
def test_collectives_and_strategies_on_opencl(pytestconfig):
    variables = {"TEGULA_DEVICES": "opencl", "POCL_DEVICES": " ".join(["pthread"] * 4)}
    run_tests(pytestconfig, [Path(__file__).with_name("meshes")], devices.opencl() | variables)


def test_a_sharded_matmul_and_an_all_reduce_in_dtensor():
    run_script("""
        import numpy as np, pytest, tensorflow as tf
        from tensorflow.experimental import dtensor
        import tegula.tensorflow
        from tegula.mesh import Topology, create_mesh

        ours = create_mesh(["rows", "depth"], [2, 4], Topology((2, 4, 1, 1)), name="ours")
        mesh = ours.to_dtensor()
        assert (mesh.name, mesh.use_xla_spmd()) == ("ours", False)
        places = dict(zip(mesh.local_device_ids(), mesh.local_devices()))
        ids = ours.device_ids(0) + ours.device_ids(1)
        assert [int(places[x].rpartition(":")[2]) for x in ids] == list(range(8))

        a, b = np.arange(64.0).reshape(4, 16), np.arange(48.0).reshape(16, 3)
        whole = dtensor.Layout.replicated(mesh, 2)
        left, right = (
            dtensor.relayout(dtensor.copy_to_mesh(x, whole), dtensor.Layout(dims, mesh))
            for x, dims in [(a, ["rows", "depth"]), (b, ["depth", dtensor.UNSHARDED])]
        )
        assert np.array_equal(dtensor.relayout(tf.matmul(left, right), whole), a @ b)
        assert [x.numpy() for x in dtensor.unpack(tf.reduce_sum(left))] == [a.sum()] * 8

        with pytest.raises(ValueError, match="before its first op"):
            create_mesh(["x"], [16], Topology((4, 4, 1, 1))).to_dtensor()
    """)


@pytest.mark.full
def test_two_processes_gather_one_topology():
    reports = clients.run_clients("""
        import json, os
        os.environ.update(DTENSOR_JOBS="localhost:4000,localhost:4001", DTENSOR_JOB_NAME="worker")
        os.environ.update(DTENSOR_CLIENT_ID=str(CLIENT))
        import tensorflow as tf
        from tensorflow.experimental import dtensor
        import tegula.mesh

        cpu = tf.config.list_physical_devices("CPU")[0]
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)
        tegula.mesh.initialize()
        mesh = tegula.mesh.create_mesh(["x"], [4])
        layout = dtensor.Layout(["x"], mesh.to_dtensor())
        parts = [tf.constant([float(x)]) for x in layout.mesh.local_device_ids()]
        assert tf.reduce_sum(dtensor.pack(parts, layout)).numpy() == 6
        print(json.dumps([mesh.cores, mesh.device_ids()]))
    """)
    clients.assert_one_mesh(reports, 2)
