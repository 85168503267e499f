"""What the tests of device mode share."""

import contextlib
import os

import pytest
from support import counting, tf

import tegula.tensorflow

DEVICE = "/device:TEGULA:0"

# The host's kernels are counted only as `launches`.
IS_HOST = os.environ["TEGULA_DEVICES"].startswith("cpu")
LAUNCHES = "launches" if IS_HOST else "device_launches"

# PoCL is slow to compile, so by default tests with these marks run only on the stand-in for CUDA.
FULL_ON_OPENCL = [pytest.mark.full] * os.environ["TEGULA_DEVICES"].startswith("opencl")

assert tegula.tensorflow.get_devices(), "device mode is off"

# Results are held against the CPU's.
tf.config.experimental.enable_tensor_float_32_execution(False)


@contextlib.contextmanager
def launching():
    """Like `counting` in the device's scope, and checks that the device ran a kernel."""
    with counting() as run, tf.device(DEVICE):
        yield run
    assert run.stats["fallbacks"] == 0, "Tegula fell back"
    assert run.stats[LAUNCHES] > 0, "the device ran nothing"


def assert_stayed_on_device(stats):
    """The device did work, and nothing was copied back or run on the CPU in its place."""
    assert stats["clusters"] > 0 and stats[LAUNCHES] > 0, "the device ran nothing"
    assert (stats["bytes_to_host"], stats["cpu_ops"], stats["fallbacks"]) == (0, 0, 0), stats
