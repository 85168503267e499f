"""The host's code passes the suite for each instruction set, from each compiler."""

import json
import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest
from devices import require
from suite import HOST_FAMILIES, cases_of, check_passes

from tegula import discovery

ROOT = Path(__file__).parents[3]
CROSS_COMPILER = "aarch64-linux-gnu-gcc"


@pytest.mark.parametrize(
    ("target", "compiler"),
    [
        ("sse2", "gcc"),
        ("avx2", "clang"),
        pytest.param("sse2", "clang", marks=pytest.mark.full),
        pytest.param("avx2", "gcc", marks=pytest.mark.full),
        pytest.param("avx512", "gcc", marks=pytest.mark.full),
        pytest.param("avx512", "clang", marks=pytest.mark.full),
    ],
)
def test_on_this_processor(target, compiler, full, seed, tmp_path):
    if target not in discovery.host().instruction_sets:
        pytest.skip(f"this processor lacks {target}")
    require(shutil.which(compiler), compiler)
    # An entry's name does not tell which compiler made it.
    variables = {"TEGULA_TARGET": target, "TEGULA_CC": compiler, "TEGULA_CACHE_DIR": tmp_path}
    check_passes("cpu:0", full=full, seed=seed, **variables)


@pytest.fixture(scope="module")
def emulated_suite(tmp_path_factory):
    """The command that runs it."""
    if platform.machine() != "x86_64":
        pytest.skip("needs no emulator")
    require(shutil.which(CROSS_COMPILER), CROSS_COMPILER)
    require(shutil.which("qemu-aarch64"), "qemu-aarch64")
    build = tmp_path_factory.mktemp("aarch64")
    options = ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_C_COMPILER={CROSS_COMPILER}"]
    options += ["-DCMAKE_BUILD_TYPE=Release", "-DTEGULA_PYTHON=OFF"]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *options], check=True)
    subprocess.run(["cmake", "--build", build, "--target", "conformance"], check=True)
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", build / "conformance"]


@pytest.mark.full
@pytest.mark.parametrize("compiler", [CROSS_COMPILER, "clang --target=aarch64-linux-gnu"])
def test_neon_in_an_emulator(compiler, emulated_suite, tmp_path):
    require(shutil.which(compiler.split()[0]), compiler)
    script = tmp_path / "compiler"
    script.write_text(f'#!/bin/sh\nexec {compiler} "$@"\n')
    script.chmod(0o700)
    variables = {"TEGULA_TARGET": "neon", "TEGULA_CC": script, "TEGULA_CACHE_DIR": tmp_path}
    process = subprocess.run(
        emulated_suite, env=os.environ | variables, stdout=subprocess.PIPE, check=False
    )
    report = json.loads(process.stdout)
    assert cases_of(report, "failed") == {}
    assert report["success"]
    assert {family for family, count in report["families"].items() if count} == HOST_FAMILIES
