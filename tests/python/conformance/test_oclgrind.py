"""Oclgrind finds no race, bad access, divergent barrier or wrong call in any family of kernels."""

import re

import devices
import pytest
from suite import check_passes, command

# The suite has one source compiled that must fail.
PLANTED_BUILD = re.compile(
    r"\s*Oclgrind - OpenCL runtime error detected\s+"
    r"Function: clBuildProgram\s+Error: +CL_BUILD_PROGRAM_FAILURE\s*"
)
# The optimizer may turn `array + (299 - i)` into `(array - i) + 299`, and Oclgrind dislikes the
# first step. An access that does leave the array is reported as an invalid one besides.
NEGATIVE_STEP = re.compile(r"\s*Index \(-\d+\) exceeds static array size \(\d+\)\n(\t.*\n)+")


def test_the_suite_is_clean(tmp_path, full, seed):
    log = tmp_path / "log"
    variables = devices.oclgrind(log) | {"OCLGRIND_MAX_ERRORS": 100000}
    check_passes("opencl:0", full=full, seed=seed, **variables)
    findings, builds = PLANTED_BUILD.subn("", NEGATIVE_STEP.sub("", log.read_text()))
    assert (findings.strip()[:4000], builds) == ("", 1)


@pytest.mark.parametrize(
    ("definition", "finding"),
    [
        ("barrier=mem_fence", r"data race at local memory"),
        ("barrier(x)=if(get_local_id(0))barrier(x)", r"Work-group divergence detected"),
        ("get_group_id(x)=((long)get_group_id(x)-200)", r"Invalid (read|write) of size"),
    ],
    ids=["race", "divergence", "bad access"],
)
def test_a_planted_fault_is_found(tmp_path, definition, finding):
    """The kernels are Tegula's own, and are spoiled by a macro."""
    log = tmp_path / "log"
    variables = devices.oclgrind(log) | {
        "OCLGRIND_BUILD_OPTIONS": f"-D{definition}",
        "TEGULA_CACHE_DIR": tmp_path / "cache",
    }
    command("--device", "opencl:0", "--quick", "--filter", "tile/barriers/i32", **variables)
    assert re.search(finding, log.read_text())
