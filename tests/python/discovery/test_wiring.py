"""`Topology.detect()`."""

import os

import pytest
import trees

from tegula.mesh import Topology, create_mesh


def describe(**options):
    topology = Topology.detect(**options)
    return topology.shape, topology.wrap, len(topology.clients)


OPEN = (False,) * 3


def test_a_machine_without_accelerators_is_one_core():
    assert describe() == ((1, 1, 1, 1), OPEN, 1)


@pytest.mark.parametrize(
    ("kind", "sides", "megacore", "expected"),
    [
        ("v4-128", "4x4x4", True, ((4, 4, 4, 1), (True,) * 3, 16)),
        ("v4-128", "4x4x4", False, ((4, 4, 4, 2), (True,) * 3, 16)),
        ("v5p-32", "2x2x4", True, ((2, 2, 4, 1), OPEN, 4)),
        ("v3-32", "4x4", True, ((4, 4, 1, 2), OPEN, 4)),
        ("v5litepod-128", "8x16", True, ((8, 16, 1, 1), (False, True, False), 32)),
    ],
)
def test_the_slice_of_a_tpu(tree, kind, sides, megacore, expected):
    tree.tpu(4)
    os.environ.update(TPU_ACCELERATOR_TYPE=kind, TPU_TOPOLOGY=sides)
    assert describe(megacore=megacore) == expected


def test_the_tpus_of_one_host(tree):
    tree.tpu(8)
    assert describe() == ((2, 4, 1, 1), OPEN, 1)
    os.environ["TPU_TOPOLOGY"] = "2xx"
    with pytest.raises(ValueError, match="TPU_TOPOLOGY"):
        describe()


def test_inferentia_is_a_ring(tree):
    tree.neuron(12)
    assert describe() == ((12, 1, 1, 2), (True, False, False), 1)
    os.environ["NEURON_RT_VISIBLE_CORES"] = "2-7"
    assert Topology.detect().links == ((0, 1, 1), (0, 2, 2), (1, 2, 1))


def test_trainium_is_a_torus(tree):
    tree.neuron(16, 0x7164)
    for i in range(16):
        others = [i // 4 * 4 + (i + 1) % 4, i // 4 * 4 + (i - 1) % 4, (i + 4) % 16, (i - 4) % 16]
        path = f"sys/devices/virtual/neuron_device/neuron{i}/connected_devices"
        tree.write(path, ", ".join(map(str, others)))
    assert describe() == ((4, 4, 1, 2), (True, True, False), 1)


def test_a_ring_of_cards_crosses_between_numa_nodes_twice(tree):
    tree.nvidia(*[trees.T4] * 8)
    chips = [core[0] for core in create_mesh(["x"], [8], Topology.detect()).cores]
    assert sum(chips[i] // 4 != chips[i - 1] // 4 for i in range(8)) == 2
