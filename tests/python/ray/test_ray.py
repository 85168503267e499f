"""`tegula.ray`. Ray itself starts only in a network namespace that has nothing but loopback."""

import importlib.util
import os
import re
import sys
from pathlib import Path

import devices
import pytest
import trees

import tegula.ray
from bench.workloads import ROOT
from examples import local_ray


def run_with_ray(*arguments, **variables):
    devices.require(local_ray.can_isolate(), "a network namespace")
    folders = [ROOT / "examples", Path(devices.__file__).parent, os.environ.get("PYTHONPATH", "")]
    environment = {x: value for x, value in os.environ.items() if x not in trees.VARIABLES}
    environment |= {"PYTHONPATH": os.pathsep.join(map(str, folders)), **variables}
    command = [sys.executable, *map(str, arguments)]
    process = local_ray.run_isolated(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_scenario(name, folder, **variables):
    run_with_ray(Path(__file__).with_name("scenarios.py"), folder, name, **variables)


needs_tensorflow = pytest.mark.skipif(not importlib.util.find_spec("keras"), reason="needs Keras")


@needs_tensorflow
def test_actors_on_two_nodes_have_distinct_devices_and_outlive_a_kill(tmp_path):
    home = devices.stand_in("cuda")["CUDA_HOME"]
    run_scenario("models", tmp_path, CUDA_HOME=home, STAND_IN_DEVICES="2", OCL_ICD_VENDORS="/none")


@pytest.mark.full
def test_leases_are_adjacent_exclusive_early_and_freed(tmp_path):
    run_scenario("leases", tmp_path)


@needs_tensorflow
@pytest.mark.full
def test_the_example():
    output = run_with_ray(ROOT / "examples" / "ray_inference.py", "--batches", "6")
    assert "2 actors on 2 nodes ran 6 batches" in output
    assert 0 < float(re.search(r"process by (\S+)\.", output)[1]) < 1e-5


@needs_tensorflow
@pytest.mark.full
def test_two_workers_train_as_one_process_does():
    output = run_with_ray(ROOT / "examples" / "ray_training.py", "--steps", "4")
    workers = re.findall(r"ran (\S+) FLOPs, and the weights differ by (\S+)", output)
    # A step of a worker has 32 rows and 1e5 weights, forward and for the most part twice back.
    assert [float(flops) > 4 * 1.5e7 and float(error) < 1e-6 for flops, error in workers] == [
        True
    ] * 2


def test_a_runtime_environment_keeps_what_it_is_given():
    base = {"env_vars": {"A": "1"}, "worker_process_setup_hook": "mine.hook", "pip": ["x"]}
    merged = tegula.ray.runtime_env(base)
    assert tegula.ray.runtime_env(merged) == merged
    assert merged["pip"] == ["x"]
    assert {"1", "mine.hook"} < set(merged["env_vars"].values())
    assert base["env_vars"] == {"A": "1"}


@pytest.mark.parametrize(
    ("family", "count", "message"),
    [("tpu", 3, "1, 2, 4 or 8"), ("nvidia", 0.5, "whole"), ("nvidia", 0, "whole"), ("x", 1, "x")],
)
def test_wrong_requests(family, count, message):
    with pytest.raises(ValueError, match=message):
        tegula.ray.remote(family, count)
