"""Makes JAX's tests importable, repeatable, and willing to run without their accelerator."""

import unittest
from pathlib import Path
from typing import Any
from unittest import mock

import hypothesis
import jax._src
import jax._src.pallas
from hypothesis.internal.conjecture import providers
from jax._src import test_util

from .suites import Device


def supply_helpers(checkout: Path) -> None:
    """Let the tests import the helpers that JAX's wheel omits."""
    jax._src.__path__.append(str(checkout / "jax/_src"))
    jax._src.pallas.__path__.append(str(checkout / "jax/_src/pallas"))


def limit_hypothesis(examples: int) -> None:
    """Override the profiles that the tests register, to draw the same few examples every time."""
    register = hypothesis.settings.register_profile
    overrides = {
        "max_examples": examples,
        "derandomize": True,
        "database": None,
        "deadline": None,
        "phases": (hypothesis.Phase.explicit, hypothesis.Phase.generate),
        "suppress_health_check": list(hypothesis.HealthCheck),
    }

    def register_limited(name: str, parent: Any = None, **settings: Any) -> None:
        register(name, parent, **(settings | overrides))

    type.__setattr__(hypothesis.settings, "register_profile", register_limited)
    # Hypothesis also draws constants that it finds in imported source, and so in Tegula's.
    mock.patch.object(providers, "_get_local_constants", lambda: providers._local_constants).start()


def pretend(device: Device, tpu_version: int) -> None:
    """Change what JAX's test helpers report. JAX itself still sees a CPU."""
    if device == "tpu":
        vars(test_util).update(
            device_under_test=lambda: "tpu",
            get_tpu_version=lambda: tpu_version,
            is_device_tpu=lambda version=None, variant="": (
                version in (None, tpu_version) and variant in ("", "e")
            ),
        )
    elif device == "gpu":
        vars(test_util).update(
            device_under_test=lambda: "gpu",
            is_device_cuda=lambda: True,
            is_cuda_version_at_least=lambda major, minor: True,
            is_cuda_compute_capability_at_least=lambda capability: float(capability) <= 9.0,
            is_cuda_compute_capability_equal=lambda capability: float(capability) == 9.0,
        )
        mock.patch.object(test_util.CudaArchSpecificTest, "skip_unless_tcgen05", _skip).start()


def _skip(test: unittest.TestCase) -> None:
    test.skipTest("Hopper has no tcgen05 instructions")
