"""Machines for TEGULA_SYSROOT. They are constructed from the vendors' documents, not recorded."""

import json
import shlex
from pathlib import Path

VARIABLES = (
    "ASCEND_RT_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HABANA_VISIBLE_MODULES",
    "HIP_VISIBLE_DEVICES",
    "MUSA_VISIBLE_DEVICES",
    "NEURON_LOGICAL_NC_CONFIG",
    "NEURON_RT_VISIBLE_CORES",
    "ONEAPI_DEVICE_SELECTOR",
    "ROCR_VISIBLE_DEVICES",
    "TPU_ACCELERATOR_TYPE",
    "TPU_CHIPS_PER_HOST_BOUNDS",
    "TPU_HOST_BOUNDS",
    "TPU_TOPOLOGY",
    "TPU_VISIBLE_CHIPS",
    "ZE_AFFINITY_MASK",
    "ZE_FLAT_DEVICE_HIERARCHY",
)

H100, A100, T4, RTX_5090 = (
    (0x2330, "NVIDIA H100 80GB HBM3"),
    (0x20B0, "NVIDIA A100-SXM4-40GB"),
    (0x1EB8, "Tesla T4"),
    (0x2B85, "NVIDIA GeForce RTX 5090"),
)


def address(bus, function=0):
    return f"0000:{bus:02x}:00.{function}"


def uuid(number, kind="GPU"):
    return f"{kind}-{0xA0 + number:02x}5e1f00-7c3d-4b2a-9e61-0d8f3a6b4c27"


class Tree:
    """A machine with a host bridge and nothing else, until devices are added."""

    def __init__(self, root):
        self.root = Path(root)
        self.function(0, 0x8086, 0x1237, 0x060000)
        self.write("proc/cpuinfo", "processor\t: 0\nmodel name\t: Some CPU")
        self.write("proc/meminfo", "MemTotal:       16777216 kB")

    def write(self, path, text=""):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
        return file

    def link(self, path, target):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).symlink_to(target)

    def function(self, bus, vendor, device, kind, *, number=0, numa=0, switch=None):
        """Returns its folder. Functions with the same `switch` are behind one."""
        bridges = f"pci0000:{numa:02x}/0000:{numa:02x}:{bus if switch is None else switch:02x}.0"
        folder = f"sys/devices/{bridges}/{address(bus, number)}"
        ids = {"vendor": f"{vendor:#06x}", "device": f"{device:#06x}", "class": f"{kind:#08x}"}
        for name, text in (ids | {"numa_node": numa}).items():
            self.write(f"{folder}/{name}", text)
        self.link(f"sys/bus/pci/devices/{address(bus, number)}", f"../../../../{folder}")
        return folder

    def script(self, path, body):
        """The tool also leaves a mark that it has run."""
        mark = shlex.quote(str(self.root / "ran"))
        self.write(path, f'#!/bin/sh\necho "$0 $*" >> {mark}\n{body}').chmod(0o755)

    def tool(self, path, outputs):
        """It answers each line of arguments with a text, or with the JSON of anything else."""
        texts = {key: x if isinstance(x, str) else json.dumps(x) for key, x in outputs.items()}
        cases = [f"{shlex.quote(key)}) printf %s {shlex.quote(x)};;" for key, x in texts.items()]
        self.script(path, "\n".join(['case "$*" in', *cases, "*) exit 2;;", "esac"]))

    @property
    def has_run_a_tool(self):
        return (self.root / "ran").exists()

    def nvidia(self, *models, first_bus=0x3B, minors=None, is_readable=True, has_switch=False):
        """Pairs share a PCI switch, and the second half is on another NUMA node."""
        self.write("dev/nvidiactl")
        for i, (device, name) in enumerate(models):
            bus, minor = first_bus + i, minors[i] if minors else i
            numa = i >= 4
            self.function(bus, 0x10DE, device, 0x030200, numa=int(numa), switch=1 + i // 2)
            self.function(bus, 0x10DE, 0x1AEF, 0x040300, number=1)
            self.write(f"dev/nvidia{minor}")
            if is_readable:
                text = f"Model: \t\t {name}\nIRQ:   \t\t 24\nGPU UUID: \t {uuid(i)}\n"
                text += f"Bus Location: \t {address(bus)}\nDevice Minor: \t {minor}"
                self.write(f"proc/driver/nvidia/gpus/{address(bus)}/information", text)
                (self.root / f"proc/driver/nvidia/capabilities/gpu{minor}/mig").mkdir(parents=True)
        if has_switch:
            self.function(0xF0, 0x10DE, 0x22A3, 0x068000)
        return self

    def amd(self, buses, device=0x74A1):
        """In the order of KFD, whose first node is the processor. All are joined by xGMI."""
        self.write("dev/kfd")
        nodes = "sys/class/kfd/kfd/topology/nodes"
        self.write(f"{nodes}/0/properties", "cpu_cores_count 64\nsimd_count 0")
        for i, bus in enumerate(buses):
            self.function(bus, 0x1002, device, 0x120000)
            self.write(f"dev/dri/renderD{160 + i}")
            facts = {"cpu_cores_count": 0, "simd_count": 1216, "location_id": bus << 8, "domain": 0}
            facts |= {"drm_render_minor": 160 + i, "unique_id": 0xAB00 + i << 48}
            self.write(
                f"{nodes}/{1 + i}/properties", "\n".join(f"{x} {y}" for x, y in facts.items())
            )
            self.write(f"{nodes}/{1 + i}/mem_banks/0/properties", f"size_in_bytes {192 << 30}")
            for to in set(range(len(buses) + 1)) - {1 + i}:
                link = f"type {11 if to else 2}\nnode_from {1 + i}\nnode_to {to}"
                self.write(f"{nodes}/{1 + i}/io_links/{to}/properties", link)
        return self

    def intel(self, count, device=0x0BDA):
        for i in range(count):
            folder = self.function(0x50 + i, 0x8086, device, 0x038000)
            self.write(f"{folder}/drm/renderD{128 + i}/dev", f"226:{128 + i}")
            self.write(f"dev/dri/renderD{128 + i}")
        return self

    def musa(self, count, device=0x0222):
        for i in range(count):
            self.function(0x5E + i, 0x1ED5, device, 0x030000)
            self.function(0x5E + i, 0x1ED5, 0x02FF, 0x040100, number=1)
            self.write(f"dev/mtgpu.{i}")
        return self

    def neuron(self, count, device=0x7264):
        """A ring, beside Amazon's disk and network card."""
        self.function(0x04, 0x1D0F, 0x8061, 0x010802)
        self.function(0x05, 0x1D0F, 0xEC20, 0x020000)
        for i in range(count):
            self.function(0x70 + i, 0x1D0F, device, 0x088000, numa=2 * i // max(count, 2))
            self.write(f"dev/neuron{i}")
            ring = sorted({(i - 1) % count, (i + 1) % count} - {i})
            path = f"sys/devices/virtual/neuron_device/neuron{i}/connected_devices"
            self.write(path, ", ".join(map(str, ring)))
        return self

    def tpu(self, count, device=0x0063, *, through_vfio=True):
        """Beside Google's network card."""
        self.function(0x06, 0x1AE0, 0x0042, 0x020000)
        for i in range(count):
            folder = self.function(0x90 + i, 0x1AE0, device, 0xFF0000)
            if through_vfio:
                self.link(f"{folder}/iommu_group", f"../../../../kernel/iommu_groups/{10 + i}")
            self.write(f"dev/vfio/{10 + i}" if through_vfio else f"dev/accel{i}")
        return self

    def gaudi(self, modules, *, has_files=True):
        for i, module in enumerate(modules):
            folder = self.function(0xA0 + i, 0x1DA3, 0x1020, 0x120000)
            self.link(f"sys/class/accel/accel{i}/device", f"../../../../{folder}")
            self.write(f"dev/accel/accel{i}")
            if has_files:
                self.write(f"{folder}/module_id", module)
        return self

    def ascend(self, count):
        """Beside Huawei's display controller for the console."""
        self.function(0x07, 0x19E5, 0x1711, 0x030000)
        self.write("dev/davinci_manager")
        for i in range(count):
            self.function(0xC0 + i, 0x19E5, 0xD802, 0x120000)
            self.write(f"dev/davinci{i}")
        return self

    def everything(self):
        self.nvidia(*[H100] * 8, has_switch=True).amd(range(0x20, 0x28)).intel(4).musa(8)
        return self.neuron(16, 0x7164).tpu(8).gaudi(range(8)).ascend(8)
