"""The probes for Pallas, among made-up packages that tell when they are imported."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from trees import H100, RTX_5090, T4

import tegula

JAX = """
import types
from jax.version import _version as __version__
def devices(platform):
    if platform != {platform!r}:
        raise RuntimeError(f"Unknown backend {{platform}}")
    return [types.SimpleNamespace(device_kind="a card", compute_capability={capability!r})]
"""


class Site:
    """A folder of packages, and the only one that a process gets."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "tegula").symlink_to(Path(tegula.__file__).parent)

    def add(self, path, source=""):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(source)

    def add_jax(self, version="0.10.2", platform="cpu", capability=""):
        self.add("jax/__init__.py", JAX.format(platform=platform, capability=capability))
        self.add("jax/version.py", f'_version = "{version}"\n_release_version: str | None = None')
        self.add("jax/experimental/pallas/__init__.py")
        self.add("jaxlib/__init__.py")

    def ask(self, expression):
        """Returns its value, and the frameworks that were imported for it."""
        source = "import sys; from tegula.discovery import *\n"
        source += f"print(({expression}, sorted({{'jax', 'torch'}} & set(sys.modules))))"
        command = [sys.executable, "-S", "-E", "-c", source]
        process = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return ast.literal_eval(process.stdout)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site")


def test_without_jax(site):
    site.add("jax/notes.txt")
    probes = "has_jax_package(), has_pallas(), has_cuda_pallas(), has_torch_tpu()"
    assert site.ask(f"[{probes}]") == ([False] * 4, [])
    assert site.ask("get_jax_version(), get_jax_version((1, 2, 3))")[:2] == ((0, 0, 0), (1, 2, 3))
    assert site.ask("why_not('has_tpu_pallas')") == ("jax is not installed", [])


def test_a_processor_alone_needs_no_import(site):
    site.add_jax()
    site.add("torch/__init__.py")
    yes = "has_pallas(), has_cpu_pallas(), has_pallas_package(), not why_not('has_pallas')"
    no = "has_cuda_pallas(), has_jax_cuda_backend(), has_jax_tpu_backend(), has_torch_tpu()"
    assert site.ask(f"[all([{yes}]), any([{no}])]") == ([True, False], [])
    assert site.ask("why_not('has_cuda_pallas')")[0] == "this machine has no NVIDIA GPU"


@pytest.mark.parametrize(
    ("version", "numbers"),
    [("0.4.31.dev20240720", (0, 4, 31)), ("0.5.0rc1", (0, 5, 0)), ("1.2+abc", (1, 2, 0))],
)
def test_versions(site, version, numbers):
    site.add_jax(version)
    assert site.ask("get_jax_version()") == (numbers, [])
    assert site.ask("__import__('jax') and get_jax_version()") == (numbers, ["jax"])


@pytest.mark.parametrize(
    ("model", "platform", "capability", "reason", "imported"),
    [
        (T4, "cuda", "7.5", "Tesla T4 has compute capability 7.5", []),
        (RTX_5090, "cuda", "8.9", "a card has compute capability 8.9", ["jax"]),
        (H100, "rocm", "gfx942", "Unknown backend cuda", ["jax"]),
        (RTX_5090, "cuda", "12.0", None, ["jax", "torch"]),
    ],
)
def test_cuda(tree, site, model, platform, capability, reason, imported):
    tree.nvidia(model)
    site.add_jax(platform=platform, capability=capability)
    site.add("torch/__init__.py", "class cuda:\n    is_available = lambda: True")
    (answer, found), modules = site.ask("(has_cuda_pallas(), why_not('has_cuda_pallas'))")
    assert (answer, modules) == (reason is None, imported)
    assert found is None if answer else reason in found


def test_hidden_hardware_and_other_platforms_need_no_import(tree, site, monkeypatch):
    tree.nvidia(H100).tpu(4)
    site.add_jax()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    reasons = ['hidden by CUDA_VISIBLE_DEVICES="-1"', "JAX_PLATFORMS=cpu leaves out tpu"]
    assert site.ask("[why_not('has_jax_cuda_backend'), why_not('has_tpu_pallas')]") == (reasons, [])


def test_tpu(tree, site):
    tree.tpu(4)
    site.add_jax(platform="tpu")
    site.add("torch/__init__.py", "tpu = object()")
    assert site.ask("why_not('has_tpu_pallas')") == ("torch_tpu is not installed", ["jax"])
    site.add("torch_tpu/__init__.py")
    assert site.ask("has_tpu_pallas()") == (True, ["jax", "torch"])


def test_a_broken_framework_is_a_reason(tree, site):
    tree.nvidia(H100)
    site.add_jax()
    site.add("jax/__init__.py", "raise OSError('libcudnn is missing')")
    assert "libcudnn is missing" in site.ask("why_not('has_jax_cuda_backend')")[0]


def test_answers_are_cached(site):
    site.add_jax()
    blocked = "sys.modules.__setitem__('jaxlib', None)"
    steps = f"has_jax_package(), {blocked}, has_jax_package(), has_jax_package.cache_clear()"
    assert site.ask(f"[{steps}, has_jax_package()]")[0] == [True, None, True, None, False]
