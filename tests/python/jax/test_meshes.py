"""`tegula.mesh` with JAX, whose host devices are set when a process starts."""

import clients
from support import run_script


def test_a_sharded_matmul_and_an_all_reduce():
    run_script("""
        import jax, numpy as np, pytest
        from jax.sharding import NamedSharding, PartitionSpec as P
        from tegula.mesh import Topology, create_mesh

        jax.config.update("jax_num_cpu_devices", 8)
        ours = create_mesh(["rows", "depth"], [2, 4], Topology((2, 4, 1, 1)))
        mesh = ours.to_jax()
        ids = ours.device_ids(0) + ours.device_ids(1)
        assert [mesh.devices.flat[x] for x in ids] == jax.devices() != list(mesh.devices.flat)

        a, b = np.arange(64.0).reshape(4, 16), np.arange(48.0).reshape(16, 3)
        specs = P("rows", "depth"), P("depth", None)
        placed = [jax.device_put(x, NamedSharding(mesh, spec)) for x, spec in zip((a, b), specs)]
        assert np.array_equal(jax.jit(jax.numpy.matmul)(*placed), a @ b)
        summed = lambda a, b: jax.lax.psum(a @ b, "depth")
        by_hand = jax.shard_map(summed, mesh=mesh, in_specs=specs, out_specs=P("rows", None))
        assert np.array_equal(by_hand(*placed), a @ b)

        with pytest.raises(ValueError, match="needs 4 devices, but there are 8"):
            create_mesh(["x"], [4], Topology((2, 2, 1, 1))).to_jax()
    """)


def test_two_processes_gather_one_topology():
    reports = clients.run_clients("""
        import json, jax, numpy as np, pytest
        import tegula.mesh

        jax.config.update("jax_num_cpu_devices", 2)
        options = {"cluster_detection_method": "deactivate"}
        jax.distributed.initialize("127.0.0.1:4000", 2, CLIENT, **options)
        tegula.mesh.initialize()
        mesh = tegula.mesh.create_mesh(["hosts", "cards"], [2, 2])
        assert mesh.hops("cards").worst == 1
        assert [mesh.to_jax().devices.flat[x] for x in mesh.device_ids()] == jax.local_devices()
        with pytest.raises(ValueError, match="already"):
            tegula.mesh.initialize()
        report = mesh.cores, mesh.device_ids()
        tegula.mesh.shutdown()
        with pytest.raises(ValueError, match="initialize"):
            tegula.mesh.create_mesh(["x"], [4])
        print(json.dumps(report))
    """)
    clients.assert_one_mesh(reports, 2)
