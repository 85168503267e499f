"""Each way to install gives a Tegula that works outside the checkout.

These build the library anew and download the frameworks. The other Pythons are looked for on PATH.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from devices import require

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]
PYTHONS = ["python3.11", "python3.12", "python3.13"]

MAIN_JOB = """
import sys, keras, numpy as np, tegula
from keras import layers

assert tegula.__file__.startswith(sys.prefix)
stack = [layers.Conv2D(32, 3), layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling2D()]
model = keras.Sequential([keras.Input((32, 32, 16)), *stack, layers.Flatten(), layers.Dense(10)])
images = np.random.default_rng(0).normal(size=(8, 32, 32, 16)).astype(np.float32)
np.testing.assert_allclose(model.predict(images, verbose=0), model(images), atol=1e-4)
stats = tegula.stats()
assert stats["clusters"] and stats["compiles"] and not stats["fallbacks"], stats
"""

ALL_FRAMEWORKS = """
import numpy as np, tegula, {first}, {second}, {third}
import tensorflow as tf, torch
from jax.experimental import pallas as pl

def kernel(x_ref, out_ref):
    out_ref[...] = x_ref[...] + 1

square = tf.function(lambda x: x * x + x)
double = torch.compile(lambda x: x + x, dynamic=False, options=dict(cpu_backend="pallas"))
x = np.ones(1 << 20, np.float32)
for step in 2 * [square, pl.pallas_call(kernel, out_shape=x), lambda x: double(torch.tensor(x))]:
    before = tegula.stats()["launches"]
    x = np.asarray(step(x))
    assert tegula.stats()["launches"] > before
assert np.all(x == 86) and not tegula.stats()["fallbacks"]
"""

CONSUMER = """
cmake_minimum_required(VERSION 3.20)
project(consumer C)
find_package(tegula 0.1 REQUIRED)
add_executable(attention attention.c)
target_link_libraries(attention tegula::tegula)
"""


def run(folder, *command, **variables):
    """Nothing leads the process to the checkout, and its cache is its own."""
    own = {x: os.environ[x] for x in os.environ if not x.startswith(("TEGULA_", "PYTHON"))}
    own["TEGULA_CACHE_DIR"] = folder / "cache"
    process = subprocess.run(
        command, cwd=folder, env=own | variables, capture_output=True, text=True, check=False
    )
    shutil.rmtree(folder / "cache", ignore_errors=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(folder, sys.executable, "-m", "pip", "install", "--target", "tools", "build")
    run(folder, sys.executable, "-m", "build", "--sdist", "-o", ".", ROOT, PYTHONPATH="tools")
    return next(folder.glob("*.tar.gz"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(folder, sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def make_environment(tmp_path):
    """Gives its folder of programs. It takes gigabytes, so it is not kept."""

    def make(python, requirement):
        require(shutil.which(python), python)
        run(tmp_path, python, "-m", "venv", "environment")
        programs = tmp_path / "environment" / "bin"
        run(tmp_path, programs / "pip", "install", "--no-compile", requirement)
        return programs

    yield make
    shutil.rmtree(tmp_path / "environment", ignore_errors=True)


@pytest.mark.parametrize("python", PYTHONS)
def test_a_wheel_an_sdist_and_git(python, wheel, sdist, make_environment, tmp_path):
    programs = make_environment(python, f"{wheel}[tensorflow]")
    (tmp_path / "job.py").write_text(MAIN_JOB)
    run(tmp_path, programs / "tegula", "run", "job.py")
    for source in (sdist, f"git+file://{ROOT}"):
        run(tmp_path, programs / "pip", "uninstall", "--yes", "tegula")
        run(tmp_path, programs / "pip", "install", "--no-cache-dir", source)
        run(tmp_path, programs / "tegula", "run", "job.py")


def test_every_extra_at_once(wheel, make_environment, tmp_path):
    python = next(filter(shutil.which, reversed(PYTHONS)), sys.executable)
    programs = make_environment(python, f"{wheel}[cc,tensorflow,jax,torch]")
    (tmp_path / "job.py").write_text(MAIN_JOB)
    nowhere = tmp_path / "absent"
    run(tmp_path, programs / "tegula", "run", "job.py", PATH=nowhere, HOME="/proc/absent")

    names = ["tegula.tensorflow", "tegula.jax", "tegula.torch"]
    for first, second, third in (names, names[::-1]):
        source = ALL_FRAMEWORKS.format(first=first, second=second, third=third)
        run(tmp_path, programs / "python", "-c", source)


def test_c_users(tmp_path):
    require(shutil.which("pkg-config"), "pkg-config")
    options = ["-DTEGULA_PYTHON=OFF", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_INSTALL_LIBDIR=lib"]
    run(tmp_path, "cmake", "-S", ROOT, "-B", "build", "-G", "Ninja", *options)
    run(tmp_path, "cmake", "--build", "build")
    run(tmp_path, "cmake", "--install", "build", "--prefix", tmp_path / "first")
    shutil.rmtree(tmp_path / "build")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    shutil.copy(ROOT / "examples" / "attention.c", tmp_path)

    search = {"PKG_CONFIG_PATH": prefix / "lib" / "pkgconfig"}
    flags = run(tmp_path, "pkg-config", "--cflags", "--libs", "tegula", **search).split()
    run(tmp_path, "cc", "attention.c", *flags, "-o", "attention")
    printed = run(tmp_path, "./attention", LD_LIBRARY_PATH=prefix / "lib")
    assert printed.startswith("head 0, query 0: 1.0000 0.0000 0.0000 0.0000\n")

    (tmp_path / "CMakeLists.txt").write_text(CONSUMER)
    run(tmp_path, "cmake", "-B", "consumer", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(tmp_path, "cmake", "--build", "consumer")
    assert run(tmp_path, "consumer/attention") == printed
