"""One suite passes on every driver."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import devices
import pytest
from suite import cases_of, check_passes, report_of

ROOT = Path(__file__).parents[3]


def test_cpu(full, seed):
    check_passes("cpu:0", full=full, seed=seed)


def test_opencl(full, seed):
    check_passes("opencl:0", full=full, seed=seed, **devices.opencl())


def test_one_lane_does_not_spoil_another_on_opencl():
    """PoCL's sin of a vector is wrong for small elements if another is large."""
    report = report_of("opencl:0", "--filter", "tile/functions/f32", **devices.opencl())
    assert list(cases_of(report, "passed")) == ["tile/functions/f32"], report


@pytest.mark.parametrize("sdk", ["cuda", "musa"])
def test_stand_in(sdk, full, seed):
    report = check_passes(f"{sdk}:0", full=full, seed=seed, **devices.stand_in(sdk))
    if sdk == "cuda" and full:
        assert list(cases_of(report, "skipped")) == ["driver/far_offsets"]


def test_the_commands_of_the_porting_guide(tmp_path, full, seed):
    (commands,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "porting.md").read_text(), re.S)
    shutil.copy(ROOT / "examples" / "driver" / "example.c", tmp_path)
    script = f'tegula() {{ "$PYTHON" -m tegula "$@"; }}\n{commands}'
    folders = [os.path.abspath(each) for each in sys.path]
    process = subprocess.run(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHON": sys.executable, "PYTHONPATH": os.pathsep.join(folders)},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert re.search(r"^example:0 +example +1 GiB +Example device$", process.stdout, re.M)
    assert process.stdout.endswith(" 0 failed, so example:0 passes\n")
    check_passes("example:0", full=full, seed=seed, TEGULA_DRIVER_PATH=tmp_path)
