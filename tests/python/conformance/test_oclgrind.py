"""Oclgrind finds no race, bad access, divergent barrier or wrong call in any family of kernels."""

import re

import devices
import pytest
from suite import check_passes, command

# The optimizer may turn `array + (299 - i)` into `(array - i) + 299`, and Oclgrind dislikes the
# first step. An access that does leave the array is reported as an invalid one besides.
NEGATIVE_STEP = re.compile(r"\s*Index \(-\d+\) exceeds static array size \(\d+\)\n(\t.*\n)+")


def test_the_suite_is_clean(tmp_path, full, seed):
    log = tmp_path / "log"
    variables = devices.oclgrind(log) | {"OCLGRIND_MAX_ERRORS": 100000}
    report = check_passes("opencl:0", full=full, seed=seed, **variables)
    assert NEGATIVE_STEP.sub("", log.read_text()).strip()[:4000] == ""
    # The suite has one source compiled that must fail.
    wrong_calls = re.findall(r"Function: +(\w+)\s+Error: +(\w+)", report["stderr"])
    assert wrong_calls == [("clBuildProgram", "CL_BUILD_PROGRAM_FAILURE")]


@pytest.mark.parametrize(
    ("definition", "case", "finding"),
    [
        ("barrier=mem_fence", "barriers/i32", r"data race at local memory"),
        (
            "barrier(x)=if(get_local_id(0))barrier(x)",
            "barriers/i32",
            r"Work-group divergence detected",
        ),
        ("get_group_id(x)=((long)get_group_id(x)-200)", "tile/launch", "Invalid read of size"),
    ],
    ids=["race", "divergence", "bad access"],
)
def test_a_planted_fault_is_found(tmp_path, definition, case, finding):
    """The kernels are Tegula's own, and are spoiled by a macro."""
    log = tmp_path / "log"
    variables = devices.oclgrind(log) | {
        "OCLGRIND_BUILD_OPTIONS": f"-D{definition}",
        "TEGULA_CACHE_DIR": tmp_path / "cache",
    }
    command("--device", "opencl:0", "--quick", "--filter", case, **variables)
    assert re.search(finding, log.read_text())
