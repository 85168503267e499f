"""The plugin's own declarations of TensorFlow's C API agree with the installed headers."""

import subprocess
from pathlib import Path

import pytest
from support import tf

ROOT = Path(__file__).parents[3]


@pytest.mark.compat
def test_declarations_match_the_headers():
    folders = [ROOT / "src", ROOT / "include", tf.sysconfig.get_include()]
    command = ["c++", "-std=c++17", "-fsyntax-only", *(f"-I{folder}" for folder in folders)]
    source = Path(__file__).with_name("abi_check.cc")
    process = subprocess.run([*command, source], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
