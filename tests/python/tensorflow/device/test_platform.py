"""The device as TensorFlow sees it: its listing, its memory and its copies."""

import re
from pathlib import Path

import numpy as np
import pytest
from on_device import DEVICE, launching
from support import tf
from tensorflow.python.client import device_lib

import tegula.tensorflow

NAME = "TEGULA:0"


def process_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def memory_limit():
    return next(d.memory_limit for d in device_lib.list_local_devices() if d.name == DEVICE)


@pytest.mark.compat
def test_devices_are_listed():
    devices = tegula.tensorflow.get_devices()
    assert devices[0] == tf.config.PhysicalDevice("/physical_device:TEGULA:0", "TEGULA")
    assert len(tf.config.list_logical_devices("TEGULA")) == len(devices)
    name = tf.config.experimental.get_device_details(devices[0])["device_name"]
    if not tf.__version__.startswith("2.19"):  # That gives the platform's name.
        assert name in [device.name for device in tegula.devices()]


@pytest.mark.compat
@pytest.mark.parametrize("size", [0, 1, 5_000_001])
def test_tensors_survive_a_tour_of_the_devices(size):
    values = np.arange(size, dtype=np.float32)
    x = tf.constant(values)
    for device in [*tf.config.list_logical_devices("TEGULA"), *tf.config.list_logical_devices()]:
        with tf.device(device):
            x = tf.identity(x)
        assert x.backing_device.endswith(device.name)
    np.testing.assert_array_equal(x, values)


@pytest.mark.compat
def test_memory_info_follows_tensors():
    before = tf.config.experimental.get_memory_info(NAME)["current"]
    with launching():
        x = tf.fill([1 << 20], 2.0)
    info = tf.config.experimental.get_memory_info(NAME)
    assert info["peak"] >= info["current"] >= before + (4 << 20)
    del x
    assert tf.config.experimental.get_memory_info(NAME)["current"] < before + (4 << 20)


def test_most_of_the_host_memory_is_left_alone():
    host_bytes = tegula.devices()[0].memory_bytes
    assert 0 < memory_limit() <= host_bytes // 2


@pytest.mark.compat
def test_running_out_of_memory_names_request_and_limit():
    with tf.device(DEVICE), pytest.raises(tf.errors.ResourceExhaustedError) as raised:
        tf.fill([1 << 40], 2.0)
    assert f"{4 << 40} bytes were requested" in raised.value.message
    limit = int(re.search(r"the limit is (\d+) bytes", raised.value.message)[1])
    assert 0 < limit <= memory_limit() + 256  # The driver's largest allocation may be less.
    with launching():
        assert tf.fill([3], 2.0).numpy().tolist() == [2, 2, 2]


def test_memory_is_flat():
    x = tf.constant(np.ones((64, 64), np.float32))

    def usage_after(calls):
        for _ in range(calls):
            y = tf.negative(x)
        assert y.numpy()[0, 0] == -1
        return tf.config.experimental.get_memory_info(NAME)["current"], process_bytes("VmRSS")

    with launching():
        device_bytes, host_bytes = usage_after(2_000)
        later_device_bytes, later_host_bytes = usage_after(10_000)
    assert later_device_bytes == device_bytes
    assert later_host_bytes < host_bytes + (1 << 20)


@pytest.mark.compat
def test_growth_cannot_be_set_late():
    tf.constant(1.0)
    with pytest.raises(RuntimeError, match="set_allow_growth must be called before"):
        tegula.tensorflow.set_allow_growth()
    tegula.tensorflow.set_allow_growth(False)  # That changes nothing.
    with pytest.raises(TypeError):
        tegula.tensorflow.set_allow_growth("yes")
