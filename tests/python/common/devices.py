"""The variables that put a new process on a device: `run_in(folder, source, **devices.opencl())`.

Each function skips the test where the machine lacks what the device needs.
"""

import ctypes.util
import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
STAND_IN = Path(__file__).parents[2] / "stand_in"


def require(is_present, what):
    """Skip the test without `what`, or fail it where nothing may be skipped."""
    if is_present:
        return
    if os.environ.get("TEGULA_TEST_REQUIRE") == "1":
        pytest.fail(f"{what} is missing, and TEGULA_TEST_REQUIRE=1", pytrace=False)
    pytest.skip(f"needs {what}")


def only_platform(path, what):
    require(ctypes.util.find_library("OpenCL"), "the OpenCL loader")
    require(path.exists(), what)
    return {"OCL_ICD_VENDORS": str(path), "TEGULA_DEVICES": "opencl:0"}


def opencl():
    """PoCL, as opencl:0."""
    return only_platform(POCL, "PoCL")


def opencl_cards(folder):
    """Two devices of PoCL, with the addresses of the stand-in's cards. Builds in `folder`."""
    variables = opencl()
    real = subprocess.check_output(["cc", "-print-file-name=libOpenCL.so.1"], text=True).strip()
    # Under its own name, the real loader would be taken for this library.
    renamed = Path(real).read_bytes().replace(b"libOpenCL.so.1", b"libreal_OpenCL")
    (folder / "libreal_OpenCL").write_bytes(renamed)
    source = Path(__file__).with_name("opencl_cards.c")
    flags = ["-D_GNU_SOURCE", "-shared", "-fPIC", "-Wl,--no-as-needed", folder / "libreal_OpenCL"]
    subprocess.run(["cc", source, *flags, "-o", folder / "libOpenCL.so.1"], check=True)
    return variables | {"LD_LIBRARY_PATH": str(folder), "POCL_DEVICES": "pthread pthread"}


def oclgrind(log):
    """Oclgrind, as opencl:0. It writes each race, bad access and divergent barrier to the file
    `log`, which stays empty otherwise, and each wrong call to standard error."""
    return {
        **only_platform(OCLGRIND, "Oclgrind"),
        "OCLGRIND_CHECK_API": "1",
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_LOG": str(log),
        "OCLGRIND_MAX_ERRORS": "10",
    }


@functools.cache
def build_stand_in():
    folder = Path(os.environ["TEGULA_CACHE_DIR"]).with_name("stand_in")
    subprocess.run([STAND_IN / "build", folder], check=True)
    return folder


def stand_in(sdk):
    """The SDK "cuda" as cuda:0, or "musa" or "old_musa" as musa:0. tests/stand_in/README.md lists
    more variables."""
    require(shutil.which("c++"), "a C++ compiler")
    driver = "musa" if "musa" in sdk else "cuda"
    return {f"{driver.upper()}_HOME": str(build_stand_in() / sdk), "TEGULA_DEVICES": f"{driver}:0"}
