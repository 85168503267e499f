"""Each family's accelerators are found, and so are none that other detectors have made up.

A test that names a report of Ray or PyTorch rebuilds the machine that it describes.
"""

import json
import os
import subprocess
import sys

import pytest
import trees
from trees import A100, H100, RTX_5090, T4, address, uuid

from tegula import _native, discovery
from tegula.discovery import accelerators, manager, why_not


def column(name, family=None):
    return [getattr(each, name) for each in accelerators(family)]


def counts():
    found = {x: manager(x).get_current_node_num_accelerators() for x in discovery.FAMILIES}
    return {family: count for family, count in found.items() if count}


def smi_list(*models):
    return "".join(f"GPU {i}: {name} (UUID: {uuid(i)})\n" for i, (_, name) in enumerate(models))


def test_a_machine_without_accelerators():
    assert accelerators() == []
    assert why_not("neuron") == "this machine has no AWS Neuron device"


def test_all_families_at_once_with_no_tool(tree):
    """Ray takes one family a node."""
    tree.everything()
    for name in ("nvidia-smi", "mthreads-gmi", "neuron-ls", "hl-smi"):
        tree.script(f"usr/bin/{name}", "exit 1")
    expected = dict.fromkeys(discovery.FAMILIES, 8) | {"intel": 4, "neuron": 32}
    assert counts() == expected
    assert [manager(x).get_current_node_accelerator_type() for x in discovery.FAMILIES] == [
        "H100",
        "AMD-Instinct-MI300X-OAM",
        "Intel-GPU-Max-1100",
        "S3000",
        "aws-neuron-core",
        "TPU-V5LITEPOD",
        "Intel-GAUDI2",
        "Ascend910B",
    ]
    assert set(column("reason")) == set(column("notes")) == {None}
    assert not tree.has_run_a_tool


def test_the_host(tree):
    tree.write("proc/self/cgroup", "0::/")
    tree.write("proc/self/mountinfo", "30 23 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw")
    tree.write("sys/fs/cgroup/cpu.max", "50000 100000")
    cpu = f"sys/devices/system/cpu/cpu{min(os.sched_getaffinity(0))}"
    for i, (level, size) in enumerate([(1, "32K"), (2, "512K"), (3, "32768K")]):
        tree.write(f"{cpu}/cache/index{i}/level", level)
        tree.write(f"{cpu}/cache/index{i}/size", size)
    host = discovery.host()
    assert (host.name, host.cpus, host.cpu_quota, host.memory_bytes) == ("Some CPU", 1, 1, 16 << 30)
    assert host.cache_bytes == (32 << 10, 512 << 10, 32 << 20)
    assert {"sse2", "neon"} & set(host.instruction_sets)


def test_a_sysroot_must_be_a_folder():
    os.environ["TEGULA_SYSROOT"] += "/missing"
    with pytest.raises(ValueError, match="TEGULA_SYSROOT"):
        accelerators()


# NVIDIA.


def test_nvidia(tree):
    tree.nvidia(*[H100] * 8, has_switch=True)
    card = accelerators()[5]
    assert (card.name, card.uuid, card.ids) == (H100[1], uuid(5), ("5",))
    assert (card.bus_address, card.numa_node) == (address(0x40), 1)
    assert (card.compute_capability, card.links) == ((9, 0), (0, 1, 2, 3, 4, 6, 7))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("Tesla V100-SXM2-16GB", "V100"),
        ("NVIDIA A10G", "A10G"),
        ("NVIDIA RTX PRO 6000 Blackwell", "RTX-PRO-6000"),
        (RTX_5090[1], "GeForce-RTX-5090"),
    ],
)
def test_nvidia_types_are_rays(tree, name, kind):
    tree.nvidia((0x1DB1, name))
    assert column("type") == [kind]


def test_nvlink_bridges(tree):
    rows = ["\tGPU0\tGPU1\tGPU2\tCPU Affinity", "GPU0\t X \tSYS\tNV12\t0-7"]
    rows += ["GPU1\tSYS\t X \tPIX\t0-7", "GPU2\tNV12\tPIX\t X \t0-7", "", "Legend:"]
    tree.nvidia(A100, A100, A100).tool("usr/bin/nvidia-smi", {"topo -m": "\n".join(rows)})
    assert column("links") == [(2,), (), (0,)]


def test_a_container_sees_the_bus_but_has_only_some_nodes(tree):
    tree.nvidia(T4, T4, T4, minors=[2, 0, 1])
    (tree.root / "dev/nvidia2").unlink()
    assert column("ids") == [(), ("0",), ("1",)]
    assert "/dev/nvidia2 is missing" in accelerators()[0].reason


def test_ray_28064_a_user_who_cannot_read_proc(tree):
    tree.nvidia(A100, A100, is_readable=False, has_switch=True)
    assert counts() == {"nvidia": 2}
    assert column("notes") == ["nvidia-smi is not installed"] * 2
    tree.tool("usr/bin/nvidia-smi", {"-L": smi_list(A100, A100)})
    assert (column("uuid"), column("type")) == ([uuid(0), uuid(1)], ["A100"] * 2)


def test_a_node_that_is_closed_to_the_user(tree):
    tree.ascend(1).write("dev/davinci0").chmod(0)
    # In a namespace of its own, even root is held to a file's mode.
    prefix = ["unshare", "--user"] if os.getuid() == 0 else []
    command = [*prefix, sys.executable, "-m", "tegula", "devices", "--json"]
    _, chip = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert not chip["usable"]
    assert chip["reason"] == "/dev/davinci0 is closed to this user: join the group that owns it"


def add_slices(tree):
    tree.nvidia(A100, A100).write("proc/driver/nvidia/capabilities/gpu0/mig/gi1/ci0/access")
    first, second = smi_list(A100, A100).splitlines(keepends=True)
    slices = [f"  MIG 3g.20gb     Device  {i}: (UUID: {uuid(5 + i, 'MIG')})\n" for i in range(2)]
    tree.tool("usr/bin/nvidia-smi", {"-L": "".join([first, *slices, second])})


def test_ray_12413_slices_are_listed_by_uuid(tree):
    add_slices(tree)
    assert column("ids") == [(uuid(5, "MIG"),), (uuid(6, "MIG"),), (uuid(1),)]
    assert column("bus_address") == [address(0x3B), address(0x3B), address(0x3C)]
    assert column("name")[0] == f"{A100[1]} MIG 3g.20gb"


@pytest.mark.parametrize(
    ("value", "visible"),
    [("MIG-a6", [1]), ("1", [2]), ("0", [0]), (f"MIG-{uuid(0)}/1/0", [0]), ("MIG-a", [])],
)
def test_slices_are_chosen(tree, value, visible):
    add_slices(tree)
    os.environ["CUDA_VISIBLE_DEVICES"] = value
    assert [each.position for each in accelerators() if each.visible] == visible


def test_wsl(tree):
    tree.write("dev/dxg")
    tree.tool("usr/lib/wsl/lib/nvidia-smi", {"-L": smi_list(RTX_5090)})
    assert (column("name"), column("ids")) == ([RTX_5090[1]], [("0",)])


def test_different_cards_go_by_uuid_unless_cuda_follows_the_bus(tree):
    tree.nvidia(T4, H100, has_switch=True)
    assert column("ids") == [(uuid(0),), (uuid(1),)]
    assert "CUDA_DEVICE_ORDER" in column("notes")[0]
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    assert column("ids") == [("0",), ("1",)]


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("echo 'Failed to initialize NVML' >&2; exit 9", "failed: Failed to initialize NVML"),
        ("echo 'No devices were found'; exit 6", "failed: No devices were found"),
        ("kill -SEGV $$", "failed"),
        ("printf 'GPU \\377 (UUID: '", "lists no GPU"),
        ("exec yes", "failed"),
    ],
)
def test_ray_59265_a_failed_probe_says_why(tree, body, note):
    tree.nvidia(T4, is_readable=False).script("usr/bin/nvidia-smi", body)
    assert counts() == {"nvidia": 1}
    assert note in column("notes")[0]


def test_ray_43328_a_card_without_a_driver_is_present_and_not_usable(tree):
    tree.function(0x3B, 0x10DE, T4[0], 0x030200)
    assert (column("family"), column("usable"), counts()) == (["nvidia"], [False], {})
    assert "load the nvidia driver" in why_not("nvidia")


# AMD, Intel and Moore Threads.


def test_pytorch_131901_amd_goes_by_the_order_of_its_runtime(tree):
    tree.amd([0x29, 0x23, 0x25])
    tree.function(0x21, 0x1002, 0x515E, 0x030000)
    assert column("bus_address") == [address(x) for x in (0x29, 0x23, 0x25, 0x21)]
    assert column("ids") == [("0",), ("1",), ("2",), ()]
    chip = accelerators()[1]
    assert (chip.uuid, chip.links, chip.memory_bytes) == ("GPU-ab01000000000000", (0, 2), 192 << 30)


def test_the_partitions_of_an_amd_gpu(tree):
    properties = f"simd_count 152\nlocation_id {0x29 << 8 | 1}\ndomain 0\ndrm_render_minor 161"
    tree.amd([0x29]).write("sys/class/kfd/kfd/topology/nodes/2/properties", properties)
    tree.write("dev/dri/renderD161")
    assert (column("ids"), set(column("name"))) == ([("0",), ("1",)], {"AMD Instinct MI300X"})
    assert column("bus_address") == [trees.address(0x29, i) for i in range(2)]


def test_gaudis_that_claim_one_module_get_the_numbers_of_their_nodes(tree):
    tree.gaudi([3, 3])
    assert column("ids") == [("0",), ("1",)]


def test_cards_that_take_no_bridge_need_no_tool(tree):
    tree.nvidia(trees.T4, trees.T4).tool("usr/bin/nvidia-smi", {})
    assert counts() == {"nvidia": 2}
    assert not tree.has_run_a_tool


def test_a_lease_covers_a_chip_however_another_process_splits_it(tree, tmp_path):
    tree.intel(2, 0x0BD5)
    path = tmp_path / "ledger"
    lease = f"print(_native.lease('intel', 1, os.open('{path}', os.O_RDWR)))"
    with path.open("w+") as ledger:
        assert _native.lease("intel", 2, ledger.fileno()) == ["0", "1"]
        os.environ["ZE_FLAT_DEVICE_HIERARCHY"] = "COMPOSITE"
        command = [sys.executable, "-c", f"import os; from tegula import _native; {lease}"]
        assert subprocess.check_output(command, text=True) == "['1']\n"


def test_ray_66167_intel_needs_no_python_package(tree):
    tree.intel(2, 0x0BD5)
    assert (counts(), column("ids")) == ({"intel": 4}, [("0", "1"), ("2", "3")])
    os.environ["ZE_FLAT_DEVICE_HIERARCHY"] = "COMPOSITE"
    assert counts() == {"intel": 2}


def test_moore_threads_cards_that_share_an_id(tree):
    cards = [
        {"Index": str(i), "Product Name": name, "PCI": {"Bus ID": f"00000000:{bus:02X}:00.0"}}
        | {"FB Memory Usage": {"Total": "49152MiB"}}
        for i, (name, bus) in enumerate([("MTT S4000", 0x5F), ("MTT X300", 0x5E)])
    ]
    tree.musa(2, 0x0323).tool("usr/bin/mthreads-gmi", {"-q --json": {"GPU": cards}})
    assert (column("type"), column("memory_bytes")) == (["X300", "S4000"], [48 << 30] * 2)


# Neuron.


@pytest.mark.parametrize(
    ("chips", "device", "joining", "cores"),
    [(4, 0x7064, "", 16), (12, 0x7264, "", 24), (16, 0x7364, "", 64), (16, 0x7364, "1", 128)],
)
def test_ray_40405_neuron_needs_no_tool(tree, chips, device, joining, cores):
    tree.neuron(chips, device)
    os.environ["NEURON_LOGICAL_NC_CONFIG"] = joining
    assert counts() == {"neuron": cores}
    assert column("ids")[-1][-1] == str(cores - 1)
    assert (column("links")[0], column("numa_node")[-1]) == ((1, chips - 1), 1)


def add_unknown_neuron(tree):
    tree.function(0x70, 0x1D0F, 0x7FFF, 0x088000)
    for i in range(2):
        tree.write(f"dev/neuron{i}")


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_new_neuron_chip_is_left_to_the_tool(tree, is_wrapped):
    add_unknown_neuron(tree)
    chips = [
        {
            "neuron_device": 1,
            "bdf": "cc:00.0",
            "nc_count": 4,
            "connected_to": [0],
            "numa_node": "1",
        },
        {"neuron_device": 0, "bdf": "0000:dd:00.0", "nc_count": 4, "connected_to": None},
    ]
    output = {"devices": chips} if is_wrapped else chips
    tree.tool("opt/aws/neuron/bin/neuron-ls", {"--json-output": output})
    assert (counts(), column("links")) == ({"neuron": 8}, [(1,), (0,)])
    assert (column("bus_address"), column("numa_node")) == (
        [address(0xDD), address(0xCC)],
        [None, 1],
    )


@pytest.mark.parametrize(
    ("output", "note"),
    [
        (None, "neuron-ls is not installed"),
        ('[{"nc_count": 2', "not JSON"),
        ("[" * 10_000, "not JSON"),
        ('"fine"', "no list of devices"),
        ('[{"nc_count": -2}, 7]', "no nc_count"),
    ],
    ids=lambda x: str(x)[:20],
)
def test_bad_output_of_neuron_ls_is_a_reason(tree, output, note):
    add_unknown_neuron(tree)
    tree.write("opt/aws/neuron/bin/neuron-top")
    if output:
        tree.tool("opt/aws/neuron/bin/neuron-ls", {"--json-output": output})
    assert counts() == {}
    assert note in why_not("neuron")


# TPU, Gaudi and Ascend.


@pytest.mark.parametrize("through_vfio", [False, True])
def test_tpu(tree, through_vfio):
    tree.tpu(4, 0x005E, through_vfio=through_vfio)
    assert (counts(), set(column("type"))) == ({"tpu": 4}, {"TPU-V4"})
    assert column("links") == [(1, 2), (0, 3), (0, 3), (1, 2)]


def test_ray_45302_other_accel_nodes_are_no_tpus(tree):
    tree.gaudi(range(2))
    tree.function(0xD0, 0x1022, 0x1502, 0x118000)
    tree.write("dev/accel/accel2")
    tree.write("dev/accel0")
    assert counts() == {"gaudi": 2}


def test_ray_63322_a_folder_is_no_tpu_and_hides_no_gpu(tree):
    tree.nvidia(RTX_5090)
    (tree.root / "dev/accel").mkdir()
    assert counts() == {"nvidia": 1}


def test_ray_65034_a_network_card_under_vfio_is_no_tpu(tree):
    folder = tree.function(0x30, 0x15B3, 0xA2DC, 0x020000)
    tree.link(f"{folder}/iommu_group", "../../../../kernel/iommu_groups/7")
    tree.write("dev/vfio/7")
    assert accelerators() == []


@pytest.mark.parametrize("has_files", [False, True])
def test_gaudi_goes_by_modules(tree, has_files):
    table = "index, module_id\n0, 6\n1, 2\n2, 7\n"
    tree.gaudi([6, 2, 7], has_files=has_files)
    tree.tool("usr/bin/hl-smi", {"-Q index,module_id -f csv": table})
    assert column("ids") == [("2",), ("6",), ("7",)]
    assert column("bus_address") == [address(x) for x in (0xA1, 0xA0, 0xA2)]
    assert tree.has_run_a_tool != has_files


def test_a_sandbox_with_nodes_and_no_bus(tree):
    for node in ("davinci3", "davinci_manager", "nvidia1", "nvidiactl", "nvidia-uvm"):
        tree.write(f"dev/{node}")
    assert counts() == {"nvidia": 1, "ascend": 1}
