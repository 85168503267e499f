"""Options, markers and the kernel caches that all Python tests share.

Each framework's tests are in a folder of its name, which is left out where it is not installed.
"""

import importlib.util
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FRAMEWORK_FOLDERS = (HERE / "jax", HERE / "ray", HERE / "tensorflow", HERE / "torch")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long sweeps")
    parser.addoption("--seed", type=int, default=0, help="seed of the random tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: a long test, skipped without --full")
    config.addinivalue_line("markers", "sampled(n): without --full, a seeded one in n runs")
    config.addinivalue_line("markers", "compat: run on every supported version of its framework")

    # Tegula reads its variables once, so this comes before any test module is imported.
    cache = tempfile.mkdtemp(prefix="tegula-test-cache-")
    os.environ["TEGULA_CACHE_DIR"] = os.path.join(cache, "tegula")
    # Workers inherit this one, so that PoCL compiles a kernel once in the whole run.
    os.environ.setdefault("POCL_CACHE_DIR", os.path.join(cache, "pocl"))
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_report_header(config):
    return f"seed: {config.getoption('--seed')}"


def pytest_ignore_collect(collection_path):
    if collection_path == HERE / "ops":  # Its oracles are PyTorch's.
        hide_framework_folders()
        return not importlib.util.find_spec("torch") or None
    if collection_path in FRAMEWORK_FOLDERS:
        hide_framework_folders()
        return not importlib.util.find_spec(collection_path.name) or None
    return None


def hide_framework_folders():
    """With this folder on the path, they would pass for frameworks that are not installed."""
    sys.path[:] = [folder for folder in sys.path if folder != str(HERE)]


def pytest_collectstart(collector):
    """The frameworks' folders have modules of the same name, `support` among them."""
    hide_framework_folders()
    folder = collector.path.parent
    if isinstance(collector, pytest.Module) and folder in FRAMEWORK_FOLDERS:
        for name in ("support", collector.path.stem):
            if name in sys.modules and Path(sys.modules[name].__file__).parent != folder:
                del sys.modules[name]


def pytest_collection_finish():
    hide_framework_folders()


def is_left_out(item):
    sampled = item.get_closest_marker("sampled")
    if not sampled or item.get_closest_marker("compat"):
        return False
    return random.Random(f"{item.config.getoption('--seed')} {item.name}").randrange(*sampled.args)


def pytest_runtest_setup(item):
    if item.config.getoption("--full"):
        return
    if item.get_closest_marker("full"):
        pytest.skip("needs --full")
    if is_left_out(item):
        pytest.skip("needs --full, or another --seed")


@pytest.fixture(scope="session")
def full(request):
    """Whether the long sweeps were asked for."""
    return request.config.getoption("--full")


@pytest.fixture(scope="session")
def seed(request):
    return request.config.getoption("--seed")
