"""The package itself, with no framework."""

import importlib.resources
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tegula
from tegula import _native

pytestmark = pytest.mark.compat


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_import_is_inert(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))
    program = """
import os, sys, tegula
assert set(tegula.stats().values()) == {0}
assert not {"tensorflow", "keras", "jax", "torch"} & set(sys.modules)
print(len(os.listdir("/proc/self/task")))
"""
    assert output_of(sys.executable, "-c", program) == "1\n"
    assert not (tmp_path / "cache").exists()


def test_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+", tegula.__version__)
    printed = output_of(sys.executable, "-m", "tegula", "--version")
    assert printed == f"tegula {tegula.__version__}\n"


def test_is_typed():
    assert importlib.resources.files(tegula).joinpath("py.typed").is_file()


def test_devices(tmp_path, monkeypatch):
    # Listing starts every driver, so it has a process of its own, in which OpenCL finds nothing.
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    command = (sys.executable, "-m", "tegula", "devices", "--drivers")
    host = tegula.Device(**json.loads(output_of(*command, "--json"))[0])
    assert (host.id, host.driver) == ("cpu:0", "cpu")
    assert host.name
    assert host.memory_bytes > 2**20
    assert re.search(rf"^cpu:0 +cpu .* GiB +{re.escape(host.name)}$", output_of(*command), re.M)


def test_stats_are_a_snapshot_and_documented():
    stats = tegula.stats()
    assert {"launches", "compiles", "cache_hits", "fallbacks"} <= set(stats)
    manual = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    assert [name for name in stats if f"| `{name}` |" not in manual] == []
    stats["launches"] = -1
    assert tegula.stats()["launches"] >= 0


@pytest.mark.parametrize(
    ("name", "exports"),
    [
        ("libtegula.so", r"tg_\w+|TEGULA_\w+"),
        ("libtegula_tensorflow.so", r"tg_\w+|TF_Init\w+"),
        ("libtegula_tensorflow_device.so", "SE_InitPlugin|TF_InitGraph"),
        ("_native.abi3.so", "PyInit__native"),
    ],
)
def test_libraries_keep_to_themselves(name, exports):
    library = Path(_native.__file__).with_name(name)
    symbols = output_of("nm", "--dynamic", "--extern-only", "--defined-only", library)
    names = [line.split()[-1].partition("@")[0] for line in symbols.splitlines()]
    assert names
    assert [name for name in names if not re.fullmatch(exports, name)] == []

    needed = re.findall(r"\(NEEDED\).*\[(.*?)\.so", output_of("readelf", "--dynamic", library))
    allowed = r"lib(c|m|dl|pthread|tegula|tegula_tensorflow)|ld-linux.*"
    assert [name for name in needed if not re.fullmatch(allowed, name)] == []
