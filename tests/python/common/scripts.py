"""Runs Python in a new process, for tests that need variables or a fresh start."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run_in(folder, source, **variables):
    """The process must succeed. It starts with Tegula's defaults, but for the tests' kernel cache,
    and can import the modules of `folder`."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name == "TEGULA_CACHE_DIR" or not name.startswith("TEGULA_")
    }
    folders = [folder, Path(__file__).parent, *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(each) for each in folders if each)
    environment.update({name: str(value) for name, value in variables.items()})
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process
