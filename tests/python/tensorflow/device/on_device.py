"""What the tests of device mode share."""

import contextlib
import os

from support import counting, tf

import tegula.tensorflow

DEVICE = "/device:TEGULA:0"

# The host's kernels are counted only as `launches`.
IS_HOST = os.environ["TEGULA_DEVICES"].startswith("cpu")
LAUNCHES = "launches" if IS_HOST else "device_launches"

assert tegula.tensorflow.get_devices(), "device mode is off"


@contextlib.contextmanager
def launching():
    """Like `counting` in the device's scope, and checks that the device ran a kernel."""
    with counting() as run, tf.device(DEVICE):
        yield run
    assert run.stats["fallbacks"] == 0, "Tegula fell back"
    assert run.stats[LAUNCHES] > 0, "the device ran nothing"
