"""Runs a script as several clients at once, where there is no network but loopback."""

import json
import os
import subprocess
import sys
import textwrap

import devices

from bench.workloads import ROOT
from examples import local_ray


def run_clients(source, count=2):
    """Each is given its number as CLIENT, and prints JSON last. All ports are free."""
    devices.require(local_ray.can_isolate(), "a network namespace")
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, __file__, str(count), textwrap.dedent(source)]
    environment = os.environ | {"PYTHONPATH": path}
    process = local_ray.run_isolated(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return json.loads(process.stdout)


def start(count, source):
    commands = [[sys.executable, "-c", f"CLIENT = {i}\n{source}"] for i in range(count)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes)
    print(json.dumps([json.loads(output.splitlines()[-1]) for output in outputs]))


def assert_one_mesh(reports, each):
    """A report has a mesh's cores, and the client's ids."""
    (cores, first), (other_cores, second) = reports
    assert cores == other_cores
    assert len(first) == len(second) == each
    assert sorted(first + second) == list(range(2 * each))


if __name__ == "__main__":
    start(int(sys.argv[1]), sys.argv[2])
