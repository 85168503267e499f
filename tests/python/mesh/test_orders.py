"""The two orders. tensorflow_orders.json has what TensorFlow 2.19.1's `create_tpu_mesh` gave."""

import itertools
import json
import math
import random
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench.meshes import NAMES, cases, count_hops
from tegula.mesh import Topology, create_mesh

GOLDEN = json.loads(Path(__file__).with_name("tensorflow_orders.json").read_text())["cases"]


def create_as_in(case):
    options = dict(case["in"])
    topology, shape = Topology(options.pop("topology")), options.pop("mesh_shape")
    options.pop("client", None)
    topology = topology if options.pop("initialized", True) else None
    return create_mesh(list("abcdef"[: len(shape)]), shape, topology, "tensorflow", **options)


def name_argument(case):
    error = case["out"]["error"]
    if error.startswith("ring_") and "host" not in error:
        return "_".join(error.split("_")[:2])
    if error in ("not_initialized", "cores_per_chip"):
        return "topology"
    if "host" in error or error == "crash_index":
        return "can_split_host_across_rings"
    return "ring_bounds" if "ring_bounds" in case["in"] else "shape"


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: str(case["id"]))
def test_the_order_of_tensorflow(case):
    expected = case["out"]
    if "error" in expected:
        with pytest.raises(ValueError, match=name_argument(case)):
            create_as_in(case)
        return
    mesh, client = create_as_in(case), case["in"].get("client", 0)
    assert [list(core) for core in mesh.cores] == expected["cores"]
    assert [list(core) for core in mesh.topology.clients[client]] == expected["client_cores"]
    assert mesh.device_ids(client) == expected["device_ids"]
    assert [list(x.values()) for x in mesh.device_locations(client)] == expected["device_locations"]


def check(mesh):
    topology = mesh.topology
    assert sorted(mesh.cores) == list(itertools.product(*map(range, topology.shape)))
    for dim, name in enumerate(mesh.dim_names):
        assert mesh.hops(name) == pytest.approx(count_hops(topology, mesh.cores, mesh.shape, dim))


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize(
    ("slices", "count", "most"), [("Power of two", 57, 1), ("Irregular", 49, 2)]
)
def test_short_rings(slices, count, most, wrap):
    meshes = [create_mesh(NAMES, shape, topology) for topology, shape in cases(slices, wrap)]
    assert len(meshes) == count
    for mesh in meshes:
        check(mesh)
        assert mesh.hops("ring").worst <= most, mesh


def test_random_meshes_have_every_core_and_no_longer_step_than_tensorflows(seed):
    rng = random.Random(seed)
    for _ in range(300):
        sides = [rng.randint(1, 7), rng.randint(1, 6), rng.randint(1, 4), rng.randint(1, 2)]
        topology = Topology(sides, [rng.random() < 0.5 for _ in range(3)])
        shape, left = [], math.prod(sides)
        for _ in range(rng.randint(0, 3)):
            shape.append(rng.choice([x for x in range(1, left + 1) if left % x == 0]))
            left //= shape[-1]
        names = list("abcd"[: len(shape) + 1])
        mesh = create_mesh(names, [*shape, left], topology)
        check(mesh)
        theirs = create_mesh(names, mesh.shape, topology, "tensorflow", ring_dims=-1)
        assert mesh.hops().worst <= theirs.hops().worst, (topology, mesh)


def test_wrap_links_are_used():
    assert create_mesh(["x"], [8], Topology((8, 1, 1, 1), wrap=True)).hops() == (1, 1)
    assert create_mesh(["x"], [8], Topology((8, 1, 1, 1))).hops().worst == 2


def test_rings_follow_the_links_of_a_graph():
    cube = [(a, a ^ bit) for a in range(8) for bit in (1, 2, 4)]
    names = [3, 6, 0, 5, 7, 1, 4, 2]
    links = {(names[a], names[b]) for a, b in cube}
    for shape in [(1, 8), (2, 4)]:
        mesh = create_mesh(NAMES, shape, Topology.from_links(links))
        for ring in mesh.rings() + mesh.rings("across") * (shape[0] > 1):
            chips = [mesh.cores[cell][0] for cell in ring]
            assert set(itertools.pairwise(chips + chips[:1])) <= links


def test_the_clients_cores_give_the_topology():
    clients = [[(1, y, 0, 0) for y in (1, 0)], [(0, y, 0, 0) for y in (0, 1)]]
    mesh = create_mesh(["x"], [4], Topology.from_clients(clients))
    assert mesh.topology.shape == (2, 2, 1, 1)
    assert [[mesh.cores[x] for x in mesh.device_ids(i)] for i in range(2)] == clients


SQUARE = Topology((2, 2, 1, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Topology((2, 2)), "shape"),
        (lambda: Topology((2, 0, 1, 1)), "shape"),
        (lambda: Topology((1 << 30, 1 << 30, 1 << 30, 1)), "at most"),
        (lambda: Topology((2, 2, 1, 1), wrap=[True]), "wrap"),
        (lambda: Topology.from_clients([[(0, 0, 0, 0)], [(2, 0, 0, 0)]]), "clients"),
        (lambda: Topology.from_links([(0, 1), (2, 3)]), "chip 2"),
        (lambda: Topology.from_links([(0, -1)]), "links"),
        (lambda: create_mesh(["a"], [3], SQUARE), "shape"),
        (lambda: create_mesh(["a", "b"], [-2, -2], SQUARE), "shape"),
        (lambda: create_mesh([], [], Topology((1, 1, 1, 1))), "shape"),
        (lambda: create_mesh(["a", "a"], [2, 2], SQUARE), "dim_names"),
        (lambda: create_mesh(["a"], [4], SQUARE, "long"), "order"),
        (lambda: create_mesh(["a"], [4], SQUARE, ring_dims=1), "ring_dims"),
        (lambda: create_mesh(["a"], [4], SQUARE).hops("b"), "dim"),
        (lambda: create_mesh(["a"], [4], SQUARE).device_ids(1), "client"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def run_command(*arguments):
    command = [sys.executable, "-m", "tegula", "mesh", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_command(tmp_path):
    picture = tmp_path / "rings.svg"
    output = run_command("16x16", "--topology", "16x16", "--names", "a,b", "--svg", picture).stdout
    assert "b 16 1 / 1.00 15 / 1.88" in " ".join(output.split())
    assert len(ElementTree.parse(picture).findall(".//{*}circle")) == 2 * 256
    report = json.loads(run_command("--topology", "2x2", "--json").stdout)
    assert report["short"]["hops"] == {"dim0": {"worst": 1, "mean": 1}}
    failed = run_command("3", "--topology", "2x2")
    assert (failed.returncode, "4 cores" in failed.stderr) == (2, True)
