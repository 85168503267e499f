"""Options, markers and the kernel cache that all Python tests share."""

import os
import shutil
import tempfile

import pytest


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long sweeps")
    parser.addoption("--seed", type=int, default=0, help="seed of the random tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: a long test, skipped without --full")
    config.addinivalue_line("markers", "compat: run on every supported version of TensorFlow")

    # Tegula reads its variables once, so this comes before any test module is imported.
    cache = tempfile.mkdtemp(prefix="tegula-test-cache-")
    os.environ["TEGULA_CACHE_DIR"] = cache
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_report_header(config):
    return f"seed: {config.getoption('--seed')}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not item.config.getoption("--full"):
        pytest.skip("needs --full")


@pytest.fixture(scope="session")
def full(request):
    """Whether the long sweeps were asked for."""
    return request.config.getoption("--full")


@pytest.fixture(scope="session")
def seed(request):
    return request.config.getoption("--seed")
