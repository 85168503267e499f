"""`tegula run` behaves as python does, and turns Tegula on when TensorFlow is imported."""

import os
import subprocess
import sys

import pytest

REPORT = """
import atexit, pickle, sys

class Kept:
    pass

atexit.register(lambda: print(len(pickle.dumps(Kept()))))
print(__name__, __file__, __package__, sys.argv, sys.path[0], sys.path.count(sys.path[0]))
print("tensorflow" in sys.modules, "tegula.tensorflow" in sys.modules)
"""


def run(folder, *arguments):
    result = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=600
    )
    return result.returncode, result.stdout, result.stderr


def run_with_tegula(folder, *arguments):
    return run(folder, "-m", "tegula", "run", *arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        ["app/__main__.py"],
        ["app/__main__.py", "--version", "-m", "two words", "--", "-h"],
        ["link.py", "--"],
        ["app", "x"],
        ["-m", "app", "-m", "x"],
    ],
    ids=" ".join,
)
def test_program_sees_what_it_sees_under_python(tmp_path, arguments):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__main__.py").write_text(REPORT)
    (tmp_path / "link.py").symlink_to("app/__main__.py")
    expected = run(tmp_path, *arguments)
    assert expected[0] == 0
    assert run_with_tegula(tmp_path, *arguments) == expected


@pytest.mark.parametrize(
    "program",
    [
        "raise SystemExit(7)",
        "import sys; sys.exit('goodbye')",
        "def fail():\n    1 / 0\nfail()",
        "def (",
    ],
)
def test_failures_end_as_under_python(tmp_path, program):
    (tmp_path / "script.py").write_text(program + "\n")
    expected = run(tmp_path, "script.py")
    assert expected[0] != 0
    assert run_with_tegula(tmp_path, "script.py") == expected


def test_spawned_processes_find_the_script(tmp_path):
    (tmp_path / "script.py").write_text("""
import multiprocessing

def double(x):
    return 2 * x

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(double, [21]))
""")
    assert run_with_tegula(tmp_path, "script.py") == (0, "42\n", "")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["absent.py"], 2, "absent.py': No such file"),
        (["-m", "absent"], 1, "No module named absent"),
        ([], 2, "usage: tegula run"),
    ],
)
def test_bad_command_lines(tmp_path, arguments, code, message):
    result = run_with_tegula(tmp_path, *arguments)
    assert result[0] == code
    assert message in result[2]
    assert "Traceback" not in result[2]


@pytest.mark.compat
@pytest.mark.parametrize("statement", ["import tensorflow", "import keras"])
def test_importing_tensorflow_turns_tegula_on(tmp_path, statement):
    (tmp_path / "script.py").write_text(f"""
import importlib.util, os, sys

assert importlib.util.find_spec("tensorflow").submodule_search_locations
assert "tensorflow" not in sys.modules
os.environ["TEGULA_CLUSTER"] = "all"
os.environ["TEGULA_CACHE_DIR"] = "set late"

{statement}
import tensorflow as tf
import tegula

print(tf.function(lambda x: x * x + x)(tf.constant([2.0, 3.0])).numpy().tolist())
print(tegula.stats()["clusters"], tegula.stats()["fallbacks"])
""")
    code, output, errors = run_with_tegula(tmp_path, "script.py")
    assert (code, output) == (0, "[6.0, 12.0]\n1 0\n"), errors
    assert os.listdir(tmp_path / "set late")
