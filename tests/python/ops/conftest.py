"""The devices and random numbers of the kernel library's tests."""

import os
import zlib

import devices
import numpy as np
import pytest

import tegula


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    """TEGULA_TEST_DEVICE takes the place of OpenCL."""
    if request.param == "cpu":
        return None
    if chosen := os.environ.get("TEGULA_TEST_DEVICE"):
        return chosen
    found = [each.id for each in tegula.devices() if each.driver == "opencl"]
    devices.require(found, "an OpenCL device")
    return found[0]


@pytest.fixture
def rng(request, seed):
    return np.random.default_rng([seed, zlib.crc32(request.node.name.encode())])


@pytest.fixture
def trials(full):
    """For as many random shapes, which need no further kernels."""
    return range(40 if full else 8)
