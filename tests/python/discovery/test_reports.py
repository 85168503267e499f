"""`tegula devices` and `tegula doctor`, and the drivers under the vendors' variables."""

import json
import os
import re
import subprocess
import sys

import devices
import pytest
from trees import T4, address


def tegula(*arguments, status=0, **variables):
    command = [sys.executable, "-m", "tegula", *arguments]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def examine(**options):
    return {each["subject"]: each for each in json.loads(tegula("doctor", "--json", **options))}


def test_the_table(tree):
    tree.nvidia(T4, T4, has_switch=True).neuron(4)
    (tree.root / "dev/neuron3").unlink()
    text = tegula("devices", CUDA_VISIBLE_DEVICES="1", NEURON_RT_VISIBLE_CORES="1-3")
    lines = [re.sub("  +", "|", line) for line in text.splitlines()]
    assert lines[0].startswith("cpu:0|Some CPU: ")
    assert f"nvidia:0|Tesla T4|-|{address(0x3B)}|0|1|hidden|0" in lines
    assert f"neuron:0|AWS Inferentia2|-|{address(0x70)}|0|1,3|only 1|0-1" in lines
    assert 'nvidia:0: hidden by CUDA_VISIBLE_DEVICES="1"' in lines
    assert "neuron:3: /dev/neuron3 is missing" in text


def test_json_and_resources(tree):
    tree.neuron(2).ascend(2)
    entries = json.loads(tegula("devices", "--json"))
    assert [x["id"] for x in entries] == ["cpu:0", "neuron:0", "neuron:1", "ascend:0", "ascend:1"]
    assert entries[2]["ids"] == ["2", "3"]
    resources = tegula("devices", "--resources", NEURON_RT_VISIBLE_CORES="1-3")
    assert json.loads(resources) == {"tegula_neuron": 3, "tegula_ascend": 2}


def test_a_wrong_sysroot_is_a_message():
    assert "is not a folder" in tegula("devices", status=2, TEGULA_SYSROOT=__file__)


@pytest.fixture
def without_frameworks(tmp_path):
    """They take seconds to import, so these variables hide their metadata."""
    (tmp_path / "sitecustomize.py").write_text(
        "import importlib.metadata\nimportlib.metadata.distributions = lambda **_: []"
    )
    return {"PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"}


def test_a_healthy_machine(tree):
    tree.nvidia(T4)
    found = examine(**devices.opencl() | devices.stand_in("cuda"))
    for subject in ("compiler", "cache", "opencl:0", "cuda:0", "nvidia:0"):
        assert found[subject]["state"] == "ok"
    assert found["musa"]["state"] == "absent"
    for name in ("TensorFlow", "JAX", "PyTorch"):
        assert re.match(r"ok \d+\.\d+|absent", f"{found[name]['state']} {found[name]['detail']}")


def test_each_failure_has_its_cure(tree, tmp_path, without_frameworks):
    tree.nvidia(T4).amd([0x20])
    (tree.root / "dev/kfd").unlink()
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    variables = {"TEGULA_CC": "no-such-cc", "TEGULA_CACHE_DIR": tmp_path / "open"}
    variables |= {"OCL_ICD_VENDORS": tmp_path / "open", "STAND_IN_FAULT": "failed_build"}
    found = examine(status=1, **variables | devices.stand_in("cuda") | without_frameworks)
    causes = {"compiler": "no-such-cc", "cache": "open", "cuda:0": "cuda:0", "amd:0": "/dev/kfd"}
    for subject, cause in (causes | {"nvidia:0": "no driver"}).items():
        assert found[subject]["state"] == "failed"
        assert cause in found[subject]["detail"]
        assert found[subject]["cure"]


def test_a_bad_variable_comes_first():
    text = tegula("doctor", status=1, TEGULA_NUM_THREADS="many")
    assert re.fullmatch(r"failed +variables +TEGULA_NUM_THREADS=.*\n +Cure: .*\n", text)


@pytest.mark.parametrize(
    ("value", "buses"), [(None, [0x3B, 0x3C]), ("1,0", [0x3C, 0x3B]), ("1", [0x3C]), ("-1", [])]
)
@pytest.mark.parametrize("driver", ["cuda", "opencl"])
def test_drivers_obey_the_variables(tree, tmp_path, driver, value, buses):
    """For OpenCL, a library in the loader's place passes PoCL's two devices off as these cards."""
    tree.nvidia(T4, T4, has_switch=True)
    if driver == "cuda":
        variables = devices.stand_in("cuda") | {"STAND_IN_DEVICES": "2"}
    else:
        variables = devices.opencl_cards(tmp_path)
    variables |= {} if value is None else {"CUDA_VISIBLE_DEVICES": value}
    source = f"import json, tegula; print(json.dumps(tegula._native.census({driver!r})))"
    command = [sys.executable, "-c", source]
    absence, seen = json.loads(subprocess.check_output(command, env=os.environ | variables))
    assert [(x[0], x[2]) for x in seen] == [
        (f"{driver}:{i}", address(x)) for i, x in enumerate(buses)
    ]
    assert bool(absence) == (not buses)
