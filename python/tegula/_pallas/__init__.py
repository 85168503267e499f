"""Writes Pallas kernels as tile IR, for tegula.jax and tegula.torch. It turns nothing on."""

import jax

# Jaxprs are private, and another JAX may give one a meaning that the translation would miss.
_KNOWN_JAXES = ((0, 10, 2), (0, 11, 2), (0, 12, 1))


def check_version() -> None:
    """Raise ImportError unless the translation knows this JAX."""
    if jax.__version_info__ not in _KNOWN_JAXES:
        raise ImportError("`pip install 'tegula[jax]'` brings one that it does")
